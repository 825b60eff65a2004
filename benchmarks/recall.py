"""Measures what a search finds in LoCoMo by words, by meaning and by both, and how long one takes among many passages.

Every search goes through an agent's own Searcher and database.
"""

import itertools
import os
import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, nullcontext
from pathlib import Path
from unittest import mock

import anyio
import numpy as np

from benchmarks import locomo
from benchmarks.locomo import Conversation, Text
from benchmarks.rig import parser_for, positive, print_table, resident_mib
from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.config.secrets import Secrets
from dormouse.host.registry import Registry
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore, open_database
from dormouse.work import documents
from dormouse.work.mind import notes
from dormouse.work.mind.notes import Note
from dormouse.work.mind.scopes import Scope
from dormouse.work.search import by_meaning, vector_rows, vectors
from dormouse.work.search.indexer import Indexer
from dormouse.work.search.model import Encoder, SearchModel
from dormouse.work.search.searcher import Searcher
from tests.support.real.tools import TOOLS

MODEL = TOOLS / "minilm"
CACHE = TOOLS / "recall-vectors.db"
TUNED_ON = 4  # the first conversations; the figures are from the others
PASSAGE_CHARS = 1000
PASSAGES_A_DOCUMENT = 1000
SEARCHES = 100
COMPARED = 20  # of those, with a search that takes no short cut


class Cached:
    """Spares a second run the minute that embedding takes."""

    def __init__(self, encoder: Encoder, db: sqlite3.Connection) -> None:
        self.identity, self._encoder, self._db = encoder.identity, encoder, db
        db.execute("CREATE TABLE IF NOT EXISTS vectors (model, text, vector, PRIMARY KEY (model, text))")
        self._known = dict(db.execute("SELECT text, vector FROM vectors WHERE model = ?", [self.identity]))

    def encode(self, text: str) -> bytes:
        if text not in self._known:
            self._known[text] = vector = self._encoder.encode(text)
            self._db.execute("INSERT INTO vectors VALUES (?, ?, ?)", [self.identity, text, vector])
        return self._known[text]


@asynccontextmanager
async def new_agent() -> AsyncIterator[AgentStore]:
    with tempfile.TemporaryDirectory() as folder:
        registry = Registry(folder)
        agent = registry.spawn("pip", {"nostr.relays": ["ws://127.0.0.1:1"], "wallet.kind": "play"}, Secrets())
        async with open_database(registry.home.database) as database:
            yield AgentStore(database, agent.id)


def searcher_of(store: AgentStore, model: SearchModel | None) -> Searcher:
    return Searcher(store, Indexer(store, model, NetworkPolicy()) if model else None)


async def recall_at_five(kept: Sequence[Text], questions: Sequence[Text], model: SearchModel) -> dict[str, list[float]]:
    """For each question, the share of the turns that answer it which the five best notes cover."""
    scope, turns_of = Scope("operator"), {}
    for each in kept:
        turns_of.setdefault(each.text, set()).update(each.turns)

    def keep(tx: Tx) -> None:
        for text in turns_of:
            notes.add(tx, scope, Note(text, 0, untrusted=False), keep=notes.NOTES_OF_ITS_OWN)

    async def share(searcher: Searcher, question: Text) -> float:
        found = set().union(*[turns_of[note.text] for note in await searcher.notes(question.text, scope)])
        return len(question.turns & found) / len(question.turns)

    async with new_agent() as store:
        await store.write(keep)
        words, both, shares = searcher_of(store, None), searcher_of(store, model), {}
        await both.indexer.catch_up()
        for way, searcher in (("Words", words), ("Meaning", both), ("Both", both)):
            with mock.patch("dormouse.work.search.by_words.find", lambda *_: {}) if way == "Meaning" else nullcontext():
                shares[way] = [await share(searcher, question) for question in questions]
    return shares


async def measure_recall(conversations: Sequence[Conversation], model: SearchModel) -> None:
    table: dict[str, dict[str, str]] = {}
    for kind in ("facts", "turns"):
        each = [await recall_at_five(getattr(one, kind), one.questions, model) for one in conversations]
        shares = {way: 100 * np.concatenate([one[way] for one in each]) for way in each[0]}
        gains = shares["Both"] - shares["Words"]
        cells = {way: f"{values.mean():.1f}%" for way, values in shares.items()}
        cells["Both less words"] = f"{gains.mean():+.1f} ± {1.96 * gains.std(ddof=1) / len(gains) ** 0.5:.1f}"
        cells["Questions better, worse"] = f"{(gains > 0).sum()}, {(gains < 0).sum()}"
        for column, cell in cells.items():
            table.setdefault(column, {})[f"The notes are {kind}"] = cell
    print_table(f"Recall at five, {len(gains):,} questions", table)


