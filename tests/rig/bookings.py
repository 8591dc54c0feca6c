"""A booking service on loopback that counts calls and keys, and can be slow or hang."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def key(self):
        return self.headers["Idempotency-Key"]


@dataclass
class Answer:
    """A body of bytes is sent as it is, an iterator piece by piece, and anything else as JSON."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Bookings:
    """Each request is recorded on arrival, before any delay, as if the booking had been made.

    Set `delay` to be slow, call `hang()` to hold answers until `release()`, or set `respond` to a
    function from a Received to an Answer. If it gives None, the connection is dropped.
    """

    def __init__(self, tls=None):
        self.calls: list[Received] = []
        self.delay = 0.0
        self.respond = self._book
        self._arrival = threading.Condition()
        self._released = threading.Event()
        self._released.set()
        self._closed = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.bookings = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"HWE_ALLOW_HOSTS": "127.0.0.1"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self.release()
        self._server.shutdown()
        self._server.server_close()

    @property
    def count(self):
        return len(self.calls)

    @property
    def keys(self):
        return [call.key for call in self.calls]

    def tool(self, name="BookTicket", **fields):
        """An agent's tool that calls this service."""
        return {
            "name": name,
            "description": "Book one flight.",
            "parameters": {
                "type": "object",
                "properties": {"flight_id": {"type": "string"}},
                "required": ["flight_id"],
            },
            "confirm": True,
            "http": {"method": "POST", "url": f"{self.url}/tickets"},
        } | fields

    def hang(self):
        self._released.clear()

    def release(self):
        self._released.set()

    def wait_for_calls(self, count=1, timeout=60):
        with self._arrival:
            arrived = self._arrival.wait_for(lambda: self.count >= count, timeout)
        assert arrived, f"{self.count} of {count} calls arrived"

    def _book(self, call):
        """Like a real service, it gives the same ticket for the same key."""
        return Answer({"ticket": f"T{list(dict.fromkeys(self.keys)).index(call.key) + 1}"})

    def _receive(self, call):
        with self._arrival:
            self.calls.append(call)
            self._arrival.notify_all()
        self._closed.wait(self.delay)
        self._released.wait()
        return self.respond(call)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.bookings._receive(
            Received(self.command, self.path, self.headers, body)
        )
        if answer is None:
            return
        if isinstance(answer.body, Iterator):
            pieces, headers = answer.body, {}
        else:
            is_raw = isinstance(answer.body, bytes)
            pieces = [answer.body if is_raw else json.dumps(answer.body).encode()]
            headers = {} if is_raw else {"Content-Type": "application/json"}
            headers["Content-Length"] = len(pieces[0])
        try:
            self.send_response(answer.status)
            for name, value in (headers | answer.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.writelines(pieces)
        except OSError:  # the caller was killed, or gave up
            pass

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *_):
        pass
