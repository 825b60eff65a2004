"""The types of block. A class added here is in the palette, with its ports and its form."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import ClassVar, Literal

from dormouse.base.errors import UsageError
from dormouse.config.sellers import MAX_PURCHASE_SATS, read_service
from dormouse.skills.block_type import BlockType, Job, Port, Power, Values, port, setting
from dormouse.skills.graph import INPUT, OUTPUT, PORT_NAME, Library, plain_name, port_name
from dormouse.skills.limits import MAX_VALUE_CHARS
from dormouse.skills.values import BlockError, PortType, calculate, is_number, read_number, show_number

TEXT, NUMBER, ANY = PortType.TEXT, PortType.NUMBER, PortType.ANY

_SATS = re.compile(r"(\d{1,9}|\d{1,3}(?:,\d{3}){1,2})(?: *sats?)?", re.ASCII | re.IGNORECASE)
_PLACEHOLDER = re.compile(rf"\{{\{{ *({PORT_NAME.pattern}) *\}}\}}|\{{ *({PORT_NAME.pattern}) *\}}")


class Input(BlockType):
    """A value that whoever runs the skill gives."""

    name, title, group = INPUT, "Input", "In and out"
    gives: ClassVar = {"value": ANY}

    default: str = setting("Default", help="Used when no value is given. Without one, the input is required.")
    about: str = setting("Description", help="What to give, for people and for the model.")

    async def run(self, job: Job) -> Values:
        return {"value": job.values["value"]}


class Output(BlockType):
    """A result of the skill."""

    name, title, group = OUTPUT, "Output", "In and out"

    value: str = port("Value")

    async def run(self, job: Job) -> Values:
        return {"value": self.value}


class AiText(BlockType):
    """Asks the agent's model. A skill with one costs a tick."""

    name, title, group = "ai_text", "AI Text Generator", "Think"
    gives: ClassVar = {"text": ANY}
    power = Power.GENERATE

    prompt: str = port("Prompt")
    instructions: str = setting("Instructions", kind="lines", help="How to answer, such as: Translate into French.")

    async def run(self, job: Job) -> Values:
        return {"text": await job.use(Power.GENERATE, self.prompt, self.instructions)}


class Calculator(BlockType):
    """Adds, subtracts, multiplies, divides or raises to a power, in decimal arithmetic."""

    name, title, group = "calculator", "Calculator", "Think"
    gives: ClassVar = {"result": NUMBER}

    a: Decimal = port("A")
    b: Decimal = port("B")
    operation: Literal["add", "subtract", "multiply", "divide", "power"] = setting("Operation", "add")

    async def run(self, job: Job) -> Values:
        return {"result": show_number(calculate(self.operation, self.a, self.b))}


class Template(BlockType):
    """Fills values into a text. Each {name} in it becomes a port."""

    name, title, group = "template", "Text Template", "Think"
    gives: ClassVar = {"text": TEXT}

    template: str = setting("Template", kind="lines", required=True, help="Such as: Hello, {name}!")

    @classmethod
    def ports(cls, config: Values, library: Library) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
        names = dict.fromkeys(map(_placeholder, _PLACEHOLDER.finditer(config.get("template", ""))))
        return tuple(Port(name, ANY, name) for name in names), super().ports(config, library)[1]

    async def run(self, job: Job) -> Values:
        if (
            sum(len(job.values[_placeholder(found)]) for found in _PLACEHOLDER.finditer(self.template))
            > MAX_VALUE_CHARS
        ):
            raise BlockError(f"the text would be longer than {MAX_VALUE_CHARS:,} characters.")
        return {"text": _PLACEHOLDER.sub(lambda found: job.values[_placeholder(found)], self.template)}


def _placeholder(found: re.Match[str]) -> str:
    return port_name(found[1] or found[2])


class Condition(BlockType):
    """Compares a value, and passes it on through yes or no. Blocks on the other side are skipped."""

    name, title, group = "condition", "Condition", "Flow"
    gives: ClassVar = {"yes": ANY, "no": ANY}

    value: str = port("Value")
    other: str = port("Compare with")
    test: Literal["equals", "contains", "greater than", "at least", "less than", "at most"] = setting("Test", "equals")

    async def run(self, job: Job) -> Values:
        return {"yes" if self._holds() else "no": self.value}

    def _holds(self) -> bool:
        value, other = self.value.strip().casefold(), self.other.strip().casefold()
        if self.test == "contains":
            return other in value
        if self.test == "equals" and not (is_number(value) and is_number(other)):
            return value == other
        a, b = read_number(value, "value"), read_number(other, "other")
        holds = {"equals": a == b, "greater than": a > b, "at least": a >= b, "less than": a < b, "at most": a <= b}
        return holds[self.test]


class Either(BlockType):
    """Joins the two sides of a condition: passes on whichever value came, or the first if both did."""

    name, title, group = "either", "Either", "Flow"
    gives: ClassVar = {"value": ANY}

    first: str = port("First", required=False)
    second: str = port("Second", required=False)

    async def run(self, job: Job) -> Values:
        return {"value": self.first if "first" in job.values else self.second}


