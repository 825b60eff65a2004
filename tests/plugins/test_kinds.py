"""A plug-in's wallet and model in a running agent: what they are handed, and what their faults and absence do."""

import logging
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from dormouse import model_kind, wallet_kind
from dormouse.base.clock import DAY, HOUR
from dormouse.base.network import HttpClients
from dormouse.base.scheduler import open_tasks
from dormouse.books.payments import OPEN, SETTLED, Purpose
from dormouse.books.purchases import Purchase
from dormouse.config.identity import Identity
from dormouse.config.parsing import apply, in_force
from dormouse.config.secrets import Secrets
from dormouse.config.settings_file import read_settings
from dormouse.errors import UsageError
from dormouse.host.app import _RealAdapters
from dormouse.kinds import (
    Completion,
    ContextOverflowError,
    Message,
    ModelError,
    Outcome,
    Payment,
    PayState,
    ToolCall,
    UnknownKeyError,
    Wallet,
    WalletError,
)
from dormouse.nostr.keys import Keys
from dormouse.plugins.base import NO_PLUGINS
from dormouse.plugins.loading import load
from dormouse.testing.contracts import check_model, check_wallet
from dormouse.testing.virtual_time import VirtualClock, run_virtual
from tests.model.memory_rig import MemoryRig as ModelRig
from tests.plugins.test_contracts import opener
from tests.support.fakes import FakeWallet
from tests.support.world import NAME, in_world
from tests.wallet.memory_rig import MemoryRig as WalletRig

KEY = "k3y-of-the-wallet"
KINDS = {"wallet.kind": "plugin:acme", "wallet.url": None, "model.kind": "plugin:acme"}


def acme(wallet=None, model=None):
    return load([wallet_kind("acme")(lambda setup: wallet), model_kind("acme")(lambda setup: model)])


NO_SEARCH = SimpleNamespace(of=lambda settings: None)


def adapters_of(plugins):
    return _RealAdapters(None, HttpClients(), None, plugins, {}, None, NO_SEARCH)


def identity_of(changes=None, **secrets):
    written = apply({}, {"nostr.relays": "wss://relay.example", **KINDS, **(changes or {})})
    return Identity(NAME, written, Secrets(**secrets), Keys.generate(), in_force(written))


def guarded_wallet(wallet):
    return adapters_of(acme(wallet)).wallet(identity_of(wallet_key=KEY), None)


def guarded_model(model):
    return adapters_of(acme(model=model)).model(identity_of(model_key=KEY), None, None)


def giving(answer):
    async def method(*_, **__):
        if isinstance(answer, BaseException):
            raise answer
        return await anyio.sleep_forever() if answer is ... else answer

    return method


def use_real_adapters(world, plugins):
    world.plugins, world.adapters = plugins, lambda: adapters_of(world.plugins)


async def restart(world, plugins):
    await world.machine.stop()
    world.plugins = plugins
    world.machine.start()
    await anyio.sleep(10)


@pytest.mark.parametrize("typed", ["plugin:acme", " Plugin: ACME ", "plug-in:acme"])
def test_a_plugins_kind_is_read_without_the_plugin(typed):
    settings = identity_of({"wallet.kind": typed, "model.kind": typed}).settings
    assert (settings.wallet.kind, settings.model.kind, settings.model.label) == ("plugin:acme",) * 3


@pytest.mark.parametrize(
    ("key", "typed", "words"),
    [
        ("wallet.kind", "lnbit", "wallet.kind: choose 'lnbits', 'cashu', 'nwc' or 'play', or write plugin:NAME"),
        ("model.kind", "open-ai", "model.kind: choose 'openai', 'routstr' or 'builtin', or write plugin:NAME"),
        ("wallet.kind", 5, "choose 'lnbits'"),
        ("wallet.kind", "plugin:", "the name of the kind"),
        ("wallet.kind", "plugin:" + "ab12" * 8, "up to 30"),
        ("wallet.options", "5", "wallet.options.account=pip"),
    ],
)
def test_a_slip_in_a_kind_is_named(key, typed, words):
    with pytest.raises(UsageError, match=words):
        apply({}, {key: typed})


