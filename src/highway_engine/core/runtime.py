"""What executes runs. Clients' requests reach a runtime through the runs' logs."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from typing import Protocol

NATIVE = "native"
"""The name of the runtime that needs only PostgreSQL."""


class Runtime(Protocol):
    name: str
    """Stored with each run, so that no other runtime ever takes it."""

    can_fork: bool
    """Whether it can continue a run from a copy of the start of another run's log."""

    async def check(self) -> None:
        """Raise Unavailable if a run could not be started or reached now."""

    async def has_unlogged(self, run_id: str, signals: Collection[str]) -> bool:
        """Whether it has accepted a cancel, or one of these signals, that is not yet logged."""

    def worker(self) -> AbstractAsyncContextManager[object]:
        """Execute runs in this process until the block ends, then hand them over."""
