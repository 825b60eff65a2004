"""Makes an absent agent of a loaded one, in one step in which nothing can arrive."""

import json
import math
import sys

from dormouse.agent import Agent
from dormouse.base.clock import MINUTE
from dormouse.base.waiting import loop_time
from dormouse.config.identity import Identity
from dormouse.host.away import rows
from dormouse.host.away.absent import Absent
from dormouse.host.away.rows import Row
from dormouse.host.away.stand_ins import follows_text, places_text
from dormouse.host.away.stay import Stay
from dormouse.nostr.keys import Keys
from dormouse.relays.following import Left
from dormouse.state.mirror import OWED

_OF_THE_MOMENT = ("state", "words", "dials", "bad_frames")
_TRIED_AT_EACH_READING = ("top_up_problem", "sweep_problem")


def follows_of(agent: Agent) -> list[Left] | None:
    """One that could not act, or not save, is loaded again as soon as any of its relays has been read."""
    left = agent.relays.left()
    if left is None or (agent.activity.state.can_save and agent.activity.state.is_up_to_date):
        return left
    return [each if each.terms.expected is None else each._replace(terms=OWED) for each in left]


def row_of(stay: Stay, agent: Agent, left: list[Left], setup: str) -> tuple[Row, bool]:
    """Also whether the agent has something to try again."""
    report, state, now = stay.supervisor.report(), agent.activity.state, agent.store.clock()
    report["relays"] = [{k: v for k, v in each.items() if k not in _OF_THE_MOMENT} for each in report["relays"]]
    due_seconds = stay.next_due_at(agent) - loop_time()
    since = min((each.terms.since for each in left if each.terms.expected is None), default=int(now))
    row = Row(
        *stay.supervisor.taken_up,
        setup,
        follows_text(agent.identity.settings.network.policy, left),
        places_text(left),
        report=sys.intern(json.dumps(report | {"away": True})),
        left_at=int(now),
        beat_at=None,
        due_at=None if due_seconds == math.inf else now + due_seconds,
        round_at=stay.round_at,
        is_saved=state.is_up_to_date,
        has_wallet=not agent.identity.settings.play_money,
        taken=agent.relays.taken.packed(since),
    )
    return row, (state.can_save and not row.is_saved) or any(map(report.get, _TRIED_AT_EACH_READING))


def remember(absent: Absent, row: Row) -> None:
    absent.files, absent.stored_report, absent.is_stale = row.files, sys.intern(row.report), False
    absent.due_at, absent.round_at = row.due_at, row.round_at


def remember_moment(absent: Absent, stay: Stay, agent: Agent) -> None:
    """What no restart keeps."""
    urls = agent.identity.settings.nostr.relays
    absent.listening = tuple(sys.intern(url) for url in urls if agent.relays.health(url).state == "listening")
    absent.lessons = agent.mind.lessons or None
    if loop_time() < stay.used_at + MINUTE:
        absent.rates = agent.activity.rates


def slimmed(identity: Identity) -> Identity:
    """With settings that it shares with others, and a key that remembers no conversation."""
    written, settings = rows.stored_settings(json.dumps(identity.written))
    return Identity(identity.name, written, identity.secrets, Keys(identity.keys.secret_bytes()), settings)
