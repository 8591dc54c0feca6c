"""How much one worker takes on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capacity:
    busy_runs: int = 2000
    """With this many busy runs, the worker accepts more only into its reserve."""
    idle_runs: int = 2000
    idle_bytes: int = 256 * 2**20
    idle_seconds: float = 600
    drain_seconds: float = 25

    @property
    def reserve(self) -> int:
        """Extra slots for tenants with few busy runs, so that one tenant cannot block the rest."""
        return self.busy_runs // 10

    def share_of_reserve(self, taken: int) -> int:
        """A tenant with fewer busy runs than this may take another slot of the reserve.

        It is half of what is free, so each tenant leaves some for the next.
        """
        return max((self.reserve - taken + 1) // 2, 0)
