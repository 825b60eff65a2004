"""One relay as the whole process sees it: its sockets, and when it may be dialled.

Clients share a socket until the relay's subscription limit or AUTH needs another. One backoff covers them
all. After a failure the relay is down: callers are turned away at once, and only the backoff's timer dials.
It is up again when a new socket has answered, not when one has merely opened.
"""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import anyio
from anyio.abc import TaskGroup

from dormouse.base.errors import RelayError
from dormouse.base.network import ForbiddenAddressError, NetworkPolicy
from dormouse.base.precedence import goes_first
from dormouse.base.retry import STABLE_SECONDS, retry_seconds
from dormouse.base.waiting import loop_time
from dormouse.relays.auth import AuthRefusals, Login
from dormouse.relays.connection import Connection, RelayRecord
from dormouse.relays.frames import NO_ROOM, DisconnectedError, NoAnswerError, printable
from dormouse.relays.relay_limits import LimitsCache
from dormouse.relays.slots import Room, Traffic
from dormouse.relays.slowdown import Slowdown
from dormouse.relays.stranger_sockets import StrangerSockets
from dormouse.relays.transport import Dialer, Socket

log = logging.getLogger(__name__)

DIAL_SECONDS = 10
# Tor may have to build a circuit first.
PROXY_DIAL_SECONDS = 30
# A relay that nobody has asked for in this long is not dialled again until somebody does.
WANTED_SECONDS = 300
# At 16 follows each: 1,000 agents on a relay that takes one key in a filter, or 262,144 at 256 keys.
MAX_SHARED_SOCKETS = 256
# Enough for all that one core can sign.
MAX_RELIEF_SOCKETS = 32
# At a round trip of 100 ms this saves a thousand agents in eight seconds.
SLOW_LANE_PLACES = 12  # a first reply may wait behind them three times: to catch up, to look up and to send


