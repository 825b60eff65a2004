"""The operator's port: Prometheus metrics and an orchestrator's probes. It has no password, and changes nothing."""

from collections.abc import Iterable
from contextlib import suppress

import anyio
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from dormouse.errors import StorageError
from dormouse.host import metrics
from dormouse.host.host import Host
from dormouse.host.services import Services

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def metrics_app(host: Host) -> ASGIApp:
    one_at_a_time = anyio.Lock()

    async def scrape(request: Request) -> Response:
        async with one_at_a_time:
            live = [
                metrics.Live(agent_id, each.name, each.identity.settings if each.identity else None, each.report())
                for agent_id, each in host.supervisors.items()
            ]
            text = await anyio.to_thread.run_sync(_render, host.services, live, host.is_healthy)
        return Response(text, media_type=_CONTENT_TYPE)

    async def ready(request: Request) -> Response:
        return PlainTextResponse("ok\n") if host.is_healthy else PlainTextResponse("not healthy\n", 503)

    async def alive(request: Request) -> Response:
        """Apart from `ready`, because a restart does not mend a full disk."""
        return PlainTextResponse("ok\n")

    routes = [Route("/metrics", scrape), Route("/readyz", ready), Route("/livez", alive)]
    return Starlette(routes=routes, middleware=[Middleware(GZipMiddleware, compresslevel=1)])


def _render(services: Services, live: list[metrics.Live], is_healthy: bool) -> bytes:
    samples: list[metrics.Sample] = [("healthy", {}, False)]
    with suppress(StorageError):  # the scrape that says so must still get through
        samples = [("healthy", {}, is_healthy), *metrics.samples(services.home, live, int(services.clock()))]
    registry = CollectorRegistry()
    registry.register(_Scraped(samples))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _Scraped(Collector):
    def __init__(self, samples: Iterable[metrics.Sample]) -> None:
        self._families = {name: _family(name) for name in metrics.DESCRIPTIONS}
        for name, labels, value in samples:
            self._families[name].add_sample(metrics.PREFIX + name, dict(labels), float(value))

    def collect(self) -> Iterable[Metric]:
        return self._families.values()


def _family(name: str) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    return Metric(metrics.PREFIX + name.removesuffix("_total"), metrics.DESCRIPTIONS[name], kind)
