"""The settings that limit what tools may do, as `docs/reference/tools.md` lists them."""

# ruff: noqa: RUF009
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import Self

import httpx2

from highway_engine.settings.parsing import WrongValue, items, one_of, setting, url_with_scheme

_HOST_AND_PORT = re.compile(r"(?:([a-z0-9_.-]+?)\.?|\[(.+)\])(?::([0-9]{1,5}))?")
_SWITCH = dict.fromkeys(("on", "1", "true"), True) | dict.fromkeys(
    ("off", "0", "false", "no", "n", "f", "none", "never", "disable", "disabled"), False
)


@dataclass(frozen=True)
class AllowedHosts:
    """The private hosts that tenants may reach, and the way that their requests take."""

    hosts: frozenset[tuple[str, int | None]] = frozenset()
    """Names or addresses in lower case, each with its one allowed port, or None for any."""
    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    proxy: httpx2.URL | None = field(default=None, repr=False)
    without_proxy: "AllowedHosts | None" = None
    """The hosts that are reached directly, if they may be reached at all."""

    @classmethod
    def parse(cls, text: str) -> Self:
        entries = items(text.lower())
        try:
            hosts = frozenset(_host_and_port(entry) for entry in entries if "/" not in entry)
            return cls(hosts, tuple(ip_network(e, strict=False) for e in entries if "/" in e))
        except ValueError:
            raise WrongValue(
                "list hosts or ranges, with no scheme or wildcard, such as "
                "crm.internal,127.0.0.1:9000,10.1.0.0/16"
            ) from None


def _host_and_port(entry: str) -> tuple[str, int | None]:
    with suppress(ValueError):
        IPv6Address(entry)
        return entry, None
    found = _HOST_AND_PORT.fullmatch(entry)
    if not found or int(found[3] or 0) >= 2**16:
        raise ValueError(entry)
    if found[2]:
        IPv6Address(found[2])
    return found[1] or found[2], int(found[3]) if found[3] else None


def _smtp_url(text: str) -> httpx2.URL:
    if url := url_with_scheme(text, "smtp", "smtps"):
        return url
    raise WrongValue("look like smtp://user:password@host:587 or smtps://user:password@host")


def _proxy_url(text: str) -> httpx2.URL:
    if url := url_with_scheme(text, "http"):
        return url
    raise WrongValue("look like http://host:3128 or http://user:password@host:3128")


def _email_address(text: str) -> str:
    if "@" not in text:
        raise WrongValue("be an email address")
    return text


@dataclass(frozen=True, kw_only=True)
class ToolSettings:
    allowed_hosts: AllowedHosts = setting("HWE_ALLOW_HOSTS", AllowedHosts.parse, AllowedHosts())
    proxy: httpx2.URL | None = setting("HWE_PROXY", _proxy_url, secret=True)
    no_proxy: AllowedHosts | None = setting("HWE_NO_PROXY", AllowedHosts.parse)
    sandbox: bool = setting("HWE_SANDBOX", one_of(_SWITCH, "on or off"), True)
    shell_tenants: tuple[str, ...] = setting("HWE_SHELL_TENANTS", items, ())
    smtp_url: httpx2.URL | None = setting("HWE_SMTP_URL", _smtp_url, secret=True)
    smtp_from: str | None = setting("HWE_SMTP_FROM", _email_address)

    def __post_init__(self) -> None:
        # The proxy travels with the allowed hosts, so that no guarded request can miss it.
        routed = replace(self.allowed_hosts, proxy=self.proxy, without_proxy=self.no_proxy)
        object.__setattr__(self, "allowed_hosts", routed)
