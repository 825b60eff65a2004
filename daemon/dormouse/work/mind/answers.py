"""A model's text as a reader may see it. Pure."""

import re

from dormouse.models.markup import Mentions, without_control_words
from dormouse.models.reasoning import without_reasoning
from dormouse.models.written_calls import without_written_call
from dormouse.nostr.events import clean_text
from dormouse.work.mind.briefing import SILENCE

_WORD = SILENCE.strip("[]")
_SILENCE = re.compile(rf"(?:[*_`]{{1,2}})?\\?\[ ?{_WORD} ?\\?\](?:[*_`]{{1,2}})?(?:\.?\Z)?", re.IGNORECASE)
_SILENCE_ALONE = re.compile(rf"(?:```\w*\n)?\W{{0,9}}[\[(<]\s?{_WORD}\W{{0,9}}", re.IGNORECASE)
_LAST_SENTENCE_END = re.compile(r".*[.!?。](?=\s|$)", re.DOTALL)


def finished_text(text: str, *, cut_off: bool) -> str:
    """For the text of a completion, which its adapter has freed of reasoning."""
    text = _without_silence(clean_text(without_written_call(text)).strip())
    if not (cut_off and text):
        return text
    whole = _LAST_SENTENCE_END.match(text)
    return f"{whole[0]} […]" if whole and 2 * len(whole[0]) >= len(text) else f"{text}…"


def argument_text(text: str) -> str:
    """For words that the model gives a tool to send."""
    return finished_text(without_control_words(without_written_call(without_reasoning(text))), cut_off=False)


def _without_silence(text: str) -> str:
    """What follows the word at the start only explains it. After an answer, the word alone is dropped."""
    mentions, first = Mentions(text), _SILENCE.match(text)
    if _SILENCE_ALONE.fullmatch(text) or (first and not mentions.includes(first)):
        return ""
    return _SILENCE.sub(lambda word: "" if mentions.is_control(word) else word[0], text).strip()
