"""What the agent announces now: the same on every relay, and building on the latest that any of them holds."""

from collections.abc import Sequence

from dormouse.config.identity import Identity
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.relay_lists import newest
from dormouse.relays.client import RelayClient
from dormouse.relays.relay_types import DmService
from dormouse.state import announcements
from dormouse.state.announcements import Draft
from dormouse.wallets.base import EcashWallet

_BUILT_ON = frozenset(announcements.KINDS) - {kinds.AGENT_SCHEDULE}


class Announcer:
    def __init__(
        self,
        identity: Identity,
        relays: RelayClient,
        served_address: str | None,
        *,
        keeps_address: bool,
        ecash: EcashWallet | None = None,
    ) -> None:
        self._ecash = ecash
        self._identity = identity
        self._relays = relays
        self._served_address = served_address
        self._keeps_address = keeps_address
        self._published: dict[int, Event] = {}
        self._services: dict[str, DmService] = dict.fromkeys(self._identity.settings.nostr.relays, "unknown")
        self._inbox: list[str] | None = None
        self._tools: Sequence[Draft] = ()
        self._has_new_tools = False

    def offer(self, drafts: Sequence[Draft]) -> bool:
        """Takes the announcements of what it sells, and returns whether they are new."""
        self._has_new_tools |= drafts != self._tools
        self._tools = drafts
        return self._has_new_tools

    def note_published(self, event: Event) -> None:
        """Takes an event of the agent's that a relay holds."""
        if event.kind in _BUILT_ON and newest([event, self._published.get(event.kind, event)]) is event:
            self._published[event.kind] = event

    def has_news(self) -> bool:
        """Whether the tools on sale or the DM relays are no longer those of the last drafts."""
        if self._has_new_tools:
            self._has_new_tools = False
            return True
        now = ((url, self._relays.dm_service(url)) for url in self._services)
        # Each is unknown again once the agent stops listening, which it does before its last save.
        changes = {url: service for url, service in now if service not in ("unknown", self._services[url])}
        if not changes:
            return False
        self._services |= changes
        return self._inbox is not None and self._inbox != self._inbox_relays()

    def drafts(self, *, active: bool) -> list[Draft]:
        profile, ours = self._published.get(kinds.PROFILE), self._published.get(kinds.AGENT_PROFILE)
        kept_address = announcements.served_address(profile, ours) if self._keeps_address else None
        self._inbox = self._inbox_relays()
        drafts = announcements.announcements(
            self._identity.name,
            self._identity.settings,
            active=active,
            published_profile=profile.content if profile else "",
            published_by_us=ours.content if ours else "",
            own_address=self._served_address or kept_address,
            inbox_relays=self._inbox,
        )
        is_selling = "nostr" in self._identity.settings.market.sell
        drafts += self._tools if is_selling else announcements.withdrawn_tools(self._published)
        if ecash := self._ecash:
            relays = self._identity.settings.nostr.relays
            return [*drafts, announcements.nutzap_terms(relays, ecash.mint_url, ecash.lock_pubkey)]
        return drafts + announcements.withdrawn_terms(self._published.get(kinds.NUTZAP_TERMS))

    def _inbox_relays(self) -> list[str]:
        """A relay that was left out stays out until it serves DMs, or each start would list it for a moment."""
        relays, inbox = self._published.get(kinds.RELAY_LIST), self._published.get(kinds.DM_RELAYS)
        left_out = set(relays.tag_values("r")).difference(inbox.tag_values("relay")) if relays and inbox else ()
        return announcements.inbox_relays(self._services, left_out)
