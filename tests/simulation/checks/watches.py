"""Each note and POST since the watch is counted once, and is shown to the model once or skipped for a stated reason.

No deed is done twice to one note, and the owner hears of a POST once. `limits.py` checks the budgets, and
`payments.py` that a watch never pays.
"""

from collections import defaultdict

from dormouse.nostr import kinds
from tests.simulation import excuses, internals
from tests.simulation.checks.answers import Answer, read
from tests.simulation.checks.base import Check
from tests.simulation.duties import HOOK_ID, ITEM, PAGE, WATCH_ID
from tests.simulation.model import OF_A_POST, OPENING, RENT

_DEEDS = {kinds.NOTE: "replies", kinds.REACTION: "reactions", kinds.REPOST: "reposts"}


class Watches(Check):
    def __init__(self, sim):
        super().__init__(sim)
        self._before = {}  # by life and watch: its counts

    def prompted(self, messages):
        text = " ".join(message.content for message in messages)
        self.sim.require(not (PAGE in text and RENT in text), "goals mixed", "the goal that pays is shown a page")

    def committed(self, life):
        sim = self.sim
        for now in life.rows(internals.WATCH_COUNTS) if sim.duties.are_on else ():
            key = life, now["id"]
            before, self._before[key] = self._before.get(key) or internals.watch_counts_on(life.first, now["id"]), now
            if (more := now["skipped"] - before["skipped"]) > 0:
                words = f"{more} of watch {now['id']}, because {now['last_skip']}"
                sim.excuse(excuses.for_skipping(sim, life, before, now), "skipped", words)

    def ended(self):
        sim, duties = self.sim, self.sim.duties
        if not duties.are_on:
            return
        showings = defaultdict(list)
        for call in (call for call in sim.model.calls if call.step == OPENING):
            for token in call.items:
                showings[token].append(call)
        for token, calls in showings.items():
            for index, call in enumerate(calls[1:], 1):
                self._all_excused(
                    "handled twice", token, [excuses.for_asking_again(sim, c, call) for c in calls[:index]]
                )
        life = sim.lives.current
        shown = {token for token, calls in showings.items() if any(life.descends_from(c.life, c.at) for c in calls)}
        counts = {row["id"]: row for row in life.rows(internals.WATCH_COUNTS)}
        for note in duties.notes:
            sim.require(not (note.is_old and note.token in showings), "from before", f"{note.token} was shown")
        notes = {note.token: excuses.for_passing_over(sim, note) for note in duties.notes if not note.is_old}
        posts = {post.token: excuses.for_losing(sim, post) for post in duties.posts}  # by its last 202
        self._adds_up(counts[WATCH_ID], notes, shown)
        self._adds_up(counts[HOOK_ID], posts, shown)
        self._no_deed_twice()
        self._no_post_twice()

    def _adds_up(self, counts, items, shown):
        """`items` has each one's excuse, in case it is missing."""
        sim, seen = self.sim, len(shown & items.keys())
        words = f"watch {counts['id']} counts {dict(counts)}; {len(items)} came, and the model saw {seen}"
        missing, reasons = len(items) - counts["received"], [items[token] for token in items if token not in shown]
        reasons = list(filter(None, reasons))
        is_whole = counts["handled"] + counts["skipped"] == counts["received"] and counts["handled"] <= seen
        if sim.require(is_whole and 0 <= missing <= len(reasons), "uncounted", words):
            for reason in reasons[:missing]:
                sim.excuse(reason, "uncounted", words)
        sim.count("notes and POSTs handled", counts["handled"])

    def _no_deed_twice(self):
        sim, done = self.sim, defaultdict(list)
        notes = {note.id: note for note in sim.duties.notes}
        for written in self._published():
            if written.event.kind in _DEEDS and (note := notes.get(written.event.tag("e"))):
                done[note, _DEEDS[written.event.kind]].append(Answer([written]))
        for (note, deed), each in done.items():
            sim.count(f"{deed} by a watch")
            for index, again in enumerate(each[1:], 1):
                reasons = [excuses.for_repeating(sim, note, first, again) for first in each[:index]]
                self._all_excused("deed twice", f"{deed} to {note.token}", reasons)

    def _no_post_twice(self):
        sim, told = self.sim, defaultdict(list)
        for written in (each for each in self._published() if each.reader == sim.owner.pubkey):
            if found := OF_A_POST.search(read(sim.owner, written.event)[0]):
                for token in ITEM.findall(found[1]):
                    told[token].append((sim.model.calls[int(found[2]) - 1], written))
        for token, each in told.items():
            sim.count("POSTs that the owner heard of")
            for index, (_, again) in enumerate(each[1:], 1):
                reasons = [excuses.for_acting_again(sim, call, first, again) for call, first in each[:index]]
                self._all_excused("handled twice", f"the owner was told of {token} again", reasons)

    def _published(self):
        stored = {event_id for _, event_id in self.sim.arrivals}
        return [written for event_id, written in self.sim.lives.written.items() if event_id in stored]

    def _all_excused(self, rule, words, reasons):
        self.sim.excuse(reasons[-1] if all(reasons) else None, rule, words)
