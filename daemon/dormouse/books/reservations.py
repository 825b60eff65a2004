"""A tick's cost in the books: reserved at admission, raised before a dearer step, and settled once.

A free tick counts against the day's limits from the moment it is reserved. One that is sold does not.
"""

from dataclasses import asdict, dataclass, fields, replace

from dormouse.books import credit, goal_budgets, ledger, limits, sales, watch_budgets
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.limits import Position, Refusal, today
from dormouse.config.senders import is_stranger, is_watch
from dormouse.config.settings import Settings
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Tx

AVERAGE_OVER_TICKS = 10
MEASURED_KEY = "measured model"  # in memory: the model and prices that the average cost was found with


class UnaffordableError(Exception):
    def __init__(self, refusal: Refusal, msat: int = 0) -> None:
        super().__init__(refusal)
        self.refusal, self.msat = refusal, msat


@dataclass(frozen=True, slots=True)
class Reservation:
    job: str
    who: str
    why: str
    day: int
    msat: int
    calls: int = 0  # that the model has answered
    spent_msat: int | None = None  # their true cost, if that is known

    @property
    def cost_msat(self) -> int:
        return (self.msat if self.calls else 0) if self.spent_msat is None else self.spent_msat


_SELECT = f"SELECT {', '.join(field.name for field in fields(Reservation))} FROM reservations"


def get(tx: Tx, job: str) -> Reservation | None:
    rows = tx.rows(f"{_SELECT} WHERE agent = :agent AND job = :job", job=job)
    return Reservation(*rows[0]) if rows else None


def reserve(
    tx: Tx, job: str, who: str, why: str, price_msat: int, agent: AgentRow, settings: Settings, now: int
) -> Refusal | None:
    """Checks the limits and takes the cost out of them in one step, so parallel ticks cannot overdraw.

    A job with a price is sold at that. One without is sold as a reply, if it is past the free ones.
    """
    day, stranger = today(agent, now), _is_on_strangers_allowance(who, settings)
    cost_msat = limits.expected_msat(agent, settings, stranger=stranger)
    refusal = limits.refusal_for(_position(tx, agent, who, day), settings, cost_msat, stranger=stranger)
    if refusal and not refusal.can_be_bought:
        return refusal
    if price_msat:
        if refusal := sales.refusal_for(tx, who, price_msat, agent, settings, day):
            return refusal
        sales.sell(tx, job, who, price_msat)
    elif refusal and (refusal := _sell_reply(tx, job, who, refusal, agent, settings, day)):
        return refusal
    if is_stranger(who, settings) and settings.model.is_metered and not sales.price_taken(tx, job):
        cost_msat = 0  # until its first call is covered, or a flood that never gets that far would fill the ledger
    if refusal := watch_budgets.refusal_for(tx, who, cost_msat, agent, settings, day):
        return refusal
    if not goal_budgets.covers(tx, job, cost_msat):
        return Refusal.GOAL_BUDGET
    reservation = Reservation(job, who, why, day, cost_msat)
    tx.insert("reservations", asdict(reservation))
    _book(tx, reservation, EntryKind.RESERVE, settings, now, ticks=1, reserved_msat=cost_msat)
    return None


def has_free_tick(tx: Tx, who: str, settings: Settings, now: int) -> bool:
    """Whether their next tick would be within the day's limits, and so take none of their credit."""
    agent, stranger = agents.load(tx), _is_on_strangers_allowance(who, settings)
    position = _position(tx, agent, who, today(agent, now))
    cost_msat = limits.expected_msat(agent, settings, stranger=stranger)
    return limits.refusal_for(position, settings, cost_msat, stranger=stranger) is None


def extend(tx: Tx, job: str, step_msat: int, paid_out_msat: int, settings: Settings, now: int) -> None:
    """Makes the reservation cover one more step, which may cost up to `step_msat`. Raises UnaffordableError."""
    if (held := get(tx, job)) is None:
        raise UnaffordableError(Refusal.NO_FUNDS)
    needed_msat = (held.spent_msat or 0) + step_msat
    if (more_msat := needed_msat - held.msat) <= 0:
        return
    agent = agents.load(tx)
    refusal = limits.refusal_of_more(
        _position(tx, agent, held.who, held.day),
        settings,
        more_msat,
        needed_msat + paid_out_msat,
        stranger=_is_on_strangers_allowance(held.who, settings),
    ) or watch_budgets.refusal_of_more(tx, held.who, more_msat, agent, settings, held.day)
    if not (refusal or goal_budgets.covers(tx, job, more_msat)):
        refusal = Refusal.GOAL_BUDGET
    if refusal and not refusal.can_be_bought:
        raise UnaffordableError(refusal, needed_msat)
    if refusal and not sales.price_taken(tx, job):
        if refusal := _sell_reply(tx, job, held.who, refusal, agent, settings, held.day):
            raise UnaffordableError(refusal, needed_msat)
        _tally(tx, held, settings, ticks=-1, msat=-held.msat)
    tx.insert("reservations", asdict(replace(held, msat=needed_msat)), on_conflict="REPLACE")
    _book(tx, held, EntryKind.RESERVE, settings, now, reserved_msat=more_msat)


