"""Every setting of an agent, with its default. config/agent.example.toml explains each."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dormouse.base.clock import DAY
from dormouse.base.network import NetworkPolicy
from dormouse.config import values
from dormouse.config.kinds import ModelKind, WalletKind, plugin_kind
from dormouse.config.mcp import McpServer
from dormouse.config.nodes import Fallbacks, Node, read_node, root_of
from dormouse.config.options import ModelOptions, WalletOptions
from dormouse.config.search import DEFAULT_MODEL, SearchModelName
from dormouse.config.trusted_sellers import TrustedSellers
from dormouse.config.values import Count, Distinct, Interval, Listed, Lower, PositiveCount, Sats, Seconds
from dormouse.lifecycle import LifecycleConfig
from dormouse.nostr.keys import parse_pubkey

TriggerName = Annotated[Literal["mention", "dm", "zap"], Lower]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, str_max_length=2000, allow_inf_nan=False
    )


class ProfileSection(_Section):
    display_name: Annotated[str, Field(max_length=100)] | None = None
    about: str = ""
    picture: values.PictureUrl | None = None
    banner: values.PictureUrl | None = None
    website: values.Website | None = None
    nip05: values.Nip05 | None = None
    lud16: values.LightningAddress | None = None


class MindSection(_Section):
    persona: str = ""
    instructions: Annotated[str, Field(max_length=8000)] = ""
    memory_tokens: Annotated[PositiveCount, Field(ge=200, le=200_000)] = 2000
    search_model: SearchModelName = DEFAULT_MODEL


class NostrSection(_Section):
    relays: values.Relays = ()
    lookup_relays: values.Relays = ()

    @property
    def every_relay(self) -> tuple[str, ...]:
        """Where the agent looks things up."""
        return tuple(dict.fromkeys(self.relays + self.lookup_relays))


class OwnerSection(_Section):
    npub: values.Npub | None = None
    autonomy: Annotated[Literal["supervised", "bounded", "autonomous"], Lower] = "bounded"
    approval_above_sats: Sats = 100
    approval_seconds: Annotated[PositiveCount, Field(le=7 * DAY)] = DAY
    alerts: bool = True
    webhook_url: values.WebhookUrl | None = None

    @cached_property
    def pubkey(self) -> str | None:
        return parse_pubkey(self.npub) if self.npub else None


class AccessSection(_Section):
    who: Annotated[Literal["anyone", "follows", "owner"], Lower] = "anyone"
    allow: values.Npubs = ()
    block: values.Npubs = ()
    show_balance: bool = True

    @cached_property
    def allowed(self) -> frozenset[str]:
        return frozenset(map(parse_pubkey, self.allow))

    @cached_property
    def blocked(self) -> frozenset[str]:
        return frozenset(map(parse_pubkey, self.block))


class WalletSection(_Section):
    kind: WalletKind | None = None
    url: values.WalletUrl | None = None
    options: WalletOptions | None = None
    network: Annotated[Literal["mainnet", "testnet", "signet", "regtest"], Lower] | None = None
    poll_seconds: Interval = 60
    requests_per_minute: Annotated[PositiveCount, Field(ge=10)] = 200
    max_sats: Annotated[Sats, Field(ge=1)] | None = None
    sweep_to: values.LightningAddress | None = None

    @property
    def plugin_kind(self) -> str | None:
        return plugin_kind(self.kind)


class TopUpSection(_Section):
    lnbits_url: values.WalletUrl | None = None
    below_sats: Sats = 0
    add_sats: Sats = 0
    daily_sats: Sats = 0


class PricingSection(_Section):
    reply_sats: Annotated[Sats, Field(ge=1)] | None = None
    thanks_from_sats: Sats = 10


class MarketSection(_Section):
    sell: Annotated[tuple[Annotated[Literal["nostr", "http"], Lower], ...], Listed, Distinct] = ()
    trusted_sellers: TrustedSellers = {}


class LowBalanceSection(_Section):
    appeal: bool = False
    appeal_seconds: Annotated[PositiveCount, Field(ge=3600)] = DAY
    heartbeat_factor: Annotated[PositiveCount, Field(le=1000)] = 1
    model: str | None = None
    drop_low_priority_goals: bool = False


class ModelSection(_Section):
    kind: ModelKind | None = None
    url: values.ModelUrl | None = None
    name: str | None = None
    max_tokens: PositiveCount = 500
    reasoning_tokens: Count = 4000
    vision: bool | None = None
    options: ModelOptions | None = None
    timeout_seconds: Interval = 120
    max_parallel: Annotated[PositiveCount, Field(le=256)] = 8
    input_sats_per_million: values.Price | None = None
    output_sats_per_million: values.Price | None = None
    top_up_sats: Annotated[Sats, Field(ge=1, le=1_000_000)] = 500
    fallbacks: Fallbacks = ()

    @property
    def is_prepaid(self) -> bool:
        return self.kind == "routstr"

    @property
    def nodes(self) -> list[Node]:
        """The Routstr nodes, in the order in which they are tried. One that is named twice counts once."""
        distinct: dict[str, Node] = {}
        for url, model in map(read_node, (self.url, *self.fallbacks)) if self.is_prepaid and self.url else ():
            distinct.setdefault(root_of(url), Node(url, model or self.name))
        return list(distinct.values())

    @property
    def is_metered(self) -> bool:
        """Ticks are booked at their true cost."""
        return self.is_prepaid or self.input_sats_per_million is not None

    @property
    def chosen_kind(self) -> str:
        return self.kind or ("openai" if self.url else "builtin")

    @property
    def plugin_kind(self) -> str | None:
        return plugin_kind(self.kind)

    @property
    def label(self) -> str:
        """What `status` calls it. A plug-in's model need have no name."""
        return "builtin" if self.chosen_kind == "builtin" else self.name or self.chosen_kind


