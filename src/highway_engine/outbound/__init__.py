"""HTTP to addresses that a tenant or a model chose, guarded so that private hosts are refused."""

from highway_engine.outbound.addresses import Blocked
from highway_engine.outbound.connection import Connection
from highway_engine.outbound.fetch import Unreachable, fetch, parse_url
from highway_engine.outbound.proxy import ProxyRefused
from highway_engine.outbound.transport import GuardedTransport, OperatorsTransport

__all__ = [
    "Blocked",
    "Connection",
    "GuardedTransport",
    "OperatorsTransport",
    "ProxyRefused",
    "Unreachable",
    "fetch",
    "parse_url",
]
