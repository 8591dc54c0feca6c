"""What a site's faults and its customers tell each other, from their several threads."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from queue import SimpleQueue

from highway_engine.devtools.drill.audit import Log
from highway_engine.devtools.drill.plan import Kind


@dataclass
class SharedState:
    """Its times are those of `time.time`."""

    answered: list[float]
    """For each customer, when they sent the latest request that a worker has answered."""
    progress_at: float = 0
    """When a customer's stream last showed a step's completion."""
    victims: dict[int, tuple[Kind, float]] = field(default_factory=dict)
    """What was done to which worker, by its process id, and when."""
    withdrawals: SimpleQueue[Kind] = field(default_factory=SimpleQueue)
    """Cancels and stops, for the next customers who are asked to approve."""
    before_booking: SimpleQueue[Callable[[], None]] = field(default_factory=SimpleQueue)
    """For the next customer to call between an approval and its booking."""
    lost: dict[str, Log] = field(default_factory=dict)
    """The events that a promotion lost, by run, until the run's customer takes them."""
    lagging: threading.Lock = field(default_factory=threading.Lock)
    """Held from before a replica starts to lag until `lost` is known."""
    rolled_back_at: float = 0
    """Runs that began before this may have been parked by a broken release."""
