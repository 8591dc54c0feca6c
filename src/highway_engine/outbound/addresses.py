"""Which addresses may be reached: public ones, and what `HWE_ALLOW_HOSTS` names."""

from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from highway_engine.core.errors import EngineError
from highway_engine.settings import AllowedHosts

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# `is_global` is true for parts of these on some supported version of Python.
_NOT_PUBLIC = tuple(
    ip_network(network)
    for network in (
        "168.63.129.16/32",  # Azure's host agent
        "192.0.0.0/24",  # protocol assignments, and Oracle Cloud's metadata
        "192.88.99.0/24",  # 6to4 relays
        "224.0.0.0/4",  # multicast
        "2001::/23",  # protocol assignments, such as Teredo tunnels
        "2002::/16",  # 6to4 tunnels
        "3fff::/20",  # documentation
    )
)


class Blocked(EngineError):
    """The host is private, and the operator has not allowed it."""

    code = "address_blocked"


@lru_cache(maxsize=1024)
def is_address(host: str) -> bool:
    """Whether this is an address in its usual spelling, which everyone reads the same way."""
    try:
        return str(ip_address(host)) == host and "%" not in host
    except ValueError:
        return False


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)


def is_named(host: str, port: int, listed: AllowedHosts) -> bool:
    name = host.lower().removesuffix(".")
    return bool(listed.hosts & {(name, None), (name, port)})


def bypasses_proxy(host: str, port: int, addresses: list[str], allowed: AllowedHosts) -> bool:
    if (direct := allowed.without_proxy) is None:
        return False
    return is_named(host, port, direct) or all(
        any(ip_address(address) in network for network in direct.networks) for address in addresses
    )


def permitted(host: str, port: int, addresses: list[str], allowed: AllowedHosts) -> list[str]:
    """Those of a host's addresses that may be reached. Raises Blocked if there are none."""
    if is_named(host, port, allowed):
        return addresses

    def is_usable(address: IPv4Address | IPv6Address) -> bool:
        return is_public(address) or any(address in network for network in allowed.networks)

    usable = [address for address in addresses if is_usable(ip_address(address))]
    if not usable:
        raise Blocked(
            f"'{host}' is a private address, so the request to it was not sent. "
            "The server's operator can allow it by adding it to HWE_ALLOW_HOSTS."
        )
    return usable
