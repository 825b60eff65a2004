"""Skills called by a message or by their schedule."""

from dataclasses import replace

from dormouse.base.clock import is_past
from dormouse.base.errors import UsageError
from dormouse.books import credit, ledger, payments, sales, wording
from dormouse.books.limits import Refusal, today
from dormouse.config.identity import Identity
from dormouse.config.schedules import parse_schedule
from dormouse.config.senders import OPERATOR
from dormouse.jobs.job import Channel, Job, ProgramCall, SkillCall
from dormouse.jobs.journal import Journal, Step
from dormouse.jobs.rights import STRANGER, rights_of
from dormouse.jobs.seams import Outcome, Work
from dormouse.nostr import kinds
from dormouse.nostr.threads import parent_id
from dormouse.plugins.base import MissingPluginError
from dormouse.relays.client import RelayClient
from dormouse.skills.arguments import complete_inputs, read_line, usage
from dormouse.skills.block_type import Power
from dormouse.skills.breakage import why_broken
from dormouse.skills.checks import message_input
from dormouse.skills.graph import Library, Skill
from dormouse.skills.nesting import buy_blocks, is_paid, powers_of
from dormouse.skills.runs import Run
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.work.mind import conversations
from dormouse.work.skills import hiring_terms, offering, skill_runs, skills
from dormouse.work.skills.outside import absence_of
from dormouse.work.skills.running import SkillRunner
from dormouse.work.skills.skill_runs import log_errors

LEAST_PLAIN_DMS = 10  # an agent with no free replies must still be able to name its price
PLAIN_DMS_LEFT = "plain DMs left"  # in the journal
_COULD_NOT_START = "a skill that could not start"
_TOOL_ABSENT = "a tool that it needs is absent"


