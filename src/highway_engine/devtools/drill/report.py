"""What a drill has done and found. Any thread may add to it."""

import threading
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal

from highway_engine.devtools.drill.plan import Kind

Total = Literal[
    "conversations",
    "messages",
    "events",
    "bookings",
    "resolved",
    "parked",
    "refused",
    "cut",
    "lost",
    "resets",
]

_lock = threading.Lock()  # not in the report, which is sent between processes


class Violation(StrEnum):
    MESSAGE_LOST = "Messages lost"
    MESSAGE_DOUBLED = "Messages doubled"
    MESSAGE_MISPLACED = "Messages out of order"
    BOOKING_DOUBLED = "Bookings doubled"
    BOOKING_UNAPPROVED = "Bookings unapproved"
    BOOKING_WITHDRAWN = "Approvals or bookings after a withdrawal"
    BOOKING_LOST = "Bookings lost"
    DECISION_LOST = "Decisions lost"
    NEEDLESS_UNKNOWN_OUTCOME = "Outcomes unknown with no worker lost"
    STREAM_GAP = "Stream gaps or repeats"
    REPLY_GARBLED = "Replies garbled"
    STEP_REPEATED = "Finished steps run again"
    STALE_WRITE = "Stale writes accepted"
    UNFINISHED = "Conversations unfinished"
    NO_RECOVERY = "Faults not recovered from in time"
    PROCESS_DIED = "Processes that died unasked"


@dataclass
class Report:
    faults: Counter[Kind] = field(default_factory=Counter)
    totals: Counter[Total] = field(default_factory=Counter)
    violations: list[tuple[Violation, str]] = field(default_factory=list)
    recoveries: dict[tuple[Kind, float], float] = field(default_factory=dict)
    """The seconds that it took to get over a fault, by the fault's kind and time."""

    def count(self, total: Total, amount: int = 1) -> None:
        with _lock:
            self.totals[total] += amount

    def count_fault(self, kind: Kind) -> None:
        with _lock:
            self.faults[kind] += 1

    def violate(self, violation: Violation, detail: str) -> None:
        with _lock:
            self.violations.append((violation, detail))

    def recovered(self, kind: Kind, at: float, seconds: float) -> None:
        """Of several times for one fault, the longest counts."""
        with _lock:
            self.recoveries[kind, at] = max(seconds, self.recoveries.get((kind, at), 0))

    def recovery_seconds(self, kind: Kind) -> list[float]:
        return [seconds for (each, _), seconds in self.recoveries.items() if each is kind]

    def __add__(self, other: "Report") -> "Report":
        with _lock:
            return Report(
                self.faults + other.faults,
                self.totals + other.totals,
                self.violations + other.violations,
                self.recoveries | other.recoveries,
            )

    def copy(self) -> "Report":
        return self + Report()

    def counts(self) -> "Report":
        """A copy without the times, of which a long drill has thousands."""
        return replace(self, recoveries={}).copy()