async def fill(store: AgentStore, turns: Sequence[str], encoder: Encoder, count: int) -> None:
    """A passage is turns drawn at random, and its vector is the sum of theirs."""
    chance = random.Random(1)
    of_turns = np.array([np.frombuffer(encoder.encode(turn), np.int8) for turn in turns], np.float32)
    of_turns /= np.linalg.norm(of_turns, axis=1, keepdims=True).clip(1)

    def draw() -> list[int]:
        drawn = chance.choices(range(len(turns)), k=12)
        ends = itertools.accumulate(len(turns[index]) + 1 for index in drawn)
        return drawn[: max(1, sum(end <= PASSAGE_CHARS for end in ends))]

    def add(tx: Tx, number: int, size: int) -> None:
        drawn = [draw() for _ in range(size)]
        name, is_public = f"{number}.md", number % 2 == 0
        document = documents.Document(name, name, "", "", is_public, untrusted=True, passage_count=size, added_at=0)
        documents.put(tx, document, [("", " ".join(turns[index] for index in some)) for some in drawn])
        sums = [vectors.packed(of_turns[some].sum(axis=0)) for some in drawn]
        vector_rows.keep(tx, encoder.identity, vector_rows.lacking(tx, size), sums)

    await store.write(vector_rows.begin, encoder.identity)
    for number, start in enumerate(range(0, count, PASSAGES_A_DOCUMENT)):
        await store.write(add, number, min(PASSAGES_A_DOCUMENT, count - start))


async def timed(searcher: Searcher, texts: Sequence[str], **options: bool) -> dict[str, str]:
    wall, cpu = [], []
    for text in texts:
        began, used = time.perf_counter(), time.process_time()
        await searcher.passages(text, **options)
        wall.append(1000 * (time.perf_counter() - began))
        cpu.append(1000 * (time.process_time() - used))
    figures = {"Median": statistics.median(wall), "p95": np.percentile(wall, 95), "Slowest": max(wall)}
    figures |= {"CPU, median": statistics.median(cpu), "CPU, slowest": max(cpu)}
    return {name: f"{value:.1f} ms" for name, value in figures.items()}


async def agreement(searcher: Searcher, texts: Sequence[str], count: int) -> float:
    """The share of its five best that are also those of a search which scores every passage."""
    quick = [await searcher.passages(text, private=True) for text in texts]
    with (
        mock.patch.object(by_meaning, "SHORTLIST", count),
        mock.patch("dormouse.work.search.shelves.MOST_PASSAGES_SCORED", None),
    ):
        whole = [await searcher.passages(text, private=True) for text in texts]
    return sum(len({*one} & {*other}) for one, other in zip(quick, whole, strict=True)) / sum(map(len, whole))


async def measure_speed(
    conversations: Sequence[Conversation], model: SearchModel, cached: Encoder, count: int
) -> dict[str, str]:
    turns = [turn.text for one in conversations for turn in one.turns]
    questions = random.Random(2).choices([each.text for one in conversations for each in one.questions], k=SEARCHES)
    messages = random.Random(3).choices(turns, k=SEARCHES)
    common = ["great", "thanks", "really great time", "wow that's so awesome, thanks", "love family life"] * 4
    async with new_agent() as store:
        await fill(store, turns, cached, count)
        words, both = searcher_of(store, None), searcher_of(store, model)
        first = await timed(both, questions[:1], private=True)
        rows = {
            "Questions, by words": await timed(words, questions, private=True),
            "Questions, by both": await timed(both, questions, private=True),
            "The same, public passages only": await timed(both, questions, private=False),
            "Chat messages, as for the owner's prompt": await timed(both, messages, private=True, wary=True),
            "Only very common words": await timed(both, common, private=True),
        }
        columns = {column: {row: cells[column] for row, cells in rows.items()} for column in first}
        print_table(f"A search of {count:,} passages", columns)
        return {
            "The first search, which reads the sketches": first["Median"],
            "Memory of the sketches": f"{both._nearest._sketches.size_bytes / 2**20:.1f} MiB",
            "The database": f"{sum(each.stat().st_size for each in store.folder.glob('*.db')) / 2**20:.0f} MiB",
            "Results shared with an exhaustive search": f"{await agreement(both, questions[:COMPARED], count):.0%}",
        }


async def measure(path: Path, passages: int, *, tuning: bool) -> None:
    conversations = locomo.read(path)
    async with HttpClients() as http:
        model, before = SearchModel(str(MODEL), TOOLS, http), resident_mib(os.getpid())
        encoder = await model.open(NetworkPolicy())
        text, used = " ".join(turn.text for turn in conversations[0].turns)[:PASSAGE_CHARS], time.process_time()
        await model.embed_rows(encoder, [text] * 20)
        costs = {
            "CPU to embed a passage": f"{(time.process_time() - used) * 1000 / 20:.0f} ms",
            "Memory of the model, without numpy": f"{resident_mib(os.getpid()) - before:.0f} MiB",
        }
        with closing(sqlite3.connect(CACHE, check_same_thread=False)) as db, db:
            model.encoder = cached = Cached(encoder, db)
            await measure_recall(conversations[:TUNED_ON] if tuning else conversations[TUNED_ON:], model)
            model.encoder = encoder  # a timed search embeds its question
            costs |= await measure_speed(conversations, model, cached, passages)
    print_table("Cost", {"Measured": costs})


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("locomo", type=Path, help="data/locomo10.zip of github.com/snap-research/locomo")
    parser.add_argument("--passages", type=positive, default=100_000, help="how many to search")
    parser.add_argument("--tuning", action="store_true", help=f"report on the first {TUNED_ON} conversations")
    options = parser.parse_args()
    if not options.locomo.is_file():
        parser.error(f"{options.locomo} is not a file")
    anyio.run(lambda: measure(options.locomo, options.passages, tuning=options.tuning))


if __name__ == "__main__":
    main()
