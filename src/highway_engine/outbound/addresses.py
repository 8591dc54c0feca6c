"""Which addresses may be reached: public ones, and what `HWE_ALLOW_HOSTS` names."""

import os
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from highway_engine.core.errors import EngineError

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


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)


def permitted(host: str, port: int, addresses: list[str]) -> list[str]:
    """Those of a host's addresses that may be reached. Raises Blocked if there are none."""
    entries = {entry.strip().lower() for entry in os.environ.get("HWE_ALLOW_HOSTS", "").split(",")}
    name = host.lower().removesuffix(".")
    in_url = f"[{name}]" if ":" in name else name
    if entries & {name, in_url, f"{in_url}:{port}"}:
        return addresses
    ranges = [entry for entry in entries if "/" in entry]
    usable = [a for a in addresses if is_public(ip_address(a)) or _in_any(a, ranges)]
    if not usable:
        raise Blocked(
            f"'{host}' is a private address, so the request to it was not sent. "
            "The server's operator can allow it by adding it to HWE_ALLOW_HOSTS."
        )
    return usable


def _in_any(address: str, ranges: list[str]) -> bool:
    try:
        return any(ip_address(address) in ip_network(entry, strict=False) for entry in ranges)
    except ValueError:
        raise Blocked(
            "The server's HWE_ALLOW_HOSTS has an entry that is not a host, a host:port "
            "or a range such as 10.0.0.0/8. Its operator must correct it."
        ) from None
