"""What a drill has done and found. Any thread may add to it."""

import threading
from collections import Counter
from datetime import datetime
from enum import StrEnum
from typing import Literal

from highway_engine.drill.plan import Kind

Tally = Literal["conversations", "messages", "events", "bookings", "doubts", "parked"]


class Violation(StrEnum):
    MESSAGE_LOST = "Messages lost"
    MESSAGE_DOUBLED = "Messages doubled"
    MESSAGE_MISPLACED = "Messages out of order"
    BOOKING_DOUBLED = "Bookings doubled"
    BOOKING_UNAPPROVED = "Bookings unapproved"
    BOOKING_LOST = "Bookings lost"
    STREAM_GAP = "Stream gaps or repeats"
    REPLY_GARBLED = "Replies garbled"
    STEP_REPEATED = "Finished steps run again"
    STALE_WRITE = "Stale writes accepted"
    UNFINISHED = "Conversations unfinished"
    NO_RECOVERY = "Faults not recovered from"
    PROCESS_DIED = "Processes that died unasked"


class Report:
    def __init__(self) -> None:
        self.faults: Counter[Kind] = Counter()
        self.totals: Counter[Tally] = Counter()
        self.violations: list[tuple[Violation, str]] = []
        self.victims: dict[int, tuple[Kind, datetime]] = {}
        """What was done to which worker, by its process id, and when."""
        self._takeovers: dict[int, float] = {}
        self._lock = threading.Lock()

    def count(self, tally: Tally, amount: int = 1) -> None:
        with self._lock:
            self.totals[tally] += amount

    def violate(self, violation: Violation, detail: str) -> None:
        self.violations.append((violation, detail))

    def took_over(self, pid: int, seconds: float) -> None:
        with self._lock:
            self._takeovers[pid] = max(seconds, self._takeovers.get(pid, 0))

    def takeover_seconds(self, kind: Kind) -> list[float]:
        """For each such fault that cut off steps, how long the last of them was left lying."""
        return [took for pid, took in self._takeovers.items() if self.victims[pid][0] is kind]
