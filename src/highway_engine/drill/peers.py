"""What the engine calls during a drill: a scripted model, and a booking service that counts."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from highway_engine.core.values import JsonObject, encode
from highway_engine.drill.report import Violation
from highway_engine.testing.model_server import (
    BackgroundServer,
    Call,
    ModelRequest,
    ModelServer,
    QuietHandler,
    Say,
)

SEARCH = "SearchFlights"
BOOK = "BookTicket"

# Long enough for faults to land in the middle of calls.
_SECONDS_PER_WORD = 0.04
_SECONDS_PER_TOOL = 0.15

_TOOL_FOR_VERB = {"Find": SEARCH, "Book": BOOK}


class Ledger:
    """The service ignores idempotency keys, so every request that reaches it is a ticket."""

    def __init__(self) -> None:
        self.tickets: Counter[str] = Counter()
        self.approved: set[str] = set()
        self._unapproved: list[str] = []
        self._lock = threading.Lock()

    def book(self, flight: str) -> None:
        with self._lock:
            self.tickets[flight] += 1
            if flight not in self.approved:
                self._unapproved.append(flight)

    def audit(self) -> Iterator[tuple[Violation, str]]:
        for flight, tickets in self.tickets.items():
            if tickets > 1:
                yield Violation.BOOKING_DOUBLED, f"{tickets} tickets for {flight}"
        for flight in self._unapproved:
            yield Violation.BOOKING_UNAPPROVED, flight


class Peers(BackgroundServer):
    def __init__(self, model: ModelServer) -> None:
        super().__init__(_Service)
        self.ledger = Ledger()
        self.env = model.env() | {"HWE_ALLOW_HOSTS": "127.0.0.1"}

    @classmethod
    @contextmanager
    def serving(cls) -> Iterator[Self]:
        with ModelServer() as model, cls(model) as peers:
            model.respond = _reply
            yield peers

    def agent(self) -> JsonObject:
        chat = {
            "task_id": "chat",
            "operator_type": "agent",
            "instructions": "You book flights.",
            "tools": [self._tool(SEARCH, confirm=False), self._tool(BOOK, confirm=True)],
        }
        return {"name": "drill", "tasks": {"chat": chat}}

    def _tool(self, name: str, *, confirm: bool) -> JsonObject:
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
            "http": {"method": "POST", "url": f"{self.url}/{name}"},
        }


class _Service(QuietHandler):
    server: Peers

    def do_POST(self) -> None:
        request = self.read_json()
        if self.path == f"/{BOOK}":
            self.server.ledger.book(request["flight"])
        self.send_response(200)
        self.end_headers()
        time.sleep(_SECONDS_PER_TOOL)
        self.wfile.write(encode(request))


def _reply(request: ModelRequest) -> Say:
    """No two replies are alike, so that a mixture of two attempts shows."""
    text = f"Reply {secrets.token_hex(3)} follows a {request.last['role']} message."
    verb, _, flight = request.last["content"].partition(" ")
    tool = _TOOL_FOR_VERB.get(verb) if request.tools else None
    return Say(text, [Call(tool, {"flight": flight})] if tool else [], _SECONDS_PER_WORD)
