"""Gathers settings and secrets from options, the environment and, at a terminal, questions."""

import os
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import typer

from dormouse.base.errors import UsageError
from dormouse.base.network import is_loopback
from dormouse.cli.output import is_interactive, note
from dormouse.config.parsing import apply, overridden, parse_assignments
from dormouse.config.secrets import Secrets, clean_secret, supplied, supplied_secrets, variable_of
from dormouse.lightning.nwc_uri import parse_nwc_uri
from dormouse.nostr.keys import Keys

WELL_KNOWN_RELAYS = "wss://nos.lol wss://relay.primal.net"
PASSWORD_VARIABLE = "DORMOUSE_PASSWORD"

_PRICE_KEYS = ["model.input_sats_per_million", "model.output_sats_per_million"]


def changes_from(
    relays: list[str] | None,
    lnbits: str | None,
    nwc: bool,
    play_money: bool,
    named: dict[str, str | None],
    assignments: list[str] | None,
) -> dict[str, Any]:
    if (lnbits is not None) + nwc + play_money > 1:
        raise UsageError("Choose one wallet: --lnbits, --nwc or --play-money.")
    changes: dict[str, Any] = {key: value for key, value in named.items() if value is not None}
    if relays:
        changes["nostr.relays"] = " ".join(relays)
    if lnbits is not None:
        changes |= {"wallet.kind": "lnbits", "wallet.url": lnbits}
    if nwc or play_money:
        changes |= {"wallet.kind": "nwc" if nwc else "play", "wallet.url": None}
    changes |= parse_assignments(assignments or ())
    apply({}, changes)  # a mistake is named before any question is asked
    return changes


def given_secrets() -> Secrets:
    """From the environment or from credential files, with the key in its one plain form."""
    secrets = supplied_secrets()
    return replace(secrets, nsec=keys_from(secrets.nsec).nsec()) if secrets.nsec else secrets


def keys_from(text: str) -> Keys:
    if "ncryptsec1" not in text.lower():
        return Keys.parse(text)
    from dormouse.nostr.nip49 import decrypt_key

    password = ask_password(confirm=False)
    if not password:
        raise UsageError(f"The key is encrypted. Set {PASSWORD_VARIABLE} to its password.")
    return decrypt_key(text, password)


def ask_password(*, confirm: bool, question: str = "Password") -> str | None:
    if password := supplied(PASSWORD_VARIABLE).rstrip("\r\n"):
        return password
    if not is_interactive():
        return None
    return _prompt(question, hide_input=True, confirmation_prompt=confirm) or None


def ask_secret(name: str, question: str) -> str | None:
    while is_interactive():
        try:
            return clean_secret(name, _prompt(question, hide_input=True))
        except UsageError as error:  # a bad paste must not cost the answers before it
            note(str(error))
    return None


def ask_keys(secrets: Secrets) -> Keys:
    text = secrets.nsec or ask_secret("nsec", "The agent's key (nsec or ncryptsec; not shown)")
    if not text:
        raise UsageError(f"The agent's key is needed: set {variable_of('nsec')}. It never goes on the command line.")
    return keys_from(text)


