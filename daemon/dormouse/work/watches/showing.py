"""Items as a model or a skill is shown them: one to a line, so that no item's text can pass for another item. Pure."""

from datetime import UTC, datetime

from dormouse.base.text import one_line, printable
from dormouse.nostr.keys import npub_of, to_bech32
from dormouse.work.watches.watch import Item


def note_id_of(item: Item) -> str:
    return to_bech32("note", bytes.fromhex(item.id))


def line_of(item: Item, max_chars: int | None = None) -> str:
    date = f"{datetime.fromtimestamp(item.at, UTC):%Y-%m-%d %H:%M} UTC"
    text = one_line(printable(item.text), max_chars or len(item.text))
    if item.author:
        remark = " (a reply in a thread)" * item.is_reply
        remark += " (it mentions you and is answered separately)" * item.is_mention
        return f"- {note_id_of(item)} by {npub_of(item.author)}, {date}{remark}: {text}"
    return f"- {date}: " + " | ".join(filter(None, [printable(item.title), printable(item.link), text]))
