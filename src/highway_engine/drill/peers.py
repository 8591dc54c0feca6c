"""What the engine calls during a drill: a scripted model, and a booking service that counts."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from highway_engine.core.values import JsonObject, decode, encode
from highway_engine.drill.report import Violation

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


class Peers(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.ledger = Ledger()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "HWE_MODEL": "ollama/scripted",
            "OLLAMA_HOST": self.url,
            "HWE_ALLOW_HOSTS": "127.0.0.1",
        }

    @classmethod
    @contextmanager
    def serving(cls) -> Iterator[Self]:
        with cls() as peers:
            threading.Thread(target=peers.serve_forever, daemon=True).start()
            try:
                yield peers
            finally:
                peers.shutdown()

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


class _Handler(BaseHTTPRequestHandler):
    server: Peers

    def handle(self) -> None:
        with suppress(ConnectionError):  # the caller was killed
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            return
        request = decode(body)
        if self.path == f"/{BOOK}":
            self.server.ledger.book(request["flight"])
        self.send_response(200)
        self.end_headers()
        if self.path == "/api/chat":
            for chunk in _reply(request):
                time.sleep(_SECONDS_PER_WORD)
                self.wfile.write(encode(chunk) + b"\n")
        else:
            time.sleep(_SECONDS_PER_TOOL)
            self.wfile.write(encode(request))

    def log_message(self, format: str, *args: object) -> None:
        pass


def _reply(request: JsonObject) -> Iterator[JsonObject]:
    """Ollama's stream. No two replies are alike, so that a mixture of two attempts shows."""
    last = request["messages"][-1]
    for word in f"Reply {secrets.token_hex(3)} follows a {last['role']} message.".split():
        yield {"message": {"content": f"{word} "}}
    verb, _, flight = last["content"].partition(" ")
    if request.get("tools") and verb in _TOOL_FOR_VERB:
        call = {"name": _TOOL_FOR_VERB[verb], "arguments": {"flight": flight}}
        yield {"message": {"tool_calls": [{"function": call}]}}
    yield {"done": True}
