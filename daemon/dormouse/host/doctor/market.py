"""The check of selling over HTTP."""

from dormouse.config.identity import Identity
from dormouse.host.doctor.findings import Check, Finding
from dormouse.host.market_status import HOW_TO_SERVE, http_trouble
from dormouse.host.pulse import Pulse


def check_market(identity: Identity, pulse: Pulse | None) -> list[Finding]:
    check, path = Check("market"), f"/skills/{identity.name}"
    if "http" not in identity.settings.market.sell:
        return []
    if trouble := http_trouble(identity.name, identity.settings, pulse):
        return [check.warning(*trouble)]
    if pulse is None:
        return [check.warning(f"No daemon serves {path}.", HOW_TO_SERVE)]
    return [check.ok(f"Its catalogue is at {path}, on the daemon's --listen port.")]
