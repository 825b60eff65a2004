"""Reads LoCoMo, a public set of long conversations with questions, from snap-research/locomo's data/locomo10.zip."""

import json
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

ADVERSARIAL = 5  # a category of question that rests on a false premise


@dataclass(frozen=True)
class Text:
    text: str
    turns: frozenset[str]  # the ids of those that it is, rests on, or is answered by


@dataclass(frozen=True)
class Conversation:
    turns: list[Text]
    facts: list[Text]  # the set's observations: short statements about a speaker
    questions: list[Text]


def read(path: Path) -> list[Conversation]:
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".json"))
        return [_conversation(json.loads(archive.read(name))) for name in names]


def _conversation(data: dict) -> Conversation:
    def parts(pattern: str) -> list:
        return [value for key, value in data.items() if re.fullmatch(pattern, key)]

    turns = [turn for session in parts(r"session_\d+") for turn in session]
    facts = [fact for session in parts(r"session_\d+_observation") for some in session.values() for fact in some]
    questions = [_text(each["question"], each["evidence"]) for each in data["qa"] if each["category"] != ADVERSARIAL]
    return Conversation(
        [_text(f"{turn['speaker']}: {turn['text']}", turn["dia_id"]) for turn in turns],
        [_text(*fact) for fact in facts],
        [question for question in questions if question.turns],
    )


def _text(text: str, turns: object) -> Text:
    return Text(text, frozenset(re.findall(r"D\d+:\d+", str(turns))))
