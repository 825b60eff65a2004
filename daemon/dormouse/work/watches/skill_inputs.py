"""How items become a skill's inputs. Pure."""

from collections.abc import Sequence

from dormouse.base.errors import UsageError
from dormouse.nostr.keys import npub_of
from dormouse.skills.arguments import complete_inputs
from dormouse.skills.checks import message_input
from dormouse.skills.graph import Skill, port_name
from dormouse.work.watches.showing import line_of, note_id_of
from dormouse.work.watches.watch import Item, Kind

WHOLE_BATCH = "items"

_OF_NOTES = ("text", "note", "author")
_NAMES = {Kind.HASHTAG: _OF_NOTES, Kind.AUTHOR: _OF_NOTES, Kind.FEED: ("text", "title", "summary", "link")}


def takes_batches(skill: Skill) -> bool:
    """If not, it runs once for each item."""
    return WHOLE_BATCH in skill.inputs


def check(skill: Skill, kind: Kind) -> None:
    """Raises UsageError if it needs an input that no item has. What a POST will hold is not known."""
    if kind is Kind.HOOK and not takes_batches(skill):
        return
    known = [WHOLE_BATCH] if takes_batches(skill) else [*_NAMES[kind], message_input(skill)]
    if lacking := [name for name in skill.required_inputs if name not in known]:
        raise UsageError(
            f"/{skill.name} needs {', '.join(lacking)}, which a watch cannot give. Give it a default, or use a skill "
            f"with one input, or with inputs named {', '.join(_NAMES.get(kind, ('text',)))}, or with {WHOLE_BATCH}."
        )


def inputs_for(skill: Skill, batch: Sequence[Item]) -> dict[str, str]:
    """Raises UsageError if one that it needs is missing."""
    if takes_batches(skill):
        return complete_inputs(skill, {WHOLE_BATCH: "\n".join(map(line_of, batch))})
    [item] = batch
    values = {"text": "\n".join(filter(None, [item.title, item.text, item.link]))}
    if item.author:
        values |= {"note": note_id_of(item), "author": npub_of(item.author)}
    elif item.title:
        values |= {"title": item.title, "summary": item.text or item.title, "link": item.link}
    values |= {port_name(name): value for name, value in item.fields.items()}
    if whole := message_input(skill):
        values.setdefault(whole, values["text"])
    return complete_inputs(skill, {name: value for name, value in values.items() if name in skill.inputs})