def spend(tx: Tx, job: str, cost_msat: int | None) -> None:
    """Counts a call to the model. None is the flat rate, which leaves the true cost unknown."""
    tx.execute(
        "UPDATE reservations SET calls = calls + 1, spent_msat = coalesce(spent_msat + :msat, :msat, spent_msat) "
        "WHERE agent = :agent AND job = :job",
        job=job,
        msat=cost_msat,
    )


def settle(tx: Tx, held: Reservation, settings: Settings, now: int) -> None:
    """Books the tick at its true cost if that is known, else at what was reserved. With no call, it releases it all."""
    tx.execute("DELETE FROM reservations WHERE agent = :agent AND job = :job", job=held.job)
    # Prepaid calls were taken from the provider's credit as they were made.
    kind = EntryKind.THINKING if held.calls and not settings.model.is_prepaid else EntryKind.RELEASE
    ticks = 0 if held.calls else -1
    _book(tx, held, kind, settings, now, ticks=ticks, reserved_msat=-held.msat, cost_msat=held.cost_msat)
    goal_budgets.charge(tx, held.job, held.cost_msat)
    if held.calls:
        agent = agents.load(tx)
        average_msat = agent.average_tick_msat
        if held.spent_msat is not None:
            before_msat = held.spent_msat if average_msat is None else average_msat
            average_msat = before_msat + round((held.spent_msat - before_msat) / AVERAGE_OVER_TICKS)
        agents.update(tx, tick_count=agent.tick_count + 1, average_tick_msat=average_msat)


def book_missed(tx: Tx, missed: Reservation, price_msat: int, item: str, settings: Settings, now: int) -> None:
    """Books a tick that an earlier life ran after its last snapshot."""
    agents.update(tx, tick_count=agents.load(tx).tick_count + 1)
    if not settings.model.is_prepaid:  # else the provider's own figure will show it
        why = _why(missed, price_msat)
        ledger.append(tx, Entry(now, EntryKind.THINKING, missed.job, owed_msat=missed.msat, who=missed.who, why=why))
    if price_msat:
        sales.book_missed(tx, missed.who, price_msat, sales.Delivered(missed.why, item), now)
        sales.tally(tx, missed.who, missed.msat, price_msat, missed.day)
    else:
        _tally(tx, missed, settings, ticks=1, msat=0 if settings.model.is_prepaid else missed.msat)


def note_model(tx: Tx, settings: Settings) -> None:
    """What ticks cost with another model, or at other prices, says nothing of the next."""
    model = settings.model
    current = [model.url or model.plugin_kind, model.name, model.input_sats_per_million, model.output_sats_per_million]
    if model.is_metered and (before := agents.get_value(tx, MEASURED_KEY)) != current:
        agents.set_value(tx, MEASURED_KEY, current)
        if before:
            agents.update(tx, average_tick_msat=None)


def _is_on_strangers_allowance(who: str, settings: Settings) -> bool:
    return is_stranger(who, settings) and not is_watch(who)


def _position(tx: Tx, agent: AgentRow, who: str, day: int) -> Position:
    spent = (ledger.spent(tx, day, each) for each in (ledger.TOTAL, ledger.STRANGERS, who))
    return Position(agent.state, agent.balance_msat, agent.high_msat, *spent)


def _sell_reply(
    tx: Tx, job: str, who: str, refusal: Refusal, agent: AgentRow, settings: Settings, day: int
) -> Refusal | None:
    """The refusal that stands, if their credit does not get past this one."""
    if not is_stranger(who, settings) or not (price_msat := limits.charge_msat(agent, settings, credit.of(tx, who))):
        return refusal
    if closed := sales.refusal_for(tx, who, price_msat, agent, settings, day):
        return closed
    sales.sell(tx, job, who, price_msat)
    return None


def _book(
    tx: Tx,
    held: Reservation,
    kind: EntryKind,
    settings: Settings,
    now: int,
    *,
    reserved_msat: int,
    cost_msat: int = 0,
    ticks: int = 0,
) -> None:
    price_msat = sales.price_taken(tx, held.job)
    if not price_msat:
        _tally(tx, held, settings, ticks=ticks, msat=reserved_msat + cost_msat)
    owed_msat = cost_msat if kind is EntryKind.THINKING else 0
    if reserved_msat or held.calls:
        why = _why(held, price_msat)
        ledger.append(tx, Entry(now, kind, held.job, 0, 0, owed_msat, reserved_msat, 0, held.who, why))


def _tally(tx: Tx, held: Reservation, settings: Settings, *, ticks: int, msat: int) -> None:
    if ticks or msat:
        common = watch_budgets.WATCHES if is_watch(held.who) else ledger.STRANGERS
        for who in (ledger.TOTAL, *((common, held.who) if is_stranger(held.who, settings) else ())):
            ledger.tally(tx, held.day, who, ticks=ticks, msat=msat)


def _why(held: Reservation, price_msat: int) -> str:
    return f"{held.why}, for {price_msat // MSAT_PER_SAT} of credit" if price_msat else held.why