class RunSkill(BlockType):
    """Runs another of the agent's skills. Its inputs and outputs become ports."""

    name, title, group = "run_skill", "Run a Skill", "Flow"

    skill: str = setting("Skill", kind="skill", required=True)

    @classmethod
    def ports(cls, config: Values, library: Library) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
        if (inner := library.get(plain_name(config.get("skill", "")))) is None:
            return (), ()
        required = set(inner.required_inputs)
        return (
            tuple(Port(name, ANY, name, name in required) for name in inner.inputs),
            tuple(Port(name, ANY, name) for name in inner.outputs),
        )

    async def run(self, job: Job) -> Values:
        return await job.run_skill(plain_name(self.skill), job.values)


class ReadPage(BlockType):
    """Reads a web page or a feed as text."""

    name, title, group = "read_page", "Read a Page or Feed", "Act"
    gives: ClassVar = {"text": TEXT}
    power = Power.READ

    url: str = port("Address")

    async def run(self, job: Job) -> Values:
        return {"text": await job.use(Power.READ, self.url.strip())}


class Recall(BlockType):
    """Finds the notes that match some words, among those kept for whoever runs the skill."""

    name, title, group = "recall", "Recall", "Act"
    gives: ClassVar = {"text": ANY}
    power = Power.RECALL

    words: str = port("Words")

    async def run(self, job: Job) -> Values:
        return {"text": await job.use(Power.RECALL, self.words)}


class SearchDocuments(BlockType):
    """Finds the passages that match some words. Strangers and schedules get only those of public documents."""

    name, title, group = "search_documents", "Search Documents", "Act"
    gives: ClassVar = {"text": TEXT}
    power = Power.SEARCH

    words: str = port("Words")

    async def run(self, job: Job) -> Values:
        return {"text": await job.use(Power.SEARCH, self.words)}


class Remember(BlockType):
    """Keeps a note for whoever runs the skill."""

    name, title, group = "remember", "Remember", "Act"
    gives: ClassVar = {"status": TEXT}
    power = Power.REMEMBER

    text: str = port("Text")

    async def run(self, job: Job) -> Values:
        return {"status": await job.use(Power.REMEMBER, self.text)}


class Post(BlockType):
    """Publishes a note on Nostr. Only for the owner and schedules."""

    name, title, group = "post", "Post", "Act"
    gives: ClassVar = {"status": TEXT}
    power = Power.POST

    text: str = port("Text")

    async def run(self, job: Job) -> Values:
        return {"status": await job.use(Power.POST, self.text)}


class Buy(BlockType):
    """Buys a service from another agent or a paid web address. Each of its inputs becomes a port."""

    name, title, group = "buy", "Buy a Service", "Act"
    gives: ClassVar = {"result": ANY}
    power = Power.BUY

    # Settings and not ports, so that no caller can choose them.
    target: str = setting("Service", required=True, help="A URL that speaks L402, or NPUB/TOOL.")
    max_sats: str = setting("Most to pay", required=True, help="In sats, for one run.")
    inputs: str = setting("Input names", help="As the seller spells them. Such as: text, language")

    @classmethod
    def ports(cls, config: Values, library: Library) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
        names = _input_names(config.get("inputs", ""))
        return tuple(Port(name, ANY, written) for name, written in names.items()), super().ports(config, library)[1]

    @classmethod
    def faults(cls, config: Values) -> Iterator[tuple[str, str]]:
        try:
            if config.get("target", "").strip():
                read_service(config["target"])
        except UsageError as error:
            yield "target", f"has a wrong target. {error}"
        if config.get("max_sats", "").strip() and cls.most_sats(config) is None:
            yield "max_sats", f"needs a whole number from 0 to {MAX_PURCHASE_SATS:,} as its max_sats."
        if not all(map(PORT_NAME.fullmatch, _input_names(config.get("inputs", "")))):
            yield "inputs", "needs names as its inputs: a letter, then letters, digits, - or _."

    @staticmethod
    def most_sats(config: Values) -> int | None:
        found = _SATS.fullmatch(config.get("max_sats", "").strip())
        return sats if found and (sats := int(found[1].replace(",", ""))) <= MAX_PURCHASE_SATS else None

    async def run(self, job: Job) -> Values:
        inputs = {written: job.values[name] for name, written in _input_names(self.inputs).items()}
        order = {"target": self.target, "inputs": inputs, "max_sats": self.most_sats({"max_sats": self.max_sats})}
        return {"result": await job.use(Power.BUY, json.dumps(order))}


def _input_names(text: str) -> dict[str, str]:
    """As they are written, by their ports' names. A port cannot share a setting's."""
    names = {port_name(written): written for written in re.findall(r"[^\s,;]+", text)}
    taken = {setting.name for setting in Buy.settings}
    return {f"{name}_value" if name in taken else name: written for name, written in names.items()}
