"""A server on loopback that speaks Ollama's API and says what it is told to."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self, TypeAlias

from highway_engine.agents.rejections import PROBE
from highway_engine.core.values import Json, JsonObject, decode, encode


@dataclass
class Call:
    """The model calls a tool."""

    name: str
    arguments: Json = field(default_factory=dict)


@dataclass
class Say:
    """The model writes, a word at a time, and may call tools after that."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    delay: float = 0.0
    """Seconds before each word."""


@dataclass
class Fail:
    """The server answers with an HTTP error."""

    status: int = 500
    message: str = "scripted failure"


@dataclass
class ReceivedRequest:
    """A request as the server got it."""

    body: JsonObject
    messages: list[JsonObject]
    """Each has a `role` and `content`. A tool's result has the role `tool`."""

    @property
    def tools(self) -> list[str]:
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def last(self) -> JsonObject:
        return self.messages[-1]

    @property
    def is_probe(self) -> bool:
        return bool(self.last["content"] == PROBE.content)


Answer: TypeAlias = str | JsonObject | Call | list[Call] | Say | Fail
Responder: TypeAlias = Callable[[ReceivedRequest], Answer]


def words_of(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


class QuietHandler(BaseHTTPRequestHandler):
    """Logs nothing, and ignores a client that disconnects at any point."""

    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def read_json(self) -> Json:
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionResetError
        return decode(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class BackgroundServer(ThreadingHTTPServer):
    """Serves from a thread, for as long as it is entered."""

    request_queue_size = 1024
    block_on_close = False
    poll_seconds = 0.01
    """How soon it notices that it is to stop. Waking up costs CPU."""

    def __init__(self, handler: type[QuietHandler], port: int = 0, host: str = "127.0.0.1") -> None:
        super().__init__((host, port), handler)
        self.url = f"http://{host}:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(self.poll_seconds,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Ollama(QuietHandler):
    server: "ModelServer"

    def do_POST(self) -> None:
        body = self.read_json()
        if self.path == "/api/show":
            self.send_error(404)
            return
        answer = self.server.answer(ReceivedRequest(body, body["messages"]))
        self.send_response(answer.status if isinstance(answer, Fail) else 200)
        self.end_headers()
        if isinstance(answer, Fail):
            self._write({"error": answer.message})
            return
        for word in words_of(answer.text):
            time.sleep(answer.delay)
            self._write({"message": {"content": word}})
        calls = [{"function": {"name": c.name, "arguments": c.arguments}} for c in answer.calls]
        self._write({"message": {"tool_calls": calls}, "done": True})

    def _write(self, chunk: JsonObject) -> None:
        self.wfile.write(encode(chunk) + b"\n")


class ModelServer(BackgroundServer):
    """Each request takes the next answer of the script, or `respond(request)` if none is left."""

    def __init__(
        self, handler: type[QuietHandler] = _Ollama, port: int = 0, host: str = "127.0.0.1"
    ) -> None:
        super().__init__(handler, port, host)
        self.respond: Responder = lambda request: Fail(400, "the model's script has run out")
        self._script: deque[Answer | Responder] = deque()

    def env(self) -> dict[str, str]:
        """Settings that send every model call of an engine here, whichever model it names."""
        return {
            "HWE_MODEL": "ollama/scripted",
            "HWE_MODEL_MAP": "*=ollama/scripted",
            "HWE_FALLBACK_MODELS": "",
            "HWE_GUIDED": "never",
            "OLLAMA_HOST": self.url,
        }

    def script(self, *answers: Answer | Responder) -> None:
        """Add answers. A dict is written as JSON, and a function is given the request."""
        self._script.extend(answers)

    def answer(self, request: ReceivedRequest) -> Say | Fail:
        try:  # a script need not foresee the probe with which an agent looks into a rejection
            scripted = self.respond if request.is_probe else self._script.popleft()
        except IndexError:
            scripted = self.respond
        match scripted(request) if callable(scripted) else scripted:
            case str(text):
                return Say(text)
            case dict(value):
                return Say(encode(value).decode())
            case Call() as call:
                return Say(calls=[call])
            case list(calls):
                return Say(calls=calls)
            case answer:
                return answer
