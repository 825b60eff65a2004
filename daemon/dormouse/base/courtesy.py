"""Whether a text is nothing but thanks, a farewell or an assent. Pure.

It knows set phrases, nearly all of them English. Any other word makes the text a request, so a doubt costs a reply and
never loses one.
"""

import re
from collections.abc import Iterable
from enum import Enum, auto

MAX_CHARS = 400

_WHAT_FOR = (
    r"for (?:(?:the|your) (?:kind |quick |generous )?[a-z]+(?: of [0-9 ]+ (?:play )?sats?)?"
    r"|that|this|everything|helping|sharing|zapping|letting me know)"
)
_OFFER = r"(?:(?:if )?(?:you (?:ever )?(?:need|have)|there(?:s| is)) any(?:thing| other| more| further)(?: else)?"
_OFFER += r"(?: questions| help)?(?: i can (?:help|do|assist)(?: you)?(?: with| for you)?)?)"
_COURTESIES = "|".join(
    [
        rf"(?:no |many )?(?:thanks|thank you|thx|ty)(?: so much| very much| a lot| again| too)*(?: {_WHAT_FOR})?",
        r"(?:youre|you are) (?:very |most |so )?welcome|(?:its |it was )?(?:my|a) pleasure|no (?:problem|worries)",
        r"(?:much|greatly) appreciated|(?:i )?(?:really )?appreciate (?:it|that|you)|cheers|any ?time|likewise",
        r"(?:im |always )?(?:glad|happy) (?:to|i could) (?:help|assist)|glad it helped|(?:same to )?you too",
        r"(?:good)?bye|take care|see you|talk soon|have a (?:good|great|nice|lovely|wonderful) (?:day|one|evening)",
        r"(?:great|nice|good) (?:post|note|work|job|answer)|well done|(?:message )?received|acknowledged|noted",
        rf"(?:(?:just |please )?let me know|feel free to (?:ask|reach out)) {_OFFER}",
        r"is there anything else i can (?:help|do|assist)(?: you)?(?: with| for you)?",
        r"gracias|de nada|merci(?: beaucoup)?|danke(?: schön)?|obrigad[oa]|grazie",
        "спасибо|ありがとう(?:ございます)?|谢谢",
        "🙏|❤|💜|🧡|🫂|🤙|😊|🙂|👋|⚡",
    ]
)
_ASSENTS = "ok(?:ay)?|alright|got it|understood|will do|sounds good|great|perfect|cool|awesome|👍|👌"
_KEY = r"(?:nostr:|@)?n(?:pub|profile)1\w+"  # with which a mention begins
_WORD = r"[^\W_]+|[^\s.,;:!¡?()\-\u2013\u2014\"\ufe0f\U0001f3fb-\U0001f3ff]"


class Courtesy(Enum):
    THANKS = auto()  # or a farewell
    ASSENT = auto()  # it may be the answer to a question
    BOTH = auto()


def courtesy_of(text: str, names: Iterable[str] = (), *, is_note: bool = False) -> Courtesy | None:
    """None if it says anything else. It may address its reader by one of the names, and a note by any key."""
    if len(text) > MAX_CHARS:
        return None
    text = re.sub("['\u2019]", "", text.casefold())
    text = re.sub(_KEY, "", text) if is_note else text
    asks = "?" in text and "anything else" not in text
    rest, thanks = _without(_COURTESIES, " ".join(re.findall(_WORD, text)))
    rest, assents = _without(_ASSENTS, rest)
    if asks or not (thanks or assents):
        return None
    if not set(rest.split()) <= {"and", "oh", "@", *re.findall(_WORD, " ".join(names).casefold())}:
        return None
    return Courtesy.BOTH if thanks and assents else Courtesy.THANKS if thanks else Courtesy.ASSENT


def _without(phrases: str, words: str) -> tuple[str, int]:
    return re.subn(rf"(?<!\S)(?:{phrases})(?!\S)", "", words)
