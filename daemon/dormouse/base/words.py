"""Splits text into the words that a search goes by. Pure.

Chinese, Japanese, Korean and Thai are not spelt with a space after each word, so each pair of neighbouring
characters stands for one. A Han character also stands alone, since many are whole words.
"""

import re
import unicodedata
from functools import cache
from itertools import pairwise
from typing import NamedTuple

MAX_WORD_CHARS = 40
MAX_QUERY_CHARS = 4000

_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HIRAGANA = "\u3041-\u3096"
_UNSPACED = f"{_HAN}{_HIRAGANA}\u30a1-\u30fa\u30fc\uac00-\ud7a3\u0e01-\u0e4e"
_VOWEL_SIGNS = "\u0900-\u0963\u0981-\u0df3"  # of India's scripts; they are no letters to `re`

# These would match nearly everything, and an untrusted match costs the tick that is shown it some of its freedom.
_COMMON_WORDS = frozenset(
    re.findall(
        r"\w+",
        "about am an and any are as at be been but by can com could did do does for from had has have he her him his "
        "how http https if in is it its ll me my no not of on or our please re she so than that the their them then "
        "there they this to up us ve was we were what when where which who why will with would www you your",
    )
)
_COMMON_CHARACTERS = (
    "什么|什麼|怎么|怎麼|哪里|哪裡|一个|一個|可以|请问|請問|[我你您他她它们們的了是在有和吗嗎呢吧啊这這那哪谁誰私何]|"
    "ください|について|でしょう|ました|でした|ません|[でま]すか?|[しっ]てい?る?|する|ある|いる|ない|から|[こそあど][のれこ]|を"
)


class Query(NamedTuple):
    words: list[str]
    characters: list[str]  # of a sentence; each may be a word, or only a part of one


class _Patterns(NamedTuple):
    word_or_run: re.Pattern[str]
    han: re.Pattern[str]
    script: re.Pattern[str]
    hiragana: re.Pattern[str]
    common: re.Pattern[str]


def words_in(text: str) -> list[str]:
    """What an index keeps of a text."""
    found = []
    for word, run in _split(text):
        if run:
            found += [*_pairs(run), *(_patterns().han.findall(run) or (run if len(run) == 1 else ""))]
        elif _is_telling(word):
            found.append(word)
    return found


def query_of(text: str) -> Query:
    words, characters = [], []
    for word, run in _split(text[:MAX_QUERY_CHARS]):
        if run:
            of_run = _query_of_run(run)
            words += of_run.words
            characters += of_run.characters
        elif _is_telling(word):
            words.append(word)
    return Query(list(dict.fromkeys(words)), [each for each in dict.fromkeys(characters) if each not in words])


def _query_of_run(run: str) -> Query:
    patterns = _patterns()
    if len(run) <= 2:
        return Query([] if patterns.common.fullmatch(run) else [run], [])
    pieces = patterns.script.findall(patterns.common.sub(" ", run))
    # Beside other scripts, one or two hiragana are a particle or an ending.
    telling = [piece for piece in pieces if len(piece) > 2 or not patterns.hiragana.match(piece)] or pieces
    words = [pair for piece in telling for pair in _pairs(piece) or [piece]]
    # A common character may also be half of a word, as in 有机.
    halves = [pair for pair in _pairs(run) if len(patterns.han.findall(patterns.common.sub("", pair))) == 1]
    words += [pair for pair in halves if len(patterns.han.findall(pair)) == 2]
    is_sentence = pieces != [run] or len(run) > 4
    return Query(words, patterns.han.findall("".join(telling)) if is_sentence else [])


def _split(text: str) -> list[tuple[str, str]]:
    """Each is a word, or a run of characters that are written without spaces."""
    if text.isascii():
        return [(word, "") for word in re.findall("[a-z0-9]+", text.lower())]
    return _patterns().word_or_run.findall(unicodedata.normalize("NFKC", text).casefold())


def _is_telling(word: str) -> bool:
    return 2 <= len(word) <= MAX_WORD_CHARS and word not in _COMMON_WORDS


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]


@cache  # they take milliseconds to compile, and ASCII needs none
def _patterns() -> _Patterns:
    return _Patterns(
        word_or_run=re.compile(rf"((?:[^\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])+)|([{_UNSPACED}]+)"),
        han=re.compile(f"[{_HAN}]"),
        script=re.compile(f"[{_HAN}]+|[{_HIRAGANA}]+|[^ {_HAN}{_HIRAGANA}]+"),
        hiragana=re.compile(f"[{_HIRAGANA}]"),
        common=re.compile(_COMMON_CHARACTERS),
    )
