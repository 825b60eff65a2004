"""What the parts of one Cashu wallet share: the mint and its keys, the seed, the tables, and the turn to use them."""

import fcntl
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property

import anyio

from dormouse.base.clock import MINUTE, is_past
from dormouse.base.errors import WalletError
from dormouse.base.waiting import Lock, loop_time
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.keysets import Keyset, KeysetInfo, choose_active, input_fee
from dormouse.cashu.proofs import Output, Proof, Signature, unblind
from dormouse.cashu.seed import Seed, share_secrets
from dormouse.nostr.keys import Keys
from dormouse.store.database import AgentStore
from dormouse.wallets.cashu import holdings
from dormouse.wallets.cashu.mint import Mint
from dormouse.wallets.cashu.mint_wire import MintInfo
from dormouse.wallets.cashu.operations import Operation

KEYSETS_SECONDS = 10 * MINUTE
TURN_RETRY_SECONDS = 0.05
TURN_PATIENCE_SECONDS = 2 * MINUTE


class Purse:
    def __init__(self, mint: Mint, keys: Keys, store: AgentStore) -> None:
        self.mint, self.url, self.store = mint, mint.url, store
        self.agent_keys = keys
        self._turn = Lock()
        self._info: MintInfo | None = None
        self.keysets: dict[str, KeysetInfo] = {}
        self._keysets_at: float | None = None
        self._checked_id = ""
        self.known_keys: dict[str, Keyset] = {}

    @cached_property
    def seed(self) -> Seed:
        return Seed.of_agent(self.agent_keys.secret_bytes())

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Proofs and counters change only within it. The daemon and a command take turns, and a crash ends one."""
        async with self._turn:
            with self._lock_file("cashu") as descriptor:
                await _lock(descriptor)
                try:
                    yield
                except InvalidCashuError as error:
                    raise WalletError(str(error)) from None

    @contextmanager
    def melting(self) -> Iterator[None]:
        """Tells every process that a payment is being sent. A crash ends it."""
        with self._lock_file("melting") as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH)  # `is_melting` keeps it for no time
            yield

    def is_melting(self) -> bool:
        with self._lock_file("melting") as descriptor:
            return not _try_lock(descriptor)

    @contextmanager
    def _lock_file(self, name: str) -> Iterator[int]:
        path = self.store.folder / f".{name}-{self.store.agent_id}.lock"
        try:
            descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise WalletError(f"Cannot open {path}: {error.strerror}. Check the folder and the disk.") from None
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    async def info(self) -> MintInfo:
        self._info = self._info or await self.mint.info()
        return self._info

    async def load_keysets(self, *, max_age_seconds: float = KEYSETS_SECONDS) -> None:
        if self._keysets_at is None or loop_time() - self._keysets_at >= max_age_seconds:
            if not (listed := await self.mint.keysets()):
                raise WalletError(f"The mint {self.url} lists no keyset that this wallet can use.")
            self.keysets = {each.id: each for each in listed}
            self._keysets_at = loop_time()

    async def keys(self, keyset_id: str) -> Keyset:
        if keyset_id not in self.known_keys:
            if keyset_id not in self.keysets:
                await self.load_keysets(max_age_seconds=0)
            if keyset_id not in self.keysets:
                raise WalletError(f"The mint {self.url} signed with a keyset that it does not list.")
            self.known_keys[keyset_id] = await self.mint.keys(self.keysets[keyset_id])
        return self.known_keys[keyset_id]

    async def active_keys(self) -> Keyset:
        await self.load_keysets()
        if (active := choose_active(self.keysets.values(), self.store.now())) is None:
            raise WalletError(f"The mint {self.url} issues no ecash in sats. Choose another, with wallet.url.")
        if active.id != self._checked_id:
            others = {*self.keysets, *await self.store.read(holdings.keyset_ids)} - {active.id}
            if any(share_secrets(active.id, other) for other in others):
                raise WalletError(
                    f"The mint {self.url} has a keyset that would learn the secrets of another. Leave it."
                )
            self._checked_id = active.id
        return await self.keys(active.id)

    def fee_of(self, proofs: Sequence[Proof]) -> int:
        return input_fee(proofs, self.keysets)

    def honoured_ids(self) -> set[str]:
        return {each.id for each in self.keysets.values() if not is_past(each.final_expiry, self.store.now())}

    async def spendable(self) -> list[Proof]:
        """One proof of an expired keyset would make the mint refuse every payment that it is part of."""
        await self.load_keysets()
        free = await self.store.read(holdings.proofs, self.url)
        honoured = self.honoured_ids()
        return [proof for proof in free.values() if proof.keyset_id in honoured]

    def outputs(self, operation: Operation) -> list[Output]:
        return self.seed.outputs(operation.keyset_id, operation.first_counter, operation.amounts)

    async def unblind(self, signed: Iterable[tuple[Output, Signature]]) -> list[Proof]:
        try:
            return [unblind(output, signature, await self.keys(signature.keyset_id)) for output, signature in signed]
        except InvalidCashuError:
            raise WalletError(f"The mint {self.url} gave a signature that does not fit its own keys.") from None


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def _lock(descriptor: int) -> None:
    with anyio.move_on_after(TURN_PATIENCE_SECONDS):
        while not _try_lock(descriptor):  # noqa: ASYNC110
            await anyio.sleep(TURN_RETRY_SECONDS)
        return
    raise WalletError("Another Dormouse process keeps the wallet busy. Try again.")