def test_a_factory_stays_a_function_and_gets_its_options_its_own_key_and_the_proxy(monkeypatch):
    seen = []

    @wallet_kind("acme")
    def wallet(setup, account: str, *, file: Path = Path("a"), tries: int = 3, extra=None):
        seen.append((setup.agent, setup.require_url(), setup.require_key(), account, file, tries, extra))
        seen.append(setup.proxy_for(setup.url))
        return FakeWallet(None)

    @model_kind("acme")
    def model(setup):
        seen.append((setup.name, setup.url, setup.key))
        return ModelRig().model

    monkeypatch.setenv("DORMOUSE_WALLET__OPTIONS__FILE", "b")
    changes = {
        "wallet.url": "https://a.example",
        "wallet.options.account": "17",
        "network.proxy": "socks5://p.example:1",
    }
    identity, adapters = identity_of(changes, wallet_key=KEY, model_key="other"), adapters_of(load([wallet, model]))
    adapters.wallet(identity, None)
    adapters.model(identity, "small", None)
    assert seen == [
        (NAME, "https://a.example", KEY, "17", Path("b"), 3, None),
        "socks5://p.example:1",
        ("small", None, "other"),
    ]
    assert wallet.__name__ == "wallet"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs the option tries: `dormouse config pip wallet.options.tries=VALUE`"),
        ({"trys": 1}, "no option wallet.options.trys. Its options are tries."),
        ({"tries": KEY}, "wallet.options.tries: should be a valid integer"),
        ({"tries": 0}, "needs a key: set DORMOUSE_WALLET_KEY, or run `dormouse secret pip wallet-key`"),
        ({"tries": 1}, "`dormouse config pip wallet.url=URL`"),
        ({"tries": 2}, r"failed with ValueError at test_kinds\.py:\d+"),
        ({"tries": 3}, r"has no method `async def balance_msat\(self\)`"),
        ({"tries": 4}, "has no method `async def balance_msat"),
        ({"tries": 5}, r"has no method `async def pay\(self, invoice\)`"),
        ({"tries": 6}, r"create_invoice\(self, amount_msat, memo, expiry_seconds, hashed_description\)"),
    ],
)
def test_what_a_factory_cannot_take_or_make_is_a_usage_error(options, words):
    class Unfinished(Wallet):
        pass

    class Blocking(FakeWallet):
        def pay(self, invoice): ...

    class Narrow(FakeWallet):
        async def create_invoice(self, amount_msat, memo): ...

    @wallet_kind("acme")
    def wallet(setup, tries: int):
        faulty = [lambda: int(KEY), lambda: None, Unfinished, lambda: Blocking(None), lambda: Narrow(None)]
        return [setup.require_key, setup.require_url, *faulty][tries]()

    with pytest.raises(UsageError, match=words) as caught:
        adapters_of(load([wallet])).wallet(identity_of({"wallet.options": options}), None)
    assert "plugin:acme" in str(caught.value) and KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("mark", "words"),
    [
        (lambda: wallet_kind(lambda setup: None), "Give the kind a name"),
        (lambda: model_kind("Acme Inc"), "Give the kind a name"),
        (lambda: wallet_kind("acme")(giving(None)), "cannot be async"),
        (lambda: wallet_kind("acme")(FakeWallet), "or a class"),
        (lambda: wallet_kind("acme")(lambda: None), "the setup first"),
        (lambda: wallet_kind("acme")(lambda setup, **options: None), "by its name"),
        (lambda: load([wallet_kind("acme")(lambda setup: None) for _ in range(2)]), "Two kinds of wallet"),
    ],
)
def test_a_wrong_use_of_the_decorators_is_named(mark, words):
    with pytest.raises(UsageError, match=words):
        mark()


def test_the_master_key_is_not_sent_to_the_server_of_a_plugins_wallet():
    identity = identity_of({"wallet.url": "https://acme.example"}, master_key="admin")
    assert adapters_of(NO_PLUGINS).master_wallet(identity) is None


def test_sound_parts_still_pass_the_contracts_behind_the_guard():
    def guard_wallet(rig):
        rig.wallet = guarded_wallet(rig.wallet)

    def guard_model(rig):
        model = rig.model
        rig.model = guarded_model(model)

        async def cut_off():
            model.complete = model.check = giving(ConnectionError())

        rig.cut_off = cut_off

    run_virtual(lambda: check_wallet(opener(WalletRig, guard_wallet)))
    run_virtual(lambda: check_model(opener(ModelRig, guard_model)))


def _raised_from(error, cause):
    error.__cause__ = cause
    return error


