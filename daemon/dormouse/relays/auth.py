"""NIP-42. An identity is shown to a relay only when it refuses, or may hide DMs, for the lack of one."""

from collections.abc import Callable

import anyio

from dormouse.base.clock import MINUTE
from dormouse.base.waiting import loop_time
from dormouse.nostr.events import Event
from dormouse.relays.connection import Connection
from dormouse.relays.frames import (
    AuthRefusedError,
    DisconnectedError,
    NoAnswerError,
    RefusedError,
    is_about_identity,
    prefix_of,
)

# The challenge may follow the refusal instead of preceding it.
CHALLENGE_SECONDS = 3
# Some relays send no OK for AUTH. After a round trip and this, the resend shows whether it worked.
AUTH_OK_SECONDS = 1
# A relay that makes a new challenge for each refusal may have replaced the one we answered.
MAX_CHALLENGES = 3
# A refusal can pass (a clock set right, a subscription paid), so it is tried again, but rarely.
REFUSAL_SECONDS = 10 * MINUTE


class Login:
    """Who uses one socket, and how far its authentication has come."""

    def __init__(self, owner: str | None) -> None:
        self.owner = owner
        self.is_shared = False
        self.rounds = 0
        """AUTH exchanges ended so far. A request sent before the latest deserves a resend."""
        self.is_confirmed = False
        self.round_trip_seconds = 0.0
        self._first_user = owner
        self._refusal: str | None = None
        self._lock = anyio.Lock()

    def note_user(self, pubkey: str) -> None:
        self._first_user = self._first_user or pubkey
        self.is_shared |= pubkey != self._first_user

    def is_called_for(self, connection: Connection, words: str) -> bool:
        """Whether the refusal `words` is about who we are, on a relay that can be told."""
        return prefix_of(words) == "auth-required" or (is_about_identity(words) and bool(connection.challenge))

    async def authenticate(self, connection: Connection, sign: Callable[[str], Event], rounds_seen: int) -> None:
        """Answers the challenge, or shares the outcome of the exchange since `rounds_seen`."""
        async with self._lock:
            if self.rounds == rounds_seen:
                self._refusal = await self._exchange(connection, sign)
                self.rounds += 1
            if self._refusal is not None:
                raise AuthRefusedError(self._refusal)

    async def _exchange(self, connection: Connection, sign: Callable[[str], Event]) -> str | None:
        await connection.changes.wait_until(lambda: connection.challenge or connection.error, CHALLENGE_SECONDS)
        if connection.error:
            raise DisconnectedError(connection.error)
        refusal: str | None = "the relay asks for AUTH but sent no challenge"
        for _ in range(MAX_CHALLENGES):
            if not (challenge := connection.challenge):
                break
            event = sign(challenge)
            seconds = AUTH_OK_SECONDS + self.round_trip_seconds
            try:
                await connection.submit("AUTH", event.id, event.to_json(), seconds)
            except NoAnswerError:
                refusal = None
            except RefusedError as error:
                refusal = str(error)
            else:
                self.is_confirmed = True
                return None
            if connection.challenge == challenge:
                break
        return refusal


class AuthRefusals:
    """The keys that one relay has lately turned down. It outlasts sockets, so reconnecting is no loop."""

    def __init__(self) -> None:
        self._refusals: dict[str, tuple[str, float]] = {}

    def add(self, pubkey: str, words: str) -> None:
        self._refusals[pubkey] = (words, loop_time() + REFUSAL_SECONDS)

    def words_for(self, pubkey: str) -> str | None:
        words, until = self._refusals.get(pubkey, (None, 0.0))
        if words is not None and loop_time() < until:
            return words
        self._refusals.pop(pubkey, None)
        return None
