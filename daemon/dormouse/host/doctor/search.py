"""The check of search by meaning."""

import anyio

from dormouse.agent import Agent
from dormouse.config.search import DEFAULT_MODEL, OFF, has_search_extra
from dormouse.host.doctor.findings import Check, Finding
from dormouse.work.search import vector_rows
from dormouse.work.search.model_files import SearchModelError

PATIENCE_SECONDS = 60


async def check_search(agent: Agent) -> Finding | None:
    """None for an agent that has nothing to search. It fetches the model if need be, and embeds nothing."""
    check, settings, indexer = Check("search"), agent.identity.settings, agent.mind.searcher.indexer
    name = settings.mind.search_model
    if name in (DEFAULT_MODEL, OFF) and not await agent.store.read(vector_rows.has_rows):
        return None
    if indexer is None:
        if name == OFF:
            return check.ok("It goes by words alone, since mind.search_model is off.")
        if has_search_extra():
            return check.ok("It goes by words alone, since HF_HUB_OFFLINE forbids the download of the model.")
        install = "Install the `search` extra, as with `pip install '.[search]'`, to search by meaning too."
        if name == DEFAULT_MODEL:
            return check.ok(f"It goes by words alone. {install}")
        return check.warning("It goes by words alone, though mind.search_model names a model.", install)
    fix = f"Check the network, or name a folder that holds the model: `dormouse config {agent.identity.name} "
    fix += "mind.search_model=FOLDER`."
    try:
        with anyio.fail_after(PATIENCE_SECONDS):
            await indexer.model.open(settings.network.policy)
    except SearchModelError as error:
        return check.warning(f"It goes by words alone: {error}.", fix)
    except TimeoutError:
        return check.warning(f"It goes by words alone: {name} did not arrive in {PATIENCE_SECONDS} seconds.", fix)
    count = await agent.store.read(vector_rows.count_lacking)
    return check.ok(f"It goes by words, and by meaning with {name}." + f" Still to embed: {count:,}." * bool(count))
