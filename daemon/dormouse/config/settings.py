"""Every setting of an agent, with its default. config/agent.example.toml explains each."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from dormouse.clock import DAY
from dormouse.config import values
from dormouse.config.values import Count, Distinct, Interval, Listed, Lower, PositiveCount, Sats, Seconds
from dormouse.lifecycle import LifecycleConfig
from dormouse.network import NetworkPolicy
from dormouse.nostr.keys import parse_pubkey

TriggerName = Annotated[Literal["mention", "dm", "zap"], Lower]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, str_max_length=2000, allow_inf_nan=False
    )


class ProfileSection(_Section):
    about: str = ""
    picture: values.PictureUrl | None = None
    lud16: values.LightningAddress | None = None


class NostrSection(_Section):
    relays: values.Relays = ()
    lookup_relays: values.Relays = ()


class OwnerSection(_Section):
    npub: values.Npub | None = None
    autonomy: Annotated[Literal["supervised", "bounded", "autonomous"], Lower] = "bounded"

    @cached_property
    def pubkey(self) -> str | None:
        return parse_pubkey(self.npub) if self.npub else None


class WalletSection(_Section):
    kind: Annotated[Literal["lnbits", "play"], Lower] | None = None
    url: values.WalletUrl | None = None
    poll_seconds: Interval = 60


class ModelSection(_Section):
    kind: Annotated[Literal["openai", "builtin"], Lower] | None = None
    url: values.ModelUrl | None = None
    name: str | None = None
    max_tokens: PositiveCount = 500
    timeout_seconds: Interval = 120
    max_parallel: Annotated[PositiveCount, Field(le=256)] = 8

    @property
    def chosen_kind(self) -> str:
        return self.kind or ("openai" if self.url else "builtin")


class ScheduleSection(_Section):
    heartbeat_seconds: Annotated[PositiveCount, Field(le=365 * DAY)] = 900
    triggers: Annotated[tuple[TriggerName, ...], Listed, Distinct] = ("mention", "dm", "zap")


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


class StateSection(_Section):
    save_seconds: Seconds = 300
    include_wallet: bool = True


class NetworkSection(_Section):
    allow_private: bool = False
    proxy: values.ProxyUrl | None = None
    proxy_bypass: Annotated[tuple[Annotated[str, Lower], ...], Listed] = ()

    @cached_property
    def policy(self) -> NetworkPolicy:
        return NetworkPolicy(self.proxy, self.proxy_bypass, self.allow_private)


class Sections(BaseModel):
    """The settings as written, each valid alone."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    profile: ProfileSection = ProfileSection()
    nostr: NostrSection = NostrSection()
    owner: OwnerSection = OwnerSection()
    wallet: WalletSection = WalletSection()
    model: ModelSection = ModelSection()
    schedule: ScheduleSection = ScheduleSection()
    runway: RunwaySection = RunwaySection()
    limits: LimitsSection = LimitsSection()
    state: StateSection = StateSection()
    network: NetworkSection = NetworkSection()


class Overridden(BaseSettings, Sections):
    """Those written, under what `DORMOUSE_SECTION__KEY` says."""

    model_config = SettingsConfigDict(
        env_prefix="DORMOUSE_", env_nested_delimiter="__", env_ignore_empty=True, enable_decoding=False
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


class Settings(Overridden):
    """The settings in force: complete enough to run."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.nostr.relays:
            raise ValueError("nostr.relays is empty: give at least one, as with --relay wss://nos.lol")
        if self.wallet.kind is None:
            raise ValueError("wallet.kind is not set: choose a wallet, as with --lnbits URL or --play-money")
        if self.wallet.kind == "lnbits" and not self.wallet.url:
            raise ValueError("wallet.url is not set: give the address of the LNbits server")
        if self.model.chosen_kind != "builtin" and not self.model.url:
            raise ValueError("model.url is not set: give one, as with --model-url http://localhost:11434/v1")
        if self.model.chosen_kind != "builtin" and not self.model.name:
            raise ValueError("model.name is not set: name the model to ask for, as with --model NAME")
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
