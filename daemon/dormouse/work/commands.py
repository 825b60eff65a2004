"""Commands by DM. They call no model, cost nothing, and work in every state."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dormouse.base.amounts import parse_sats as parse_sats
from dormouse.base.errors import DormouseError, NotFoundError, RelayError, StorageError, UsageError
from dormouse.books import credit, ledger, wording
from dormouse.books.invoicing import MAX_INVOICE_SATS, Invoicer
from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger
from dormouse.jobs.job import Command, Job
from dormouse.jobs.journal import Journal, Step
from dormouse.jobs.seams import ANSWERED, Outcome, Work
from dormouse.managed import PAUSED_KEY, ManagedAgent
from dormouse.store import agents
from dormouse.store.connection import Effect, together
from dormouse.store.database import AgentStore
from dormouse.work.forgetting import asks_to_forget_all, forget
from dormouse.work.mind import approvals, conversations, reminders
from dormouse.work.search.searcher import Searcher
from dormouse.work.skills import skills

if TYPE_CHECKING:
    from dormouse.work.mind.approving import Approver

LEDGER_ROWS = 10


HELP = """\
Write to me and I will answer. These commands are free, even while I sleep:
/status - my state and runway
/fund SATS - an invoice that keeps me running
/ping TEXT - check that I am listening
/new - start a clean conversation, and keep my notes
/forget - erase our conversation, and my notes on you too
/help - this list"""

OWNER_HELP = """