FAULTS = [
    (RuntimeError(f"the key is {KEY}"), "failed with RuntimeError"),
    (_raised_from(RuntimeError(), UsageError(f"the key is {KEY}")), "failed with RuntimeError"),
    (SystemExit(KEY), "failed with SystemExit"),
    (..., "did not answer within"),
    (None, "wrong type"),
]


@pytest.mark.parametrize(
    ("answer", "words"),
    [*FAULTS, (WalletError(f"No such key\n{KEY}."), "^No such key ….$"), (21.0, "wrong type"), (True, "wrong type")],
)
def test_a_faulty_wallet_is_unknown_and_its_payment_in_doubt_and_nothing_shows_its_key(answer, words, caplog):
    async def main():
        sound = FakeWallet(VirtualClock())
        sound.balance_msat = sound.pay = sound.lookup_payment = sound.settled_since = giving(answer)
        wallet = guarded_wallet(sound)
        for call in (wallet.balance_msat(), wallet.lookup_payment("ab"), wallet.settled_since(0)):
            with pytest.raises(WalletError, match=words) as caught:
                await call
            assert KEY not in str(caught.value)
        outcome = await wallet.pay(sound.issue(1000))
        assert outcome.state is PayState.PENDING and KEY not in outcome.words

    run_virtual(main)
    assert KEY not in caplog.text
    assert ("Traceback" in caplog.text) == ("failed with" in words)


@pytest.mark.parametrize(
    ("method", "argument", "answer", "words"),
    [
        ("settled_since", 0, [Payment("ab", 1.5, 0, 1, "")], "wrong type of amount_msat"),
        ("settled_since", 0, [Payment("ab", 1000, -1, 1, "")], "impossible"),
        ("settled_since", 0, [Payment("ab", 1000, 0, 1_800_000_000_000, "")], "impossible"),
        ("lookup_payment", "ab", Outcome("failed"), "wrong type of state"),
        ("lookup_payment", "ab", Outcome(PayState.SETTLED, -1), "impossible"),
    ],
)
def test_nonsense_from_a_wallet_never_reaches_the_books(method, argument, answer, words, caplog):
    sound = FakeWallet(None)
    setattr(sound, method, giving(answer))
    with pytest.raises(WalletError, match=words):
        run_virtual(lambda: getattr(guarded_wallet(sound), method)(argument))
    assert words in caplog.text


def test_a_wallets_invoice_preimage_id_and_words_are_not_taken_on_trust():
    async def main():
        sound = FakeWallet(VirtualClock(), KEY)
        wallet, invoice = guarded_wallet(sound), sound.issue(1000)
        sound.create_invoice, sound.received_preimage = giving(replace(invoice, amount_msat=2000)), giving("00" * 32)
        sound.pay, sound.balance_msat = giving(Outcome(PayState.FAILED, words=KEY)), giving(UnknownKeyError("Who?"))
        with pytest.raises(WalletError, match="another amount"):
            await wallet.create_invoice(2000, "")
        with pytest.raises(UnknownKeyError):
            await wallet.balance_msat()
        assert await wallet.received_preimage(invoice.payment_hash) == ""
        assert await wallet.pay(invoice) == Outcome(PayState.FAILED, words="…")
        assert KEY not in (await wallet.info()).id

    run_virtual(main)


def test_a_watch_that_fails_stops_nothing_and_is_tried_again():
    class Flaky(FakeWallet):
        def watch(self, tasks, on_change):
            on_change()
            tasks.start(giving(ConnectionError()))

    async def main():
        hints = []
        async with open_tasks() as tasks:
            guarded_wallet(Flaky(None)).watch(tasks, lambda: hints.append(None))
            await anyio.sleep(60)
        assert 2 < len(hints) < 20

    run_virtual(main)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        *FAULTS,
        ("only text", "wrong type"),
        (Completion("", (ToolCall("a", "recall", {}),)), "wrong type of tool_calls"),
        (Completion("a", prompt_tokens=-1), "negative"),
        (Completion("a" * 1_000_001), "more than 1,000,000"),
    ],
)
def test_a_faulty_model_is_an_outage_that_one_prompt_may_have_caused(answer, words, caplog):
    model = ModelRig().model
    model.complete = giving(answer)
    with pytest.raises(ModelError, match=words) as caught:
        run_virtual(lambda: guarded_model(model).complete([Message("user", "hi")], (), 50))
    assert caught.value.may_be_prompt and KEY not in str(caught.value) + caplog.text


