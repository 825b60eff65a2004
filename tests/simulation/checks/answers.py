"""Each message has one whole answer, of its own kind, on a relay that its writer reads."""

from collections import defaultdict
from dataclasses import dataclass, field

from dormouse.nostr import kinds
from dormouse.nostr.dm import open_dm
from tests.simulation import excuses, plugin
from tests.simulation.checks.base import Check
from tests.simulation.skills import UNPAID

_KINDS = [kinds.GIFT_WRAP, kinds.LEGACY_DM, kinds.NOTE, kinds.COMMENT]


@dataclass
class Answer:
    """The events that one commit queued in reply to one message."""

    parts: list = field(default_factory=list)  # of lives.Written
    words: list = field(default_factory=list)
    tags: tuple = ()
    missing: list = field(default_factory=list)  # the parts that the reader cannot see

    @property
    def life(self):
        return self.parts[0].life

    @property
    def at(self):
        return self.parts[0].at

    @property
    def text(self):
        return " ".join(self.words)

    @property
    def is_seen(self):
        return len(self.missing) < len(self.parts)


def answers_by_message(sim, *, early=False):
    """Oldest first, seen or not. With `early`, in their place the replies that a handler sent before it went on."""
    readers = {person.pubkey: person for person in sim.people}
    found = defaultdict(lambda: defaultdict(Answer))
    for written in sim.lives.written.values():
        if reader := readers.get(written.reader):
            text, tags = read(reader, written.event)
            parents = [tag[1] for tag in tags if tag[0] in ("e", "payment_hash")]
            if parents and text.startswith("at work on ") == early:
                answer = found[parents[-1]][written.commit]
                answer.parts.append(written)
                answer.tags = tags
                answer.words += text.split()
                if not any((relay, written.event.id) in sim.arrivals for relay in reader.looks_at(written.event.kind)):
                    answer.missing.append(written)
    return {message: list(found[message.id].values()) for message in sim.messages}


def read(reader, event):
    if event.kind in (kinds.GIFT_WRAP, kinds.LEGACY_DM):
        opened = open_dm(reader.keys, event)
        return opened.text, opened.tags
    return event.content, event.tags


def is_what_was_asked(sim, message, answer):
    if message.is_zap:
        return "Thank you for the zap" in answer.text or answer.text in sim.model.answers[message.token]
    if plugin.job_of(message) == plugin.COUNT:
        return answer.text == f"{message.token} is counted 1 time"
    if plugin.job_of(message) == plugin.TIP:
        return answer.text.startswith(f"tip for {message.token}: ")
    if message.text.startswith("/ping"):
        return answer.text == f"pong {message.token}"
    if message.skill == "echo":
        return answer.text == f"echo {message.token}"
    if message.is_command and not message.skill:
        return len(answer.parts) == 1
    return answer.text in sim.model.answers[message.token]


class Answers(Check):
    def ended(self):
        sim = self.sim
        self._all_was_stored_first()
        self._nothing_ran_unpaid()
        for message, answers in sim.answers.items():
            seen = [answer for answer in answers if answer.is_seen]
            if not seen and excuses.for_a_nameless_zap(sim, message):
                continue  # it is counted with the credit
            if not sim.require(seen, "unanswered", f"{message} has no answer; {len(answers)} were written"):
                continue
            sim.count("messages answered")
            for index, answer in enumerate(seen):
                self._fits(message, answer)
                if answer.missing:
                    sim.excuse(excuses.for_cutting_short(sim, answer), "cut short", message)
                if index:
                    reasons = [excuses.for_repeating(sim, message, first, answer) for first in seen[:index]]
                    sim.excuse(reasons[-1] if all(reasons) else None, "answered twice", message)

    def _nothing_ran_unpaid(self):
        sim, person = self.sim, self.sim.non_payer
        has_run = any(call.token == UNPAID for call in sim.model.calls) or f"echo {UNPAID}" in person.texts()
        sim.require(not has_run, "sold unpaid", f"an order of {person.name}'s was run")

    def _fits(self, message, answer):
        sim = self.sim
        if not is_what_was_asked(sim, message, answer):
            excuse = excuses.for_another_answer(sim, message, answer)
            sim.excuse(excuse, "wrong answer", f"{message} got {answer.text[:120]!r}")
        ways = {(part.reader, part.event.kind) for part in answer.parts}
        allowed = (kinds.GIFT_WRAP, kinds.LEGACY_DM) if message.is_zap else (message.kind,)
        is_right = any(ways == {(message.writer.pubkey, kind)} for kind in allowed)
        sim.require(is_right, "wrong answer", f"{message} was answered as {ways}")

    def _all_was_stored_first(self):
        """Answers are found through the outbox, so nothing may reach a reader by another way."""
        sim = self.sim
        readers = {person.pubkey for person in sim.people}
        for relay in sim.world.network.relays.values():
            for event in relay.events:
                if event.kind in _KINDS and readers.intersection(event.tag_values("p")):
                    sim.require(event.id in sim.lives.written, "sent unrecorded", f"{event.id[:8]} on {relay.url}")