As my owner:
/pause, /resume - stop and restart all spending
/goal - my goals; also /goal add TEXT | daily at 08:00 | high | budget 2000, and /goal remove ID
/memory - my notes; also /memory search WORDS, add TEXT, edit ID TEXT and remove ID
/remind - your reminders; also /remind TEXT | tomorrow at 9, /remind snooze 1 hour, and /remind cancel ID
/ledger - the latest money
/purchases - what I have bought, and who did not deliver; also /purchases forgive SELLER
/approve ID, /deny ID - answer a request; /approve alone lists them"""


@dataclass(frozen=True, slots=True, repr=False)
class Answer:
    text: str
    name: str
    effect: Effect | None = None


_Handler = Callable[[Job, str], Awaitable[Answer]]


def _saved(change: Effect | None = None) -> Effect:
    """With a snapshot at once, since a revived agent sees the answer and does not run the command again."""
    return together(change, lambda tx: tx.save(at_once=True))


def _reason_of(error: DormouseError) -> str:
    """For the history. Its message may quote the sender."""
    if isinstance(error, NotFoundError):
        return "what it names was not found"
    return "its argument is wrong or out of date" if isinstance(error, UsageError) else "it could not be carried out"


class Commands(Work[Command]):
    """A handler's DormouseError becomes the answer."""

    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        process: ManagedAgent,
        *,
        invoicer: Invoicer,
        approver: Callable[[], "Approver"],
        searcher: Searcher,
    ) -> None:
        self._identity = identity
        self._store = store
        self._invoicer = invoicer
        self._approver = approver
        self._searcher = searcher
        self._process = process

    async def run(self, job: Job, request: Command, journal: Journal) -> Outcome:
        readers: dict[str, _Handler] = {
            "help": self._help,
            "status": self._status,
            "fund": self._fund,
            "ping": self._ping,
        }
        for_owner: dict[str, _Handler] = {
            "pause": self._pause,
            "resume": self._resume,
            "goal": self._goal,
            "goals": self._goal,
            "memory": self._memory,
            "remind": self._remind,
            "reminders": self._remind,
            "ledger": self._ledger,
            "purchases": self._purchases,
            "approve": self._approve,
            "deny": self._deny,
        }
        name = request.name
        if name in for_owner and not self._is_owners(job):
            return Outcome(ANSWERED, "an owner's command, refused", "Only my owner can use that command.")
        if (handler := (readers | for_owner | {"new": self._new, "forget": self._forget}).get(name)) is None:
            return Outcome(ANSWERED, "unknown command", "I do not know that command. Send /help for the list.")

        async def obey() -> Step:
            answer = await handler(job, request.argument)
            return Step([answer.name, answer.text], answer.effect)

        try:
            detail, text = (await obey()).value if name in readers else await journal.step("command", obey)
        except (RelayError, StorageError):
            raise
        except DormouseError as error:
            detail, text = f"a refused command, /{name}: {_reason_of(error)}", str(error)
        return Outcome(ANSWERED, detail, text)

    def _is_owners(self, job: Job) -> bool:
        return not is_stranger(job.sender, self._identity.settings)

    async def _help(self, job: Job, argument: str) -> Answer:
        from dormouse.work.skills.offering import help_text

        is_owners, library = self._is_owners(job), await self._store.read(skills.library)
        offered = help_text(library, self._identity.settings, for_owner=is_owners)
        return Answer(HELP + offered + (OWNER_HELP if is_owners else ""), "/help")

    async def _ping(self, job: Job, argument: str) -> Answer:
        return Answer(f"pong {argument}", "/ping")

    async def _status(self, job: Job, argument: str) -> Answer:
        agent, paused, credit_msat = await self._store.read(
            lambda tx: (agents.load(tx), agents.is_paused(tx), credit.of(tx, job.sender))
        )
        settings = self._identity.settings
        with_balance = settings.access.show_balance or self._is_owners(job)
        text = wording.status(agent, settings, paused=paused, credit_msat=credit_msat, with_balance=with_balance)
        return Answer(text, "/status")

    async def _fund(self, job: Job, argument: str) -> Answer:
        amount_sats = parse_sats(argument)
        if not amount_sats or amount_sats > MAX_INVOICE_SATS:
            text = f"Give a whole number of sats from 1 to {MAX_INVOICE_SATS:,}, as in: /fund 1000"
        elif invoice := await self._invoicer.make(amount_sats, job.sender):
            text = wording.invoice_offer(invoice, self._identity.name, self._identity.settings)
        else:
            text = "I cannot make an invoice just now. Please try again in a few minutes."
        return Answer(text, "/fund")

    async def _new(self, job: Job, argument: str) -> Answer:
        person = conversations.person_of(job.sender, self._identity.settings)
        rest = " I did not read the rest of that message: send it on its own." if argument.strip() else ""
        text = f"This is a new conversation. I have kept my notes.{rest}"
        return Answer(text, "/new", _saved(lambda tx: conversations.start_anew(tx, person)))

    async def _forget(self, job: Job, argument: str) -> Answer:
        if not asks_to_forget_all(job):
            raise UsageError("Nothing is erased: I cannot forget just one thing. Send /forget alone to erase it all.")
        text = "Done. I have forgotten our conversation, and any message that still waited."
        if self._is_owners(job) and await self._store.read(reminders.first) is not None:
            text += " Your reminders still stand: /remind lists them."
        return Answer(text, "/forget", lambda tx: forget(tx, job, self._identity.settings, self._store.now()))

    async def _pause(self, job: Job, argument: str) -> Answer:
        await self._process.memory.query(PAUSED_KEY)  # a command may have changed it since it was last read
        await self._process.pause()
        return Answer("Paused. Messages wait and I spend nothing until /resume.", "/pause", _saved())

    async def _resume(self, job: Job, argument: str) -> Answer:
        await self._process.memory.query(PAUSED_KEY)
        await self._process.resume()
        return Answer("Resumed.", "/resume", _saved())

    async def _goal(self, job: Job, argument: str) -> Answer:
        from dormouse.work import goal_command

        zone = self._identity.settings.schedule.timezone
        text, change = await self._store.read(goal_command.obey, argument, zone, self._store.now())
        return Answer(text, "/goal", change and _saved(change))

    async def _memory(self, job: Job, argument: str) -> Answer:
        from dormouse.work import memory_command

        text, change = await memory_command.obey(argument, self._identity.settings, self._store, self._searcher)
        return Answer(text, "/memory", change)

    async def _remind(self, job: Job, argument: str) -> Answer:
        from dormouse.work import remind_command

        zone = self._identity.settings.schedule.timezone
        text, change = await self._store.read(remind_command.obey, argument, zone, self._store.now())
        return Answer(text, "/remind", change)

    async def _ledger(self, job: Job, argument: str) -> Answer:
        agent, rows = await self._store.read(
            lambda tx: (agents.load(tx), ledger.recent(tx, LEDGER_ROWS, moves_only=True))
        )
        return Answer(wording.ledger(agent, rows, self._identity.settings), "/ledger")

    async def _purchases(self, job: Job, argument: str) -> Answer:
        from dormouse.work.buying.listing import obey

        text, change = await self._store.read(obey, argument, self._identity.settings)
        return Answer(text, "/purchases", change)

    async def _approve(self, job: Job, argument: str) -> Answer:
        if not argument.strip():
            waiting = await self._store.read(approvals.waiting, self._store.now())
            text = "\n\n".join(f"{each.id}: {each.description}" for each in waiting)
            return Answer(text or "Nothing waits for approval.", "/approve")
        result = await self._approver().approve(argument, said_at=job.created_at)
        return Answer(result.text, "/approve", _saved(result.effect))

    async def _deny(self, job: Job, argument: str) -> Answer:
        from dormouse.work.mind.approving import deny

        return Answer("Denied. It will not be done.", "/deny", _saved(lambda tx: deny(tx, argument)))
