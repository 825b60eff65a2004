"""The operator's port: Prometheus metrics and an orchestrator's probes. It has no password, and changes nothing."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import anyio
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from dormouse.base.errors import StorageError
from dormouse.host import metrics
from dormouse.host.host import Host
from dormouse.host.services import Services

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def metrics_app(host: Host) -> ASGIApp:
    one_at_a_time = anyio.Lock()

    async def scrape(request: Request) -> Response:
        async with one_at_a_time:
            reports = host.reports()
            text = await anyio.to_thread.run_sync(_render, host.services, reports, host.is_healthy)
        return Response(text, media_type=_CONTENT_TYPE)

    async def ready(request: Request) -> Response:
        return PlainTextResponse("ok\n") if host.is_healthy else PlainTextResponse("not healthy\n", 503)

    async def alive(request: Request) -> Response:
        """Apart from `ready`, because a restart does not mend a full disk."""
        return PlainTextResponse("ok\n")

    routes = [Route("/metrics", scrape), Route("/readyz", ready), Route("/livez", alive)]
    return Starlette(routes=routes, middleware=[Middleware(GZipMiddleware, compresslevel=1)])


def _render(services: Services, reports: Mapping[int, metrics.Report], is_healthy: bool) -> bytes:
    try:
        found = metrics.figures(services.home, reports, int(services.clock()))
    except StorageError:  # the scrape that says so must still get through
        found, is_healthy = metrics.Figures([], [], []), False
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    text = _exposition([("healthy", {}, is_healthy), *found.samples], found.agents, found.columns)
    return text.encode() + generate_latest(registry)


def _exposition(
    samples: Iterable[metrics.Sample], agents: Sequence[str] = (), columns: Iterable[metrics.Column] = ()
) -> str:
    """prometheus_client checks and escapes every name of every series anew, which was most of a fleet's scrape."""
    families = {name: [_heading(name)] for name in metrics.DESCRIPTIONS}
    for name, labels, value in samples:
        pairs = ",".join(map(_label, labels.items()))
        families[name].append(f"{metrics.PREFIX}{name}{pairs and f'{{{pairs}}}'} {_figure(value)}\n")
    owners = [_label(("agent", agent)) for agent in agents]
    for name, labels, values in columns:
        start, rest = f"{metrics.PREFIX}{name}{{", "".join(f",{_label(pair)}" for pair in labels.items())
        ends = {value: f"{rest}}} {_figure(value)}\n" for value in set(values) if value is not None}
        lines = [f"{start}{owner}{ends[v]}" for owner, v in zip(owners, values, strict=True) if v is not None]
        families[name].append("".join(lines))
    return "".join(chain.from_iterable(families.values()))


def _figure(value: float) -> str:
    return "+Inf" if value == math.inf else str(float(value))


def _heading(name: str) -> str:
    full_name, kind = metrics.PREFIX + name, "counter" if name.endswith("_total") else "gauge"
    return f"# HELP {full_name} {metrics.DESCRIPTIONS[name]}\n# TYPE {full_name} {kind}\n"


def _label(pair: tuple[str, str]) -> str:
    return f'{pair[0]}="{pair[1].translate(_ESCAPES)}"'
