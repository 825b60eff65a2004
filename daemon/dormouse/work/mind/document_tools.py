"""The tool that searches the owner's documents."""

from pydantic import Field

from dormouse.jobs.rights import Act
from dormouse.work import documents
from dormouse.work.mind.actions import Result
from dormouse.work.mind.toolkit import Arguments, Tick, built_in
from dormouse.work.search.searcher import Searcher


class _Query(Arguments):
    words: str = Field(min_length=1, max_length=500)


class DocumentTools:
    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher

    @built_in(Act.SEARCH_DOCUMENTS, _Query, "Search your documents. Name the source of what you use.")
    async def search_documents(self, tick: Tick, arguments: _Query) -> Result:
        private = tick.situation.rights.sees_private
        found = await self._searcher.passages(arguments.words, private=private, limit=documents.PASSAGES_FOUND)
        text = documents.cited(found) or "No passage matches. Try other words."
        return Result(text, untrusted=any(passage.untrusted for passage in found))


TOOLS = (DocumentTools.search_documents,)
