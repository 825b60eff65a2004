"""Tells whether a start would find everything as it was when an agent was put away."""

from hashlib import sha256
from importlib.metadata import version

from dormouse.config.secrets import Secrets
from dormouse.host.services import Services


def setup_of(services: Services, supplied: Secrets) -> str:
    """A digest of what an agent announces, saves or has scheduled, beyond what its own files and tables say."""
    plugins = services.adapters.plugins
    parts = (
        version("dormouse-agent"),
        services.public_url,
        services.keeps_address,
        supplied.present(),
        plugins.names,
        [(each.name, each.description, each.parameters, each.price_sats, each.command) for each in plugins.tools],
        [(each.name, each.event, each.schedule) for each in plugins.handlers],
    )
    return sha256(repr(parts).encode()).hexdigest()[:16]
