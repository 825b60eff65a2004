"""Which agents the host looks at in each round, so that a round costs the same however many there are."""

from collections import OrderedDict
from itertools import islice

AGENTS_PER_ROUND = 10
NEWS_PER_ROUND = 2000  # when a relay goes, all have news


class Lookout:
    """Those with news come at once. The rest take turns, since a file can be edited without a word to anyone."""

    def __init__(self) -> None:
        self._line: OrderedDict[int, None] = OrderedDict()
        self._with_news: dict[int, None] = {}

    def add(self, agent_id: int) -> None:
        self._line[agent_id] = None

    def remove(self, agent_id: int) -> None:
        del self._line[agent_id]

    def note_news(self, agent_id: int) -> None:
        self._with_news[agent_id] = None

    def next_round(self) -> tuple[set[int], set[int]]:
        """Those whose turn it is, and those with news."""
        in_turn = list(islice(self._line, AGENTS_PER_ROUND))
        for agent_id in in_turn:
            self._line.move_to_end(agent_id)
        with_news = list(islice(self._with_news, NEWS_PER_ROUND))
        self._with_news = dict.fromkeys(islice(self._with_news, NEWS_PER_ROUND, None))
        return set(in_turn), {agent_id for agent_id in with_news if agent_id in self._line}
