"""Who is asking, and whether they may trouble the wallet again yet."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from dormouse.agent.rates import PerMinute, PerMinuteEach
from dormouse.network import is_public_address

IPV6_SUBSCRIBER_BITS = 56  # a home or a rented server gets this whole block, so it counts as one client


class Throttle:
    """Only granted requests are remembered, for a minute, so it never holds more than `in_all` clients."""

    def __init__(self, *, each: int, in_all: int) -> None:
        self._each = PerMinuteEach(each)
        self._all = PerMinute(in_all)

    def take(self, client: str, now: float) -> float:
        """0 if granted, else the seconds until it would be."""
        wait = max(self._each.wait_seconds(client, now), self._all.wait_seconds(now))
        if not wait:
            self._each.take(client, now)
            self._all.take(now)
        return wait


def client_of(peer: str, forwarded_for: Sequence[str]) -> str:
    """A peer on a private network is taken for the operator's proxy, which writes the header's last entry."""
    address = _address(peer)
    if address is not None and forwarded_for and not is_public_address(address):
        address = _address(forwarded_for[-1].rpartition(",")[2]) or address
    if isinstance(address, IPv6Address):
        return str(IPv6Network((int(address), IPV6_SUBSCRIBER_BITS), strict=False))
    return str(address)


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text.strip())
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
