"""A model server for the stories of the shipped agents. Its script knows only what the prompt tells it."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.command import in_background, wait_until
from tests.support.scripted_http import HANG, Answer, scripted_server


@dataclass(frozen=True)
class Step:
    """One request to the model."""

    body: dict

    @property
    def system(self):
        return self.body["messages"][0]["content"]

    @property
    def question(self):
        return _text_of([each for each in self.body["messages"] if each["role"] == "user"][-1])

    @property
    def results(self):
        return [each["content"] for each in self.body["messages"] if each["role"] == "tool"]

    @property
    def text(self):
        return "\n".join(map(_text_of, self.body["messages"]))

    @property
    def tools(self):
        return {tool["function"]["name"] for tool in self.body.get("tools", ())}

    @property
    def pictures(self):
        parts = [
            part for each in self.body["messages"] if isinstance(each["content"], list) for part in each["content"]
        ]
        return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def _text_of(message):
    content = message["content"] or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def call(name, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


class ScriptedMind:
    """`script(step)` gives a text or a list of calls."""

    def __init__(self):
        self.script = None
        self._stalls_at = None
        self.steps = []
        self.options = []  # for `spawn`

    def answer(self, request):
        if request.method == "GET":
            return Answer({"data": [{"id": "scripted"}]})
        self.steps.append(step := Step(request.body))
        if self._stalls_at and self._stalls_at(step):
            self._stalls_at = None
            return HANG
        if isinstance(said := self.script(step), str):
            return Answer({"choices": [{"message": {"content": said}}]})
        calls = [{"id": f"call-{len(self.steps)}-{n}", "function": each} for n, each in enumerate(said)]
        return Answer({"choices": [{"message": {"tool_calls": calls}}]})

    @contextmanager
    def killing(self, dormouse, at):
        """After the block, `kill -9` meets the daemon as it waits for the first step of which `at` is true."""
        self._stalls_at = at
        yield
        wait_until(lambda: self._stalls_at is None, dormouse.daemons[-1].tail)
        dormouse.daemons[-1].kill()


@contextmanager
def scripted_mind():
    mind = ScriptedMind()
    with in_background(scripted_server(mind.answer)) as server:
        mind.options = ["--model-url", f"{server.url}/v1", "--model", "scripted"]
        yield mind


def ask(person, agent, text, **options):
    question = person.send_dm(agent, text, **options)
    return person.wait_for_dms(where=lambda message: ["e", question.id] in message.tags)[0].text
