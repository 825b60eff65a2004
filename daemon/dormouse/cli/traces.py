"""`dormouse trace`. It needs no network."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from typer import Argument, Option

from dormouse.base.text import one_line, quoted
from dormouse.cli import options as o
from dormouse.cli.output import exact_sats, print_json, say, when

_Fields = dict[str, Any]


def trace(
    agent: o.AgentArgument,
    wanted: Annotated[
        str,
        Argument(metavar="ID", help="An ID from `history` or its start, a job's or a message's id, or `last`."),
    ] = "last",
    full: Annotated[
        bool, Option("--full", help="Print every prompt whole, with its tools' descriptions and parameters.")
    ] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show one job's prompts, answers, tool calls, cost and events.

    It needs the setting log.traces. It shows people's messages, so take care where you paste it.
    """
    from dormouse.host.status import settings_of
    from dormouse.store import agents
    from dormouse.work.tracing import reading

    registry = o.open_registry(home)
    with registry.reading(agent) as tx:
        settings, _ = settings_of(registry.home, agents.load(tx))
        found = reading.find(tx, wanted, settings, registry.now())
    if as_json:
        print_json(found | {"cost_sats": exact_sats(found["cost_msat"])})
    else:
        say("\n".join(_lines(found, "play sats" if settings.play_money else "sats", full=full)))


def _lines(found: _Fields, unit: str, *, full: bool) -> Iterator[str]:
    outcome = f"{found['outcome']} ({found['detail']})" if found["detail"] else found["outcome"]
    is_open = found["state"] not in ("done", "parked")
    paid = f", and {_sats(found['paid_msat'], unit)} in payments" if found["paid_msat"] else ""
    yield f"Job      {found['trigger']} {found['job_id']}"
    yield f"From     {found['sender'] or 'the agent itself'}"
    yield f"Outcome  {'not done yet' if is_open else ''}{'; last ' if is_open and outcome else ''}{outcome or ''}"
    yield f"Began    {when(found['began_at'])}, and took {found['seconds']:,.2f} s"
    yield f"Cost     {_sats(found['cost_msat'], unit)}{paid}"
    yield f"Expires  {when(found['expires_at'])}"
    earlier: _Fields = {}
    for entry in found["entries"]:
        heading, body = (
            _prompt(entry, {} if full else earlier, full) if entry["type"] == "prompt" else _told(entry, unit)
        )
        earlier = entry if entry["type"] == "prompt" else earlier
        yield f"\n+{entry['at'] - found['entries'][0]['at']:.2f} s  {heading}"
        yield from (f"  {line}" for line in body)
    if found["entries_left_out"]:
        yield f"\nThe trace was full, so {found['entries_left_out']:,} entries are left out."


def _prompt(entry: _Fields, earlier: _Fields, full: bool) -> tuple[str, list[str]]:
    messages, known = entry["messages"], earlier.get("messages", [])
    same = len(known) if messages[: len(known)] == known else 0
    body = [f"(the {same} messages of the last prompt, and then:)"] if same else []
    for message in messages[same:]:
        body += _text(message["role"], message["content"]) + _calls(message["tool_calls"])
        body += [f"picture: {each['media_type']}, {each['bytes']:,} bytes" for each in message["pictures"]]
    if full:
        for tool in entry["tools"]:
            body += _text(f"tool {_name(tool)}", f"{tool['description']}\n{json.dumps(tool['parameters'])}")
    else:
        body.append(f"tools: {', '.join(map(_name, entry['tools'])) or 'none'}")
    return f"Prompt to {entry['model']}", body


def _told(entry: _Fields, unit: str) -> tuple[str, list[str]]:
    match entry["type"]:
        case "request":
            asked = [(name, str(value)) for name, value in entry.items() if name not in ("at", "type")]
            return "Request", [line for name, value in asked for line in _text(name, value)]
        case "attempt":
            return f"Attempt {entry['trace_id']}", []
        case "answer":
            facts = [f"{entry['seconds']:.2f} s"]
            facts += [f"{entry['prompt_tokens']:,} + {entry['completion_tokens']:,} tokens"] * bool(
                entry["prompt_tokens"]
            )
            facts += [] if entry["cost_msat"] is None else [_sats(entry["cost_msat"], unit)]
            facts += ["cut off"] * entry["cut_off"]
            return f"Model's answer ({', '.join(facts)})", _text("text", entry["text"]) + _calls(entry["tool_calls"])
        case "tool":
            why = f": {entry['reason']}" if entry["reason"] else ""
            label = "result (untrusted)" if entry["untrusted"] else "result"
            heading = f"Tool {_name(entry)} ({entry['seconds']:.2f} s), {entry['outcome']}{why}"
            return heading, _text("arguments", entry["arguments"]) + _text(label, entry["result"])
        case "event":
            return f"Event {entry['id']}, kind {entry['kind']}" + (f", for {entry['to']}" if entry["to"] else ""), []
        case "end":
            return f"End: {entry['outcome'] or 'passed on'}", _text("answer", entry["text"])
    return f"{entry['type'].capitalize()}: {one_line(entry['reason'], 1000)}", []


def _text(label: str, text: str) -> list[str]:
    """Behind a bar, so that no line of it can pass for the trace's own."""
    return [f"{label}:", *(f"  | {line}".rstrip() for line in text.splitlines())] if text else []


def _calls(calls: Sequence[_Fields]) -> list[str]:
    return [line for call in calls for line in _text(f"calls {_name(call)}", call["arguments"] or "{}")]


def _name(named: _Fields) -> str:
    """The model may have made it up."""
    name: str = named["name"]
    return name if name.replace("-", "_").isidentifier() else quoted(name)


def _sats(amount_msat: int, unit: str) -> str:
    return f"{exact_sats(amount_msat):,} {unit}"