class SkillCalls(Work[SkillCall]):
    def __init__(self, identity: Identity, store: AgentStore, runner: SkillRunner, relays: RelayClient) -> None:
        self._identity = identity
        self._store = store
        self._runner = runner
        self._relays = relays

    async def prepare(self, job: Job, request: SkillCall, journal: Journal) -> Outcome | None:
        library = await self._store.read(skills.library)
        if not isinstance(found := self._find(job, request, library), Outcome):
            instead = await self._instead_of_tools(job, *found, library)
            found = instead or await self._instead_of_hiring(job, found[0], library) or found
        if isinstance(found, Outcome):
            skill = library.called(request.skill)
            if job.price_msat and not (skill and offering.is_on_offer(skill, library)):
                found = replace(found, text=found.text + await self._store.read(self._word_of_credit, job))
            return (skill and await self._past_plain_dms(job, request, skill, journal)) or found
        if job.channel is not Channel.HEARTBEAT:
            return await self._past_plain_dms(job, request, found[0], journal)
        if not job.is_begun and await self._store.read(agents.is_paused):
            return Outcome("skipped", Refusal.PAUSED)
        if await self._has_posted(job, found[0], library):
            return Outcome("skipped", f"skill {request.skill}: posted before the revival")
        return None

    async def run(self, job: Job, request: SkillCall, journal: Journal) -> Outcome:
        library = await self._store.read(skills.library)
        if isinstance(found := self._find(job, request, library), Outcome):
            return found
        skill, inputs = found
        run = Run(job.id, skill.name, inputs, self._store.now())
        tick = self._runner.tick_for(job, journal, inputs)
        untrusted = await self._runner.run(tick, run, skill, library)
        log_errors(self._identity.log, run)
        return await self._conclude(job, journal, run, skill, untrusted=untrusted)

    async def _conclude(self, job: Job, journal: Journal, run: Run, skill: Skill, *, untrusted: bool) -> Outcome:
        if job.channel is Channel.HEARTBEAT:
            text = offering.error_text(run, skill, for_owner=True) if run.error else offering.outputs_text(run, skill)
            text = text and f"/{skill.name}, on its schedule:\n{text}"
        elif run.error:
            for_owner = rights_of(job.channel, job.sender, self._identity.settings) is not STRANGER
            text = f"/{skill.name}: {offering.error_text(run, skill, for_owner=for_owner)}"
        else:
            text = offering.outputs_text(run, skill) or "Done."

        def keep(tx: Tx) -> None:
            if job.channel is Channel.HEARTBEAT:
                skill_runs.add(tx, run, skill_runs.SCHEDULE)
                if text:
                    reader = self._identity.settings.owner.pubkey or OPERATOR
                    # An error's detail can be a server's own words.
                    is_outside = untrusted or bool(run.error)
                    conversations.add_unasked(tx, reader, text, untrusted=is_outside, now=self._store.now())
                tx.save()
            elif job.price_msat and PLAIN_DMS_LEFT in journal.recorded:  # one that was paid for does not count
                self._count_plain_dm(tx, job, -1)

        return await self._runner.close(job, run, text, keep)

    def _find(self, job: Job, request: SkillCall, library: Library) -> tuple[Skill, dict[str, str]] | Outcome:
        """The skill and its inputs, or why it cannot start. It may have changed while the job waited."""
        skill = library.called(request.skill)
        is_stranger = rights_of(job.channel, job.sender, self._identity.settings) is STRANGER
        if skill is None or (is_stranger and not offering.is_open(skill, library)):
            return _cannot_start(job, "it is no longer offered", "That skill is no longer offered.")
        if is_stranger and why_broken(skill, library):
            return _cannot_start(job, "it is out of order", _out_of_order(skill))
        if is_paid(skill, library) and not job.thinks:
            text = f"/{skill.name} has changed since you called it. Please send it again."
            return _cannot_start(job, "it has changed since the call", text)
        try:
            return skill, complete_inputs(skill, _given(job, request, skill))
        except UsageError as error:
            return _cannot_start(job, "wrong inputs", f"{error} Write: {usage(skill)}")

    async def _instead_of_tools(
        self, job: Job, skill: Skill, inputs: dict[str, str], library: Library
    ) -> Outcome | None:
        """Raises MissingPluginError. An MCP server that is down may stay so, and its callers are rather told."""
        outside = self._runner.outside
        absent = await outside.first_absent(skill, library)
        if absent and not absent.server:
            raise MissingPluginError(absent.held_for)
        if absent and rights_of(job.channel, job.sender, self._identity.settings) is STRANGER:
            return _cannot_start(job, _TOOL_ABSENT, _out_of_order(skill))
        if absent:
            text = f"/{skill.name} cannot run: {absence_of(absent)}"
            return Outcome("refused", f"{_COULD_NOT_START}: {_TOOL_ABSENT}", text)
        if skill.tool and (tool := outside.find(skill.tool)) and tool.check and not job.is_begun:
            try:
                tool.check(skill.tool.read(inputs))
            except ToolError as error:
                return _cannot_start(job, "wrong inputs", f"{error} Write: {usage(skill)}")
        return None

    async def _instead_of_hiring(self, job: Job, skill: Skill, library: Library) -> Outcome | None:
        """A run that has paid a seller goes on, though that may have used up their daily amount."""
        store = self._store
        if not job.price_msat or job.is_begun or not buy_blocks(skill, library):
            return None
        why = await store.read(hiring_terms.obstacle, skill, library, job.sender, self._identity.settings, store.now())
        if not why or await store.read(payments.spent_by, job.id) > 0:
            return None
        text = f"I cannot run /{skill.name} just now: {hiring_terms.CANNOT_HIRE}."
        return _cannot_start(job, why, text + await store.read(self._word_of_credit, job))

    async def _past_plain_dms(self, job: Job, request: SkillCall, skill: Skill, journal: Journal) -> Outcome | None:
        """A bot that answers every DM would trade them with the default skill for ever, since no tick is counted."""
        settings, store = self._identity.settings, self._store
        is_tick = job.thinks and not job.price_msat
        if is_tick or not request.is_plain or rights_of(job.channel, job.sender, settings) is not STRANGER:
            return None
        may_be_paid = job.price_msat and PLAIN_DMS_LEFT not in journal.recorded
        if may_be_paid and (job.is_begun or await store.read(credit.of, job.sender) >= job.price_msat):
            return None

        async def count() -> Step:
            used = await store.read(lambda tx: ledger.spent(tx, today(agents.load(tx), store.now()), _plain(job)))
            left = max(settings.limits.sender_ticks_per_day, LEAST_PLAIN_DMS) - used.ticks - 1
            return Step(left, lambda tx: self._count_plain_dm(tx, job, 1))

        if (left := await journal.step(PLAIN_DMS_LEFT, count)) >= 0:
            return None
        text = f"I have answered enough plain messages of yours for today. To go on, write: {usage(skill)}"
        return Outcome("dropped", "past the day's plain messages", text if left == -1 else "")

    def _word_of_credit(self, tx: Tx, job: Job) -> str:
        """A job that was held gave its price back then, so its end would say nothing of the money."""
        if sales.price_taken(tx, job.id) or (sats := credit.of(tx, job.sender) // agents.MSAT_PER_SAT) <= 0:
            return ""
        return f" You have {wording.sats(sats, self._identity.settings)} of credit."

    def _count_plain_dm(self, tx: Tx, job: Job, count: int) -> None:
        ledger.tally(tx, today(agents.load(tx), self._store.now()), _plain(job), ticks=count, msat=0)

    async def _has_posted(self, job: Job, skill: Skill, library: Library) -> bool:
        """Whether an earlier life posted for this turn, after its last snapshot. Raises RelayError.

        A note does not say what caused it, so any of the agent's own counts: a turn is rather lost than repeated.
        """
        revived_at = (await self._store.read(agents.load)).revived_at or -1
        if job.created_at > revived_at or not skill.schedule or Power.POST not in powers_of(skill, library):
            return False
        me, schedule = self._identity.keys.pubkey, parse_schedule(skill.schedule)
        wanted = {"kinds": [kinds.NOTE], "authors": [me], "since": job.created_at, "until": revived_at}
        return any(
            parent_id(note) is None and not is_past(schedule.next_after(note.created_at), self._store.now())
            for note in await self._relays.lookup(self._identity.settings.nostr.relays, wanted)
        )


def _plain(job: Job) -> str:
    return f"plain DMs of {job.sender}"


def _given(job: Job, request: SkillCall, skill: Skill) -> dict[str, str]:
    if isinstance(request, ProgramCall):
        return request.inputs
    if not request.is_plain:
        return {} if job.channel is Channel.HEARTBEAT else read_line(skill, request.text)
    return {name: request.text} if (name := message_input(skill)) else {}


def _out_of_order(skill: Skill) -> str:
    return f"I cannot run /{skill.name} just now: it is out of order."


def _cannot_start(job: Job, why: str, text: str) -> Outcome:
    return Outcome("refused", f"{_COULD_NOT_START}: {why}", "" if job.channel is Channel.HEARTBEAT else text)