def ask_for_missing(changes: dict[str, Any], secrets: Secrets, *, asks_cost: bool = True) -> Secrets:
    """Adds the answers to `changes`.

    Optional things are asked only of someone who left out a needed one, except the cost, which decides the funding.
    """

    def lacks(key: str) -> bool:
        return not changes.get(key) and not os.environ.get(f"DORMOUSE_{key.replace('.', '__').upper()}")

    def ask(key: str, question: str, default: str = "", *, needed: bool = False) -> None:
        while lacks(key):
            answer = _prompt(question, default=default).strip()
            try:
                apply({}, {key: answer or None})
            except UsageError as error:
                note(str(error))
                continue
            if answer:
                changes[key] = answer
            elif not needed:
                return

    guided = lacks("nostr.relays") or lacks("wallet.kind")
    ask("nostr.relays", "Relays", WELL_KNOWN_RELAYS, needed=True)
    if not lacks("wallet.url") and lacks("wallet.kind"):
        changes["wallet.kind"] = "lnbits"
    ask("wallet.kind", "Wallet: cashu, lnbits, nwc or play", "play", needed=True)
    chosen = overridden(apply({}, changes))
    wallet = chosen.wallet.kind
    if chosen.wallet.plugin_kind and not secrets.wallet_key:
        secrets = replace(secrets, wallet_key=ask_secret("wallet_key", "The wallet's key (Enter for none; not shown)"))
    if wallet == "cashu":
        ask("wallet.url", "The mint, which will hold the sats", needed=True)
    if wallet == "lnbits":
        ask("wallet.url", "LNbits server", needed=True)
    while wallet == "lnbits" and not secrets.lnbits_key:
        question = "The wallet's invoice key, or its admin key if the agent is to pay (not shown)"
        secrets = replace(secrets, lnbits_key=ask_secret("lnbits_key", question))
    while wallet == "nwc" and not secrets.nwc_uri:
        secrets = replace(secrets, nwc_uri=ask_secret("nwc_uri", "The connection string (not shown)"))
    if wallet == "lnbits" or (wallet == "nwc" and not parse_nwc_uri(secrets.nwc_uri or "").lud16):
        ask("profile.lud16", "A Lightning address that pays into this wallet, for zaps (Enter for none)")
    if chosen.model.plugin_kind:
        if not secrets.model_key:
            secrets = replace(secrets, model_key=ask_secret("model_key", "The model's key (Enter for none; not shown)"))
        if asks_cost:
            _ask_model_cost(changes)
    elif lacks("model.url"):
        # With ecash a node is the usual choice, since neither needs an account.
        if chosen.model.is_prepaid or (wallet == "cashu" and not chosen.model.kind):
            _offer_nodes(changes)
        if guided and lacks("model.url"):
            _ask_model_server(changes, may_pay=wallet != "play")
    if not (lacks("model.url") or chosen.model.plugin_kind):
        ask("model.name", "Model name", needed=True)
        if guided and not (secrets.model_key or overridden(apply({}, changes)).model.is_prepaid):
            secrets = replace(secrets, model_key=ask_secret("model_key", "Its API key (Enter for none; not shown)"))
        if asks_cost:
            _ask_model_cost(changes)
    if guided:
        ask("owner.npub", "Your own npub, as its owner (Enter for none)")
    return secrets


def _offer_nodes(changes: dict[str, Any]) -> None:
    from dormouse.cli.node_choice import offer_nodes

    changes.update(offer_nodes(overridden(apply({}, changes)), _prompt))


def _ask_model_server(changes: dict[str, Any], *, may_pay: bool) -> None:
    nodes = ", or routstr to choose one that is paid in sats" if may_pay else ""
    question = f"Model server, such as http://localhost:11434/v1{nodes} (Enter for the built-in stand-in)"
    while not changes.get("model.url") and (answer := _prompt(question).strip()):
        if may_pay and answer.lower() == "routstr":
            _offer_nodes(changes)
            continue
        try:
            apply({}, {"model.url": answer})
        except UsageError as error:
            note(str(error))
        else:
            changes["model.url"] = answer


def _ask_model_cost(changes: dict[str, Any]) -> None:
    settings = overridden(apply({}, changes))
    model, runway = settings.model, settings.runway
    if model.chosen_kind == "builtin" or model.is_metered or "cost_per_tick_sats" in runway.model_fields_set:
        return
    default = 0 if is_loopback(urlsplit(model.url or "").hostname or "") else runway.cost_per_tick_sats
    note(
        "The agent is charged what its model costs you. Give the sats for one reply (0 if it is free), "
        "or for a million tokens read and written, as in 150/600."
    )
    while True:
        figures = [figure.strip() for figure in _prompt("What the model costs", default=str(default)).split("/", 1)]
        keys = _PRICE_KEYS if len(figures) == 2 else ["runway.cost_per_tick_sats"]
        answer = dict(zip(keys, figures, strict=True))
        try:
            if not all(figures):
                raise UsageError("Give one number, or two with a / between them.")
            apply({}, answer)
        except UsageError as error:
            note(str(error))
        else:
            changes.update(answer)
            return


def _prompt(question: str, default: str = "", **options: Any) -> str:
    return str(typer.prompt(question, default=default, show_default=bool(default), err=True, **options))
