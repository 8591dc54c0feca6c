"""The scripted model, with three wire formats and the faults and quirks of real servers.

with ModelServer() as model:
    model.script(Call("Search", {"city": "Oslo"}), "Here is what I found.")
    start_worker(env=model.env())
"""

import json
import select
import socket
import threading
from dataclasses import dataclass, field

from highway_engine.testing import model_server as plain
from tests.rig.model_wires import FORMATS, neutral_messages


@dataclass
class Call(plain.Call):
    """Arguments that are a string are sent as they are, so they may be broken JSON."""

    id: str | None = None


@dataclass
class Say(plain.Say):
    """Each word of its text is one token."""

    thinking: str = ""
    signature: str = "scripted-signature"
    cut_after: int | None = None
    """Close the stream cleanly after this many tokens, with no end marker."""
    error_after: int | None = None
    """Send an error inside the stream after this many tokens."""
    hang_after: int | None = None
    """Go silent after this many tokens, until the client leaves or `gate` is set."""
    gate: threading.Event | None = None
    """Without `hang_after`, nothing is sent until it is set."""
    truncated: bool = False
    same_index: bool = False
    """Give every call index 0."""
    no_ids: bool = False
    usage: tuple[int, int] | None = None


@dataclass
class Chunks:
    """A stream that is given chunk by chunk, in the wire's own form."""

    chunks: list


@dataclass
class Fail(plain.Fail):
    retry_after: float | str | None = None
    headers: dict = field(default_factory=dict)
    body: object = None
    """In place of the wire's own form of an error."""


NO_TOOL_SUPPORT = Fail(400, "registry.ollama.ai/library/scripted does not support tools")
TOO_LONG = Fail(400, "the input length exceeds the context length")


@dataclass
class ReceivedRequest(plain.ReceivedRequest):
    """Its messages are the same for every wire: role, content, and tool_calls or tool_call_id."""

    wire: str
    headers: dict
    disconnected: threading.Event = field(default_factory=threading.Event)
    """Set if the client left before the reply's end."""


class ModelServer(plain.ModelServer):
    def __init__(self, port=0):
        super().__init__(_Handler, port)
        self.port = self.server_port
        self.requests = []
        self.refused = []
        """Why requests were refused for a tool call without its result, or the reverse."""
        self.respond = lambda request: Fail(400, "the model's script has run out")
        self.models = {"scripted": ["completion", "tools"]}
        self.shown = {}
        """What else `/api/show` says of any model."""
        self.most_at_once = 0
        self._active = 0
        self._changed = threading.Condition()
        self._closing = threading.Event()

    def __exit__(self, *exception):
        self._closing.set()
        super().__exit__()

    def env(self, provider="ollama"):
        return {
            "HWE_MODEL": f"{provider}/scripted",
            "OLLAMA_HOST": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "server-openai-key",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "server-anthropic-key",
        }

    def wait_for_requests(self, count, timeout=60):
        """Block until `count` requests have come, and return the last of them."""
        with self._changed:
            came = self._changed.wait_for(lambda: len(self.requests) >= count, timeout)
        assert came, f"the model got {len(self.requests)} requests, not {count}"
        return self.requests[count - 1]

    def answer(self, request):
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
            if problem := _unpaired(request.messages):
                self.refused.append(problem)
                return Fail(400, problem)
        answer = super().answer(request)
        return Say(**vars(answer)) if isinstance(answer, plain.Say) else answer

    def _count_active(self, change):
        with self._changed:
            self._active += change
            self.most_at_once = max(self.most_at_once, self._active)


def _unpaired(messages):
    waiting = set()
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return f"the tool result {message.get('tool_call_id')} answers no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return f"the tool calls {sorted(waiting)} have no result"
        else:
            waiting = {call["id"] for call in message.get("tool_calls", [])}
    return None


class _Handler(plain.QuietHandler):
    def do_GET(self):
        self._send_json(200, {"models": [{"name": name} for name in self.server.models]})

    def do_POST(self):
        model, body = self.server, self.read_json()
        if self.path == "/api/show":
            capabilities = model.models.get(body["model"], [])
            return self._send_json(200, {"capabilities": capabilities, **model.shown})
        if not (wire := FORMATS.get(self.path.partition("?")[0])):
            return self._send_json(404, {"error": f"no route {self.path}"})
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = ReceivedRequest(body, neutral_messages(body), wire.name, headers)
        model._count_active(1)
        try:
            answer = model.answer(request)
            if isinstance(answer, Fail):
                return self._fail(wire, answer)
            if isinstance(answer, Chunks):
                self._begin(wire)
                return self._write(wire, answer.chunks)
            return self._stream(wire, answer, request)
        except OSError:
            return request.disconnected.set()
        finally:
            model._count_active(-1)

    def _fail(self, wire, fail):
        pause = {} if fail.retry_after is None else {"retry-after": fail.retry_after}
        self._send_json(fail.status, fail.body or wire.error(fail.message), fail.headers | pause)

    def _send_json(self, status, value, headers=None):
        self.send_response(status)
        for name, header in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, str(header))
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def _stream(self, wire, say, request):
        if say.gate and say.hang_after is None:
            self._hang(say.gate)
        self._begin(wire)
        tokens = plain.words_of(say.text)
        usage = say.usage or (len(json.dumps(request.body)) // 4, len(tokens) + len(say.calls))
        self._write(wire, wire.opening(say, usage))
        for sent, token in enumerate([*tokens, None]):
            if sent == say.cut_after:
                return
            if sent == say.error_after:
                self._write(wire, [wire.error("the runner died")])
                return
            if sent == say.hang_after:
                self._hang(say.gate or threading.Event())
            if token is not None:
                self.server._closing.wait(say.delay)
                self._write(wire, [wire.token(token)])
        self._write(wire, wire.closing(say, usage))

    def _begin(self, wire):
        self.send_response(200)
        self.send_header("content-type", wire.content_type)
        self.end_headers()

    def _write(self, wire, chunks):
        self.wfile.write("".join(map(wire.frame, chunks)).encode(errors="backslashreplace"))

    def _hang(self, gate):
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        while not gate.wait(0.02):
            left = poll.poll(0) and not self.connection.recv(1, socket.MSG_PEEK)
            if left or self.server._closing.is_set():
                raise ConnectionResetError


def proposal(name, **arguments):
    """What a guided model writes to call a tool."""
    return json.dumps([{"name": name, "arguments": arguments}])
