"""A circuit breaker: after enough failures in a row, calls are refused for a while."""

import msgspec

from highway_engine.core.errors import EngineError


class CircuitOpen(EngineError):
    """A circuit breaker is refusing calls, because too many failed in a row."""

    code = "circuit_open"
    retryable = True


class BreakerRules(msgspec.Struct, frozen=True):
    failure_threshold: int
    success_threshold: int
    isolation_seconds: float
    catch: list[str] | None
    ignore: list[str]

    def counts(self, error: Exception) -> bool:
        """Whether the error counts as a failure. Rules name its class, a base class or its code."""
        names = {kind.__name__ for kind in type(error).__mro__} | {getattr(error, "code", "")}
        is_caught = self.catch is None or not names.isdisjoint(self.catch)
        return is_caught and names.isdisjoint(self.ignore)