class ScheduleSection(_Section):
    heartbeat_seconds: Annotated[PositiveCount, Field(le=365 * DAY)] = 900
    triggers: Annotated[tuple[TriggerName, ...], Listed, Distinct] = ("mention", "dm", "zap")
    timezone: values.Timezone = "UTC"


class RunwaySection(_Section):
    low_balance_days: Annotated[float, Field(ge=0, le=36_500), values.Numeric] = 7.0
    hibernate_threshold_sats: Sats = 1000
    cost_per_tick_sats: Sats = 100
    spawn_grace_seconds: Seconds = DAY
    tell_senders_asleep: bool = False


class LimitsSection(_Section):
    tick_sats: Sats = 1000
    daily_sats: Sats = 20_000
    strangers_daily_sats: Sats = 5000
    strangers_daily_share: Annotated[float, Field(ge=0, le=1), values.Numeric] = 0.1
    sender_ticks_per_day: Count = 10
    sender_messages_per_minute: PositiveCount = 30
    replies_per_minute: PositiveCount = 300
    waiting_messages: PositiveCount = 10_000
    unasked_per_day: Count = 10
    reactions_per_day: Count = 50


class StateSection(_Section):
    save_seconds: Seconds = 300
    include_wallet: bool = True
    publish_ticks: bool = False


class LogSection(_Section):
    traces: bool = False


class NetworkSection(_Section):
    allow_private: bool = False
    apart: bool = False
    proxy: values.ProxyUrl | None = None
    proxy_bypass: Annotated[tuple[Annotated[str, Lower], ...], Listed] = ()

    @cached_property
    def policy(self) -> NetworkPolicy:
        return NetworkPolicy(self.proxy, self.proxy_bypass, self.allow_private, self.apart)


class McpSection(_Section):
    servers: Annotated[tuple[McpServer, ...], Field(max_length=32), BeforeValidator(values.from_json)] = ()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({server.name for server in self.servers}) < len(self.servers):
            raise ValueError("give each server a name of its own")
        return self


class Sections(BaseModel):
    """The settings as written, each valid alone."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    profile: ProfileSection = ProfileSection()
    mind: MindSection = MindSection()
    nostr: NostrSection = NostrSection()
    owner: OwnerSection = OwnerSection()
    access: AccessSection = AccessSection()
    wallet: WalletSection = WalletSection()
    top_up: TopUpSection = TopUpSection()
    pricing: PricingSection = PricingSection()
    market: MarketSection = MarketSection()
    model: ModelSection = ModelSection()
    schedule: ScheduleSection = ScheduleSection()
    runway: RunwaySection = RunwaySection()
    low_balance: LowBalanceSection = LowBalanceSection()
    limits: LimitsSection = LimitsSection()
    state: StateSection = StateSection()
    log: LogSection = LogSection()
    network: NetworkSection = NetworkSection()
    mcp: McpSection = McpSection()


class Settings(Sections):
    """The settings in force: complete enough to run."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.nostr.relays:
            raise ValueError("nostr.relays is empty: give at least one, as with --relay wss://nos.lol")
        if self.wallet.kind is None:
            raise ValueError(
                "wallet.kind is not set: choose one, as with --mint URL, --lnbits URL, --nwc or --play-money"
            )
        if self.wallet.kind == "cashu" and not self.wallet.url:
            raise ValueError("wallet.url is not set: give the address of the mint, as with --mint URL")
        if self.wallet.kind == "lnbits" and not self.wallet.url:
            raise ValueError("wallet.url is not set: give the address of the LNbits server")
        has_server = self.model.chosen_kind in ("openai", "routstr")
        if has_server and not self.model.url:
            raise ValueError("model.url is not set: give it with the name, such as http://localhost:11434/v1")
        if has_server and not self.model.name:
            raise ValueError("model.name is not set: give it with the URL, as model.name=NAME or --model NAME")
        if (self.model.input_sats_per_million is None) != (self.model.output_sats_per_million is None):
            raise ValueError("set both model.input_sats_per_million and model.output_sats_per_million, or neither")
        if self.model.fallbacks and not self.model.is_prepaid:
            raise ValueError("model.fallbacks names Routstr nodes: set model.kind=routstr, or clear model.fallbacks")
        if self.model.is_prepaid and self.play_money:
            raise ValueError("Routstr cannot be paid in play money: choose a real wallet, or another model.kind")
        if self.top_up.below_sats and not 0 < self.top_up.add_sats <= self.top_up.daily_sats:
            raise ValueError("top_up.below_sats needs top_up.add_sats, and a top_up.daily_sats at least as large")
        return self

    @cached_property
    def lifecycle(self) -> LifecycleConfig:
        return LifecycleConfig(
            low_balance_days=self.runway.low_balance_days,
            hibernate_threshold_sats=self.runway.hibernate_threshold_sats,
            cost_per_tick_sats=self.runway.cost_per_tick_sats,
            ticks_per_day=DAY / self.schedule.heartbeat_seconds,
        )

    @property
    def play_money(self) -> bool:
        return self.wallet.kind == "play"

    @property
    def has_plugin_kind(self) -> bool:
        return bool(self.wallet.plugin_kind or self.model.plugin_kind)

    @property
    def outside_address(self) -> str | None:
        """None on play money: people would zap real sats to it, and the agent would never see them."""
        return None if self.play_money else self.profile.lud16