def test_a_models_own_error_keeps_its_class_and_its_text_can_be_stored():
    async def main():
        model = ModelRig().model
        model.complete = giving(ContextOverflowError(f"Too long for {KEY}."))
        with pytest.raises(ContextOverflowError, match=r"^Too long for …\.$"):
            await guarded_model(model).complete([], (), 50)
        model.complete = giving(Completion("half \ud83d"))
        assert (await guarded_model(model).complete([], (), 50)).text == "half ?"

    run_virtual(main)


@pytest.mark.parametrize("part", ["wallet", "model"])
@in_world
async def test_without_its_kind_an_agent_says_so_keeps_its_money_and_answers_later(world, part, caplog):
    plugins = acme(world.wallet, world.model)
    use_real_adapters(world, plugins)
    world.machine.look_seconds = 5
    await world.live(KINDS, funds=100_000)
    await restart(world, replace(plugins, kinds=tuple(each for each in plugins.kinds if each.part != part)))

    lack = f"{part}.kind is plugin:acme, and no loaded plug-in adds that kind"
    assert [warning for warning in world.status()["warnings"] if lack in warning and "--plugin" in warning]
    assert [each for each in caplog.records if lack in each.getMessage() and each.levelno == logging.WARNING]
    alice = world.person()
    alice.dm("hello")
    await anyio.sleep(HOUR)
    status = world.status()
    assert (status["state"], status["wallet_sats"], status["waiting"], status["parked"]) == ("active", 100_000, 1, [])
    assert (status["running"], alice.texts()) == (True, [])

    await restart(world, plugins)
    assert alice.texts() == ["re: hello"]
    assert not [warning for warning in world.status()["warnings"] if "plug-in" in warning]


@in_world
async def test_a_new_agent_without_its_wallet_is_not_taken_for_unfunded(world):
    use_real_adapters(world, NO_PLUGINS)
    world.machine.look_seconds = HOUR
    await world.live(KINDS, funds=100_000)
    await anyio.sleep(2 * DAY)
    assert (world.status()["state"], world.status()["wallet_read_at"]) == ("spawning", None)


@in_world
async def test_a_payment_in_doubt_stays_so_while_its_kind_is_missing(world):
    plugins, payee = acme(world.wallet, world.model), FakeWallet(world.clock, "payee")
    use_real_adapters(world, plugins)
    world.machine.look_seconds = 60
    await world.live(KINDS, funds=100_000)
    pay = world.wallet.pay

    async def pay_and_raise(invoice):
        await pay(invoice)
        world.wallet.down = True
        raise KeyError

    world.wallet.pay = pay_and_raise
    payer = world.machine.host.supervisor_of(NAME).agent.payer
    await payer.pay_invoice(Purchase("rent", Purpose.OPERATOR), payee.issue(21_000))
    await restart(world, NO_PLUGINS)
    await anyio.sleep(HOUR)
    assert [row["state"] for row in world.machine.rows("payments")] == [OPEN]
    world.wallet.down = False
    await restart(world, plugins)
    assert [row["state"] for row in world.machine.rows("payments")] == [SETTLED]
    assert (len(world.wallet.attempts), world.status()["wallet_sats"]) == (1, 99_979)


@pytest.mark.parametrize("include_wallet", [True, False])
@in_world
async def test_its_settings_and_key_come_back_from_relays_that_never_see_them(world, include_wallet):
    @wallet_kind("acme")
    def wallet(setup, account: str):
        return world.wallet

    use_real_adapters(world, load([wallet]))
    world.spawn({"wallet.kind": "plugin:acme", "wallet.options.account": "a1", "state.include_wallet": include_wallet})
    world.machine.registry.change_secrets(NAME, Secrets(wallet_key=KEY, model_key="not-saved"))
    world.machine.start()
    await anyio.sleep(10)
    await world.machine.stop()
    assert KEY not in str([event.to_dict() for event in world.network.events({})])

    machine = world.new_machine()
    await machine.revive()
    assert read_settings(machine.home.settings_file(NAME))["wallet"]["options"] == {"account": "a1"}
    secrets = machine.registry.secrets_left_by(NAME)
    assert (secrets.wallet_key, secrets.model_key) == (KEY if include_wallet else None, None)
