"""The supervisors of the agents that are loaded, or that have failed."""

from collections.abc import Callable
from functools import partial

from dormouse.config.secrets import Secrets
from dormouse.host.file_marks import FileMarks
from dormouse.host.lookout import Lookout
from dormouse.host.services import Services
from dormouse.host.supervisor import Return, Supervisor


class Crew:
    def __init__(self, services: Services, supplied: Secrets, shutdown_seconds: float) -> None:
        self.services, self.supplied, self.shutdown_seconds = services, supplied, shutdown_seconds
        self.files = FileMarks(services.home)
        self.lookout = Lookout()
        self.supervisors: dict[int, Supervisor] = {}
        self.on_news: Callable[[Supervisor], None] = lambda _: None

    def add(self, agent_id: int, name: str, returning: Return | None = None) -> Supervisor:
        on_news = partial(self._note_news, agent_id)
        supervisor = self.supervisors[agent_id] = Supervisor(
            self.services, agent_id, name, self.supplied, self.shutdown_seconds, on_news, self.files, returning
        )
        return supervisor

    def remove(self, agent_id: int) -> None:
        self.supervisors.pop(agent_id).cut_off()

    def _note_news(self, agent_id: int) -> None:
        self.lookout.note_news(agent_id)
        if supervisor := self.supervisors.get(agent_id):
            self.on_news(supervisor)
