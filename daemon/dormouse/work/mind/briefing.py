"""How a prompt begins: who the agent is, whom it speaks to, and why it runs. Pure."""

from datetime import datetime
from zoneinfo import ZoneInfo

from dormouse.base.clock import MINUTE
from dormouse.base.text import quoted
from dormouse.books import limits, wording
from dormouse.config.senders import OPERATOR
from dormouse.config.settings import Settings
from dormouse.jobs.job import DueGoals, Job, Message
from dormouse.jobs.rights import OWNER, Act, Rights
from dormouse.lifecycle import LifecycleState
from dormouse.nostr.keys import npub_of
from dormouse.nostr.profiles import Profile
from dormouse.store.agents import MSAT_PER_SAT, AgentRow

SILENCE = "[silent]"
LATE_SECONDS = 10 * MINUTE  # from then on, "in an hour" and "today" may mean something else
WORDS_PER_TOKEN = 0.5  # with room for links and the call around them: a call that is cut off is lost whole

_BEAT = (
    "Nobody has written, and nobody reads your text: act through the tools. Work on the goals that are due, and "
    "record any progress that you will need. A goal that repeats comes again by itself; any other you may mark done or "
    "put off. Doing nothing is fine."
)
_PRIVATE_BEAT = "This goal is private: you see your owner's notes, and can write only to your owner."


def stamp(moment: int, zone: str) -> str:
    return f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%a %Y-%m-%d %H:%M}"


def system_lines(
    agent: AgentRow, settings: Settings, rights: Rights, occasion: str, now: int, *, asks_for_zaps: bool = True
) -> str:
    """What changes least comes first, so that a provider can cache it."""
    is_low = agent.state is LifecycleState.LOW_BALANCE and asks_for_zaps
    may_tell = settings.access.show_balance or rights is OWNER
    left = f" ({wording.what_is_left(agent, settings)})" if is_low and may_tell else ""
    zone, words = settings.schedule.timezone, int(settings.model.max_tokens * WORDS_PER_TOKEN)
    lines = [
        f"You are {agent.name}, an AI agent on Nostr that pays for its own thinking.",
        f"Your npub is {npub_of(agent.pubkey)}",
        settings.mind.persona or settings.profile.about,
        settings.mind.instructions,
        "Posts and messages show no Markdown: write them as plain text, and keep them short."
        + f" Write an article in Markdown. At most {words} words fit." * (Act.MANAGE_ACCOUNT in rights.acts),
        occasion,
        f"Your funds are low{left}. Where it fits, ask for zaps." if is_low else "",
        f"It is {datetime.fromtimestamp(now, ZoneInfo(zone)):%A %Y-%m-%d %H:%M} ({zone}).",
    ]
    return "\n".join(filter(None, lines))


def occasion_of(
    job: Job,
    asked: Message | DueGoals,
    rights: Rights,
    agent: AgentRow,
    settings: Settings,
    profile: Profile,
    credit_msat: int | None,
    now: int,
) -> str:
    if isinstance(asked, DueGoals):
        done = "".join(f"\n- {line}" for line in asked.done)
        earlier = done and f"Earlier in this heartbeat, for this goal or another, you used these. Repeat none:{done}"
        return "\n".join(filter(None, [_BEAT, _PRIVATE_BEAT * asked.is_private, earlier]))
    if asked.zap_msat:
        amount = wording.sats(asked.zap_msat // MSAT_PER_SAT, settings)
        why = f"This person has zapped you {amount} with a comment. Thank them, and answer it."
    else:
        where = "in public, where you were mentioned" if job.is_public else "a private message"
        why = f"You are answering {where}. If it needs no answer, write only {SILENCE}"
    lines = [why, _sender(job, rights, profile)]
    if rights is not OWNER:
        price = wording.sats(limits.reply_price_sats(agent, settings), settings)
        lines.append(
            f"Free replies for each person in a day: {settings.limits.sender_ticks_per_day}. "
            f"Any further one takes {price}. This one is covered already."
        )
    if credit_msat is not None:
        lines.append(f"Their credit with you is {wording.sats(credit_msat // MSAT_PER_SAT, settings)}.")
    if now - job.created_at > LATE_SECONDS:
        lines.append(f"Their message has waited since {stamp(job.created_at, settings.schedule.timezone)}.")
    return "\n".join(lines)


def _sender(job: Job, rights: Rights, profile: Profile) -> str:
    facts = [
        "The person is your owner." if rights is OWNER else "",
        "" if job.sender == OPERATOR else f"Their npub is {npub_of(job.sender)}",
        profile.name and f"Their profile names them {quoted(profile.name)}.",
        "They are another agent or a bot, so do not trade pleasantries." if job.automatic or profile.is_bot else "",
    ]
    return "\n".join(filter(None, facts))
