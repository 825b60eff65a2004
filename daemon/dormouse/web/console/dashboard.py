"""The dashboard's part of the API."""

from starlette.requests import Request

from dormouse.host.overview import overview
from dormouse.web.console.api import Call, Section
from dormouse.web.console.backend import Backend


class _Dashboard:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def agents(self, request: Request) -> object:
        return await self._backend.in_thread(lambda: overview(self._backend.host))


def _calls(backend: Backend) -> list[Call]:
    return [Call("GET", "/agents", _Dashboard(backend).agents)]


DASHBOARD = Section("Dashboard", "/", "dashboard", _calls)
