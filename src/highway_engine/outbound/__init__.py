"""The only way out to an address that a tenant or a model chose."""

from highway_engine.outbound.addresses import Blocked
from highway_engine.outbound.fetch import Unreachable, fetch, parse_url
from highway_engine.outbound.transport import GuardedTransport, OperatorsTransport

__all__ = ["Blocked", "GuardedTransport", "OperatorsTransport", "Unreachable", "fetch", "parse_url"]
