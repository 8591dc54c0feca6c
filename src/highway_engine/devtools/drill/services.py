"""What the engine calls during a drill: a scripted model, and a booking service that counts."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from highway_engine.core.values import JsonObject, encode
from highway_engine.devtools.drill.report import Report, Violation
from highway_engine.testing.model_server import (
    BackgroundServer,
    Call,
    ModelServer,
    QuietHandler,
    ReceivedRequest,
    Say,
)

SEARCH = "SearchFlights"
BOOK = "BookTicket"
OPENING_SECONDS = 0.05
"""Each run begins with a timer, which a wrong clock would set for the wrong time."""

# Long enough for faults to land in the middle of calls.
_SECONDS_PER_WORD = 0.15
_SECONDS_PER_TOOL = 0.4
_LONGEST_HOLD_SECONDS = 20  # less than a tool's time-out

_POLL_SECONDS = 0.5

_TOOL_FOR_VERB = {"Find": SEARCH, "Book": BOOK}


class Ledger:
    """The service ignores idempotency keys, so every request that reaches it is a ticket."""

    def __init__(self, report: Report) -> None:
        self.tickets: Counter[str] = Counter()
        self.approved: set[str] = set()
        self._withdrawn: set[str] = set()
        self._report = report
        self._lock = threading.Lock()

    def book(self, flight: str) -> None:
        with self._lock:
            self.tickets[flight] += 1
            self._report.count("bookings")
            if self.tickets[flight] > 1:
                self._report.violate(Violation.BOOKING_DOUBLED, f"another ticket for {flight}")
            if flight not in self.approved:
                self._report.violate(Violation.BOOKING_UNAPPROVED, flight)
            self._check_withdrawal(flight)

    def withdraw(self, flight: str) -> None:
        """It must have no ticket, now or later: a frozen worker may call long afterwards."""
        with self._lock:
            self._withdrawn.add(flight)
            self._check_withdrawal(flight)

    def _check_withdrawal(self, flight: str) -> None:
        if flight in self._withdrawn and self.tickets[flight]:
            self._report.violate(Violation.BOOKING_WITHDRAWN, f"a ticket for {flight}")


class FakeServices(BackgroundServer):
    poll_seconds = _POLL_SECONDS

    def __init__(self, model: ModelServer, report: Report, host: str) -> None:
        super().__init__(_Service, host=host)
        self.ledger = Ledger(report)
        self.env = model.env() | {"HWE_ALLOW_HOSTS": host, "DRILL_SERVICE_URL": self.url}
        self._holding, self._may_answer = threading.Event(), threading.Event()
        self._may_answer.set()

    @classmethod
    @contextmanager
    def serving(cls, report: Report, host: str = "127.0.0.1") -> Iterator[Self]:
        model = ModelServer(host=host)
        model.respond, model.poll_seconds = _reply, _POLL_SECONDS
        with model, cls(model, report, host) as services:
            yield services

    @contextmanager
    def holding_bookings(self) -> Iterator[threading.Event]:
        """Bookings are made, but not answered until the block ends. The first sets the event."""
        self._holding.clear()
        self._may_answer.clear()
        try:
            yield self._holding
        finally:
            self._may_answer.set()

    def book(self, flight: str) -> None:
        self.ledger.book(flight)
        self._holding.set()
        self._may_answer.wait(_LONGEST_HOLD_SECONDS)


def agent_fields(service_url: str) -> JsonObject:
    """The customers' agent, as a definition and `Agent` both take it."""
    return {
        "instructions": "You book flights.",
        "tools": [
            _tool(service_url, SEARCH, confirm=False),
            _tool(service_url, BOOK, confirm=True),
        ],
        "approval_timeout_seconds": 3600,  # only a wrong clock lets it pass
    }


def definition(service_url: str) -> JsonObject:
    """`workflows.py` has the same in Python."""
    pause = {"task_id": "pause", "operator_type": "wait", "wait_for": OPENING_SECONDS}
    chat = {"task_id": "chat", "operator_type": "agent", "dependencies": ["pause"]}
    return {"name": "drill", "tasks": {"pause": pause, "chat": chat | agent_fields(service_url)}}


def _tool(service_url: str, name: str, *, confirm: bool) -> JsonObject:
    return {
        "name": name,
        "description": "Takes a flight's number.",
        "parameters": {
            "type": "object",
            "properties": {"flight": {"type": "string"}},
            "required": ["flight"],
        },
        "confirm": confirm,
        "repeatable": not confirm,
        "http": {"method": "POST", "url": f"{service_url}/{name}"},
    }


class _Service(QuietHandler):
    server: FakeServices

    def do_POST(self) -> None:
        request = self.read_json()
        if self.path == f"/{BOOK}":
            self.server.book(request["flight"])
        self.send_response(200)
        self.end_headers()
        time.sleep(_SECONDS_PER_TOOL)
        self.wfile.write(encode(request))


def _reply(request: ReceivedRequest) -> Say:
    """No two replies are alike, so that a mixture of two attempts shows."""
    text = f"Reply {secrets.token_hex(3)}."
    verb, _, flight = request.last["content"].partition(" ")
    tool = _TOOL_FOR_VERB.get(verb) if request.tools else None
    return Say(text, [Call(tool, {"flight": flight})] if tool else [], _SECONDS_PER_WORD)
