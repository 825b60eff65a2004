"""The command that lets the owner take an agent's ecash out without Dormouse."""

from dormouse.base.errors import UsageError
from dormouse.cli import options as o
from dormouse.cli.output import note, result


def words(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Print the recovery words of the agent's Cashu wallet.

    Another Cashu wallet restores the money from them and the mint's address. They follow from the agent's key, and do
    not reveal it. The JSON has `words` and `mints`.
    """
    from dormouse.cashu.seed import Seed
    from dormouse.config.secrets import Secrets
    from dormouse.host.identity import load_secrets
    from dormouse.host.status import settings_of

    registry = o.open_registry(home)
    row = registry.get(agent)
    wallet = settings_of(registry.home, row)[0].wallet
    with registry.reading(agent) as tx:
        used = [url for (url,) in tx.rows("SELECT url FROM cashu_mints WHERE agent = :agent")]
    mints = list(dict.fromkeys([wallet.url or ""] * (wallet.kind == "cashu") + used))
    if not mints:
        raise UsageError(f"{row.name} has no Cashu wallet, so it has no recovery words.")
    text = Seed.of_agent(load_secrets(registry.home, row, Secrets())[0].secret_bytes()).words
    note(
        f"Whoever has these words can spend the agent's ecash. Restore them in a Cashu wallet, with {', '.join(mints)} "
        "as the mint, and send the money on from there: until then the agent counts it too."
    )
    result(as_json, {"words": text, "mints": mints}, text)
