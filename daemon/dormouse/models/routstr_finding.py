"""Routstr nodes, from their announcements on relays. Anyone can announce one, so all of it is strangers' text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import anyio

from dormouse.base.endpoint import NoReplyError, clean_base_url, expecting_reply, json_or_none
from dormouse.base.errors import UsageError
from dormouse.base.network import ForbiddenAddressError, HttpClients, NetworkPolicy, is_onion
from dormouse.base.text import is_token, json_object, printable_line
from dormouse.config.nodes import root_of
from dormouse.models.routstr_prices import typical_tick_msat
from dormouse.nostr.events import Event

MAX_ANNOUNCEMENTS = 500
MAX_NODES = 100
MAX_NODES_OF_A_KEY = 5
MAX_ADDRESSES = 10  # of a node, and of its mints
MAX_MODELS = 2000  # OpenRouter, which many nodes resell, has a few hundred
MAX_LIST_BYTES = 4 * 2**20
MAX_WORD_CHARS = 200  # an address, or a model's id
MAX_NAME_CHARS = 60
MAX_ABOUT_CHARS = 300
MAX_CONTENT_CHARS = 10_000
NODES_AT_ONCE = 34  # three rounds
NODE_SECONDS = 8


@dataclass(frozen=True, slots=True)
class ListedModel:
    id: str
    tick_msat: int


@dataclass(frozen=True, slots=True)
class ListedNode:
    url: str
    pubkey: str
    name: str
    about: str
    mints: tuple[str, ...]
    announced_at: int
    state: Literal["answers", "no answer", "not tried"] = "not tried"
    problem: str | None = None
    """Ends a sentence that begins with the node."""
    models: tuple[ListedModel, ...] = ()


def announced(events: Iterable[Event]) -> list[ListedNode]:
    """Newest first, and each address once."""
    latest: dict[tuple[str, ...], Event] = {}
    for event in sorted(events, key=lambda each: (-each.created_at, each.id)):
        latest.setdefault((event.pubkey, *event.tag_values("d")[:1]), event)
    nodes: dict[str, ListedNode] = {}
    of_key: Counter[str] = Counter()
    for event in latest.values():
        node = _read_announcement(event)
        if node and node.url not in nodes and of_key[node.pubkey] < MAX_NODES_OF_A_KEY:
            nodes[node.url] = node
            of_key[node.pubkey] += 1
    return list(nodes.values())[:MAX_NODES]


async def ask_each(nodes: Sequence[ListedNode], http: HttpClients, policy: NetworkPolicy) -> list[ListedNode]:
    """For their models, side by side. No failure of a node's is raised."""
    asked, slots = list(nodes), anyio.Semaphore(NODES_AT_ONCE)

    async def ask(index: int) -> None:
        async with slots:
            asked[index] = await _ask(nodes[index], http, policy)

    async with anyio.create_task_group() as tasks:
        for index in range(len(nodes)):
            tasks.start_soon(ask, index)
    return asked


def matching(nodes: Iterable[ListedNode], words: Sequence[str]) -> list[ListedNode]:
    """Each node with only the models that have every word in their id, or in the node's name or address."""
    wanted = " ".join(words).casefold().split()

    def fits(node: ListedNode, model_id: str = "") -> bool:
        text = f"{model_id} {node.name} {node.url}".casefold()
        return all(word in text for word in wanted)

    narrowed = [replace(node, models=tuple(each for each in node.models if fits(node, each.id))) for node in nodes]
    return [node for node in narrowed if node.models or fits(node)]


def offers(nodes: Iterable[ListedNode], *, by_name: bool = False) -> list[tuple[ListedNode, ListedModel]]:
    """Every model of every node, the cheapest first."""
    pairs = [(node, model) for node in nodes for model in node.models]
    return sorted(pairs, key=lambda pair: (pair[1].id.lower() if by_name else "", pair[1].tick_msat, pair[0].url))


def _read_announcement(event: Event) -> ListedNode | None:
    urls = sorted(_addresses(event, "u"), key=lambda url: (is_onion(url), not url.startswith("https:")))
    if not urls:
        return None
    fields = json_object(event.content[:MAX_CONTENT_CHARS]) or {}

    def text(name: str, max_chars: int) -> str:
        return printable_line(fields[name], max_chars) if isinstance(fields.get(name), str) else ""

    name, about = text("name", MAX_NAME_CHARS), text("about", MAX_ABOUT_CHARS)
    return ListedNode(f"{root_of(urls[0])}/v1", event.pubkey, name, about, _addresses(event, "mint"), event.created_at)


def _addresses(event: Event, tag: str) -> tuple[str, ...]:
    urls = []
    for text in event.tag_values(tag)[:MAX_ADDRESSES]:
        with suppress(UsageError):
            if _is_word(text.strip()):
                urls.append(clean_base_url(text, "node", "https://node.example.com"))
    return tuple(dict.fromkeys(urls))


def _is_word(text: object) -> bool:
    """In ASCII, so that none can pass for another by its looks."""
    return isinstance(text, str) and len(text) <= MAX_WORD_CHARS and is_token(text)


async def _ask(node: ListedNode, http: HttpClients, policy: NetworkPolicy) -> ListedNode:
    url, is_guarded = f"{node.url}/models", not policy.allow_private
    if is_onion(url) and not policy.proxy_for(url):
        return replace(node, problem="has an onion address, which needs Tor as network.proxy")
    try:
        with expecting_reply(NODE_SECONDS):
            page = await http.get(url, policy, guarded=is_guarded, headers={}, max_bytes=MAX_LIST_BYTES)
    except ForbiddenAddressError:
        return replace(node, problem="has a private address, which needs network.allow_private")
    except NoReplyError as error:
        return replace(node, state="no answer", problem=str(error))
    match page.status, page.body and json_or_none(page.body):
        case 200, {"data": list(listed)}:
            models = _read_models(listed)
            return replace(node, state="answers", models=models, problem=None if models else "prices no model in sats")
        case 200, _ if page.body is None:
            problem = f"sent more than {MAX_LIST_BYTES // 2**20} MiB"
        case status, _:
            problem = f"did not answer as Routstr does (status {status})"
    return replace(node, state="no answer", problem=problem)


def _read_models(listed: Sequence[object]) -> tuple[ListedModel, ...]:
    models = {}
    for model in listed[:MAX_MODELS]:
        match model:
            case {"enabled": False}:
                pass
            case {"architecture": {"output_modalities": list(outputs)}} if "text" not in outputs:
                pass
            case dict({"id": str(name)}) if _is_word(name) and (msat := typical_tick_msat(model)) is not None:
                models[name] = ListedModel(name, msat)
    return tuple(sorted(models.values(), key=lambda each: (each.tick_msat, each.id)))
