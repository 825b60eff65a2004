"""Runs one act of the operator's on real parts."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from dormouse.host.desk import Desk
    from dormouse.host.registry import Registry

T = TypeVar("T")


def at_desk(registry: "Registry", agent: str, act: "Callable[[Desk], Awaitable[T]]") -> T:
    import anyio

    from dormouse.app import open_services
    from dormouse.cli.asking import given_secrets
    from dormouse.host.desk import Desk
    from dormouse.host.identity import load_identity
    from dormouse.host.logs import start_logging

    row = registry.get(agent)
    identity = load_identity(registry.home, row, given_secrets())
    start_logging(quiet=True)

    async def main() -> T:
        async with open_services(registry.home) as services:
            return await act(Desk(services.context_for(row.id, identity)))

    return anyio.run(main)
