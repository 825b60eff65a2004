"""Whether programs can reach what an agent sells over HTTP, for `status` and `doctor`."""

from dormouse.config.settings import Settings
from dormouse.host.pulse import Pulse

HOW_TO_SERVE = "Start the daemon with a port, as in `dormouse run --listen 8080`."


def http_trouble(name: str, settings: Settings, pulse: Pulse | None) -> tuple[str, str] | None:
    """What is wrong, and how to mend it."""
    if "http" not in settings.market.sell:
        return None
    if pulse and pulse.is_listening is False:
        return "market.sell has http, but the daemon listens on no port, so nothing is sold there.", HOW_TO_SERVE
    if settings.access.who != "anyone":
        trouble = f"market.sell has http, but access.who is {settings.access.who}, and buyers over HTTP have no key."
        return trouble, f"Run `dormouse config {name} access.who=anyone`, or take http out of market.sell."
    return None
