"""Work whose words are known beforehand."""

from functools import partial

from dormouse.books import wording
from dormouse.config.settings import Settings
from dormouse.jobs.job import Job, Notice, Thanks, TooLong
from dormouse.jobs.journal import Journal
from dormouse.jobs.seams import ANSWERED, Outcome, Work
from dormouse.work.mind.conversations import add_unasked
from dormouse.work.requests import MAX_MESSAGE_CHARS

TOO_LONG = f"That message is too long for me. Please send at most {MAX_MESSAGE_CHARS:,} characters at a time."


class Canned(Work[Thanks | TooLong | Notice]):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def run(self, job: Job, request: Thanks | TooLong | Notice, journal: Journal) -> Outcome:
        match request:
            case Thanks(amount_msat):
                return Outcome(ANSWERED, "thanks", wording.thanks(amount_msat, self._settings))
            case TooLong():
                return Outcome(ANSWERED, "too long", TOO_LONG)
            case Notice(text) if job.sender == self._settings.owner.pubkey:
                remember = partial(add_unasked, person=job.sender, text=text, untrusted=False, now=job.created_at)
                return Outcome(None, text=text, effect=remember)
            case Notice(text):
                return Outcome(None, text=text)
