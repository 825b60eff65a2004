"""The owner's Routstr nodes: each call goes to the first that is up."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from dormouse.base.clock import MINUTE
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import loop_time
from dormouse.books.prepaid import AwaitingCreditError, Prepaid
from dormouse.config.identity import Identity
from dormouse.jobs import notices
from dormouse.models.base import Model, ModelError, PromptRefusedError
from dormouse.store.database import AgentStore

FIRST_REST_SECONDS = MINUTE  # longer than a job waits before its next try
LONGEST_REST_SECONDS = 10 * MINUTE

T = TypeVar("T")


def at_node(identity: Identity, url: str, model: str | None = None) -> Identity:
    """The agent as if that were its only node. One that names its own model may lack the frugal one."""
    settings = identity.settings
    chosen = {"kind": "routstr", "url": url, "name": model or settings.model.name, "fallbacks": ()}
    sections: dict[str, object] = {"model": settings.model.model_copy(update=chosen)}
    if model not in (None, settings.model.name):
        sections["low_balance"] = settings.low_balance.model_copy(update={"model": None})
    return replace(identity, settings=settings.model_copy(update=sections))


@dataclass(slots=True)
class ChosenNode:
    prepaid: Prepaid
    models: dict[bool, tuple[str, Model]]  # by whether it is the frugal one: its name there, and the model
    failures: int = 0
    rests_until: float = 0


def open_node(
    identity: Identity, prepaid: Prepaid, open_model: Callable[[Identity, str, Callable[[], str | None]], Model]
) -> ChosenNode:
    name = identity.settings.model.label
    frugal_name = identity.settings.low_balance.model or name
    models = {each: open_model(identity, each, lambda: prepaid.key) for each in {name, frugal_name}}
    return ChosenNode(prepaid, {False: (name, models[name]), True: (frugal_name, models[frugal_name])})


class Nodes:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        chosen: Sequence[ChosenNode],
        on_failure: Callable[[], None],
    ) -> None:
        self._identity = identity
        self._store = store
        self.chosen = chosen
        self._on_failure = on_failure
        self._in_use: ChosenNode | None = None
        self._settling = Routine(self._settle_others, tasks)

    def in_order(self) -> list[ChosenNode]:
        """The owner's order, with those that have just failed last."""
        now = loop_time()
        return sorted(self.chosen, key=lambda each: max(now, each.rests_until))

    async def ask(self, call: Callable[[ChosenNode], Awaitable[T]]) -> T:
        """If all fail, it raises the first node's error. A call that may have been charged is not made again here."""
        errors = {}
        for node in self.in_order():
            try:
                answer = await call(node)
            except PromptRefusedError:
                raise
            except ModelError as error:
                await self._failed(node, error)
                if error.may_be_prompt or len(self.chosen) == 1:
                    raise
                errors[node.prepaid.url] = error
                continue
            node.failures = node.rests_until = 0
            if node is not self._in_use and len(self.chosen) > 1:
                self._identity.log.info("It now thinks at %s", node.prepaid.url)
                self._in_use = node
                self._settling.wake()
            return answer
        first = errors[self.chosen[0].prepaid.url]
        first.retry_after = min(error.retry_after or 0 for error in errors.values())
        raise first

    async def _settle_others(self) -> None:
        """A call there may have been cut off, or be missing from a snapshot, and their next call may be far off."""
        for node in self.chosen:
            if node is not self._in_use and not node.failures:
                await node.prepaid.settle_doubt()

    async def _failed(self, node: ChosenNode, error: ModelError) -> None:
        identity, store, now = self._identity, self._store, loop_time()
        self._on_failure()
        if len(self.chosen) == 1:
            return
        if not node.failures:
            identity.log.warning("%s is passed over for now: %s", node.prepaid.url, error)
        if not node.failures or now >= node.rests_until:  # calls that failed side by side count as one
            node.failures += 1
        seconds = retry_seconds(node.failures, first=FIRST_REST_SECONDS, longest=LONGEST_REST_SECONDS)
        node.rests_until = now + max(seconds, error.retry_after or 0)
        if isinstance(error, AwaitingCreditError) and error.news:  # told even if another node answers
            topic, occasion = error.news
            error.news = None
            place = f" at {node.prepaid.url}"
            await store.write(notices.tell_owner_once, identity, topic, occasion, str(error), store.now(), place=place)
