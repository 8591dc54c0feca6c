"""An instant scripted model behind OpenAI's wire format. Argument: the port.

It calls the `weather` tool, then answers. Asked to "stream N", it writes N tokens at 50 a second,
each of which is the time at which it was sent. Only that is also offered in Ollama's format.
"""

import asyncio
import sys
import time
from typing import Any
from uuid import uuid4

import msgspec
import uvloop
from aiohttp import web

from benchmarks.workloads import ANSWER

TOKENS_PER_SECOND = 50
PHASES = 10
STAMP = f"<{time.time():.4f}>"
USAGE = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
END = b"data: [DONE]\n\n"


def completion(field: str, message: dict[str, Any], finish: str | None) -> bytes:
    choice = {"index": 0, field: {"role": "assistant", **message}, "finish_reason": finish}
    usage = USAGE if finish else None
    kind = "chat.completion.chunk" if field == "delta" else "chat.completion"
    about = {"id": "scripted", "object": kind, "created": 1, "model": "scripted"}
    return msgspec.json.encode({"choices": [choice], "usage": usage, **about})


def chunk(message: dict[str, Any], finish: str | None) -> bytes:
    return b"data: %b\n\n" % completion("delta", message, finish)


async def chat(request: web.Request) -> web.StreamResponse:
    asked = msgspec.json.decode(await request.read())
    last = asked["messages"][-1]
    if isinstance(last["content"], str) and last["content"].startswith("stream "):
        token, end = chunk({"content": STAMP}, None), chunk({}, "stop") + END
        return await stream(request, int(last["content"].split()[1]), token, end)
    message, finish = {"content": ANSWER}, "stop"
    if last["role"] == "user" and asked.get("tools"):
        function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
        call = {"index": 0, "id": uuid4().hex, "type": "function", "function": function}
        message, finish = {"content": "", "tool_calls": [call]}, "tool_calls"
    if asked.get("stream"):
        return web.Response(body=chunk(message, finish) + END, content_type="text/event-stream")
    return web.Response(
        body=completion("message", message, finish), content_type="application/json"
    )


class Writers:
    """Sends each open reply's next token, in a write of its own, from one timer for them all.

    A task and a sleep for each token would take the cores from the engine.
    """

    def __init__(self) -> None:
        self._phases: list[dict[asyncio.Future[None], list[Any]]] = [{} for _ in range(PHASES)]
        self._added = 0
        self._ticker: asyncio.Task[None] | None = None

    def write(self, socket: asyncio.Transport, tokens: int, form: bytes) -> asyncio.Future[None]:
        """`form` is a token's bytes on the wire, with STAMP in place of its text."""
        done = asyncio.get_running_loop().create_future()
        self._added += 1
        self._phases[self._added % PHASES][done] = [socket, tokens, form]
        if not self._ticker or self._ticker.done():
            self._ticker = asyncio.create_task(self._tick())
        return done

    async def _tick(self) -> None:
        due = time.time()
        while any(self._phases):
            for phase in self._phases:
                due = max(due + 1 / TOKENS_PER_SECOND / PHASES, time.time() - 0.1)
                await asyncio.sleep(due - time.time())
                token, written = b"<%.4f>" % time.time(), {}
                for done, reply in list(phase.items()):
                    socket, left, form = reply
                    if not left or socket.is_closing():
                        del phase[done]
                        done.set_result(None)
                        continue
                    if form not in written:
                        written[form] = form.replace(STAMP.encode(), token)
                    socket.write(written[form])
                    reply[1] -= 1


async def stream(request: web.Request, tokens: int, token: bytes, end: bytes) -> web.StreamResponse:
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await writers.write(request.transport, tokens, b"%x\r\n%b\r\n" % (len(token), token))
    await response.write_eof(end)
    return response


async def ollama(request: web.Request) -> web.StreamResponse:
    def line(text: str, **more: Any) -> bytes:
        about = {"model": "scripted", "created_at": "2026-01-01T00:00:00.000000000Z"}
        message = {"role": "assistant", "content": text}
        return msgspec.json.encode({**about, "message": message, **more}) + b"\n"

    tokens = int((await request.json())["messages"][-1]["content"].split()[1])
    return await stream(request, tokens, line(STAMP, done=False), line("", done=True))


writers = Writers()
app = web.Application(client_max_size=2**26)
app.router.add_post("/v1/chat/completions", chat)
app.router.add_post("/api/chat", ollama)
loop = uvloop.new_event_loop()
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), backlog=4096, print=None, loop=loop)