class Relay:
    def __init__(self, url: str, policy: NetworkPolicy, dialer: Dialer, tasks: TaskGroup, *, guarded: bool) -> None:
        self.url = url
        self.stretch = 1.0  # of the time between probes
        self.record = RelayRecord()
        self.slowdown = Slowdown()
        self.slow_lane = anyio.Semaphore(SLOW_LANE_PLACES, fast_acquire=True)
        self.auth_refusals = AuthRefusals()
        self.limits = LimitsCache(partial(dialer.information, url, policy, guarded=guarded), tasks)
        self.stranger_sockets: StrangerSockets | None = None
        """Set while no client counts this relay as its own."""
        self.is_forbidden = False
        self.dialled_at = loop_time()
        self._open_socket = partial(dialer.dial, url, policy, guarded=guarded)
        self._dial_seconds = PROXY_DIAL_SECONDS if policy.proxy_for(url) else DIAL_SECONDS
        self._tasks = tasks
        self._failures = 0
        self._changes = self.record.changes
        self._awaiting: dict[Callable[[], None], None] = {}
        self._logins: dict[Connection, Login] = {}
        self._by_owner: dict[str | None, list[Connection]] = {}  # None owns the shared ones
        self._queues: dict[tuple[str | None, Traffic], anyio.Lock] = {}
        self._dialling: set[str | None] = set()
        self._failing = False  # from a failure until its rest is over and any retry has been answered
        self._resting = False
        self._closed = False
        self._holders = 0
        self._wanted_at = loop_time()
        self._first_until = 0.0  # its dials go first while someone who does may be waiting

    @property
    def connections(self) -> list[Connection]:
        return list(self._logins)

    @property
    def is_connected(self) -> bool:
        return bool(self._logins)

    @property
    def is_down(self) -> bool:
        return self._failing and not self._logins

    @property
    def is_unused(self) -> bool:
        return not (self._logins or self._dialling or self._failing or self._holders)

    def hold(self) -> None:
        """Until `release`, one socket stays open even when idle, and a lost one is dialled for ever."""
        self._holders += 1

    def release(self) -> None:
        self._holders -= 1

    def close(self) -> None:
        self._closed = self._failing = True
        self.record.words = "the pool is closed"
        self._note_sockets_changed()

    async def connect(self, pubkey: str, use: Traffic, *, private: bool) -> tuple[Connection, Login]:
        """A socket that `pubkey` may use and that has room, or RelayError. Use it before any other wait."""
        self._wanted_at = loop_time()
        if goes_first.get():
            self._first_until = self._wanted_at + 2 * self._dial_seconds
        connection = self._choose(pubkey, use, private=private)
        if isinstance(connection, Room):
            # Only the head of a queue watches the sockets, or each freed slot would wake a whole fleet.
            key = (pubkey if private or pubkey in self._by_owner else None, use)
            queue = self._queues.setdefault(key, anyio.Lock(fast_acquire=True))
            try:
                with anyio.fail_after(2 * self._dial_seconds):
                    async with queue:
                        connection = await self._wait_for_room(pubkey, use, private=private)
            except TimeoutError:
                raise NoAnswerError(NO_ROOM) from None
            finally:
                if not queue.locked():
                    self._queues.pop(key, None)
        login = self._logins[connection]
        login.note_user(pubkey)
        connection.used_at = loop_time()
        return connection, login

    def _choose(self, pubkey: str, use: Traffic, *, private: bool) -> Connection | Room:
        prospect, overworked = Room.NONE, None
        for owner in (pubkey,) if private else (pubkey, None):
            for connection in self._by_owner.get(owner, ()):
                room = connection.room(use)
                if room is Room.NOW and not (owner is None and connection.is_overworked):
                    return connection
                if room is Room.NOW:
                    overworked = connection
                if room is Room.SOON:
                    prospect = room
        if overworked:  # it serves until another is open
            if not self._failing and len(self._by_owner[None]) < MAX_RELIEF_SOCKETS:
                self._start_dial(None)
            return overworked
        if prospect is Room.NONE and self._failing:
            raise DisconnectedError(self.record.words)
        return prospect

    async def _wait_for_room(self, pubkey: str, use: Traffic, *, private: bool) -> Connection:
        owner = pubkey if private else None
        has_read_limit = False
        while isinstance(choice := self._choose(pubkey, use, private=private), Room):
            if choice is Room.NONE:
                if owner in self._by_owner and not has_read_limit:
                    self.record.subscription_limit.stated = (await self.limits.get()).max_subscriptions
                    has_read_limit = True
                    continue
                if len(self._by_owner.get(owner, ())) < MAX_SHARED_SOCKETS:
                    self._start_dial(owner)
            await self._changes.wait()
        return choice

    def claim(self, connection: Connection, pubkey: str) -> bool:
        """Makes a socket `pubkey`'s alone, unless others have used it.

        Relays show an authenticated socket only that key's DMs, so anyone else on it would silently get none.
        """
        login = self._logins.get(connection)
        if login is None or login.is_shared:
            return False
        if login.owner is None:
            self._remove(connection)
            login.owner = pubkey
            self._add(connection, login)
        return True

    async def wait_connected(self) -> None:
        connected = anyio.Event()
        self.hold()
        try:
            self.call_when_connected(connected.set)
            if not connected.is_set():
                await connected.wait()
        finally:
            self.cancel_call(connected.set)
            self.release()

    def call_when_connected(self, callback: Callable[[], None]) -> None:
        """It may be now or never. The caller holds the relay meanwhile."""
        self._awaiting[callback] = None
        self._serve_awaiting()

    def cancel_call(self, callback: Callable[[], None]) -> None:
        self._awaiting.pop(callback, None)

    def _serve_awaiting(self) -> None:
        if self._awaiting and not self._failing:
            if not self._logins:
                self._start_dial(None)
                return
            callbacks, self._awaiting = self._awaiting, {}
            for callback in callbacks:
                callback()

    def _note_sockets_changed(self) -> None:
        self._changes.notify()
        self._serve_awaiting()

    def _start_dial(self, owner: str | None) -> None:
        if owner not in self._dialling:
            self._dialling.add(owner)
            self._tasks.start_soon(self._run_socket, Login(owner))

    async def _run_socket(self, login: Login) -> None:
        with ExitStack() as stack:
            try:
                if not await self._take_place(stack):
                    self._dialling.discard(login.owner)
                    self._failing &= self._resting or self._closed  # it has not failed, and is dialled when wanted
                    self._note_sockets_changed()
                    return
                socket = await self._dial()
            except (RelayError, ForbiddenAddressError) as error:
                self.is_forbidden = isinstance(error, ForbiddenAddressError)
                self._dialling.discard(login.owner)
                self._fail(printable(str(error)))
                return
            self.is_forbidden = False
            connection = Connection(socket, self.record, partial(self._connection_changed, login))
            if self._failing:
                connection.probe_soon()
            else:
                self._admit(connection, login)
            await connection.run(lambda: self._holders > 0 and len(self._logins) == 1, self.stretch)

    async def _take_place(self, stack: ExitStack) -> bool:
        self.dialled_at = loop_time()
        with anyio.move_on_after(self._dial_seconds):
            if places := self.stranger_sockets:
                stack.callback(await places.acquire(lambda: loop_time() < self._first_until))
            return True
        return False

    async def _dial(self) -> Socket:
        with anyio.move_on_after(self._dial_seconds):
            self.record.dials += 1
            return await self._open_socket()
        raise RelayError("could not connect in time")

    def _connection_changed(self, login: Login, connection: Connection) -> None:
        is_admitted = connection in self._logins
        if connection.error is None:
            if not is_admitted:
                log.info("Relay %s is back", self.url)
                self._failing = self._resting or self._closed
                self.record.words = ""
                self._admit(connection, login)
            return
        if is_admitted:
            self._remove(connection)
        else:
            self._dialling.discard(login.owner)
        heard_at = connection.heard_at
        if heard_at is not None and (connection.retired or heard_at - connection.opened_at >= STABLE_SECONDS):
            self._failures = 0
        if not (connection.retired and is_admitted):
            self._fail(str(connection.error))
        self._note_sockets_changed()

    def _admit(self, connection: Connection, login: Login) -> None:
        self._dialling.discard(login.owner)
        self._add(connection, login)
        self._note_sockets_changed()

    def _add(self, connection: Connection, login: Login) -> None:
        self._logins[connection] = login
        self._by_owner.setdefault(login.owner, []).append(connection)

    def _remove(self, connection: Connection) -> None:
        owner = self._logins.pop(connection).owner
        self._by_owner[owner].remove(connection)
        if not self._by_owner[owner]:
            del self._by_owner[owner]

    def _fail(self, words: str) -> None:
        if self._closed:
            return
        if not self._failing:
            log.log(logging.INFO if self.stranger_sockets else logging.WARNING, "Relay %s: %s", self.url, words)
        self.record.words = words
        self._failing = True
        if not self._resting:
            self._resting = True
            self._tasks.start_soon(self._rest)
        self._note_sockets_changed()

    async def _rest(self) -> None:
        self._failures += 1
        await anyio.sleep(retry_seconds(self._failures))
        self._resting = False
        is_wanted = self._holders or loop_time() - self._wanted_at < WANTED_SECONDS
        if is_wanted and not self._logins:
            self.record.subscription_limit.refused_at = None  # it may return changed
            self._start_dial(None)
        else:
            self._failing = False
            self._note_sockets_changed()
