"""An instant scripted model behind OpenAI's wire format. Argument: the port.

It calls the `weather` tool, then answers. Asked to "stream N", it writes N tokens at 50 a second,
each of which is the time at which it was sent. Only that is also offered in Ollama's format.
"""

import asyncio
import os
import random
import sys
import time
from collections import defaultdict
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
        self._phases: list[dict[int, bytes]] = [{} for _ in range(PHASES)]
        self._endings: defaultdict[int, list[tuple[int, asyncio.Event]]] = defaultdict(list)
        self._ticks = 0
        self._ticker: asyncio.Task[None] | None = None

    async def write(self, transport: asyncio.Transport, tokens: int, form: bytes) -> None:
        """`form` is a token's bytes on the wire, with STAMP in place of its text."""
        socket, done = os.dup(transport.get_extra_info("socket").fileno()), asyncio.Event()
        os.set_blocking(socket, True)  # so that no write is partial
        first = self._ticks + 1 + random.randrange(PHASES)
        self._phases[first % PHASES][socket] = form
        self._endings[first + (tokens - 1) * PHASES].append((socket, done))
        if not self._ticker or self._ticker.done():
            self._ticker = asyncio.create_task(self._tick())
        await done.wait()

    async def _tick(self) -> None:
        due = time.time()
        while self._endings:
            due = max(due + 1 / TOKENS_PER_SECOND / PHASES, time.time() - 0.1)
            await asyncio.sleep(due - time.time())
            self._ticks += 1
            phase, stamp = self._phases[self._ticks % PHASES], b"<%.4f>" % time.time()
            tokens = {form: form.replace(STAMP.encode(), stamp) for form in set(phase.values())}
            for socket, form in phase.items():
                try:  # noqa: SIM105 (`suppress` is slower)
                    os.write(socket, tokens[form])
                except OSError:  # the engine has hung up
                    pass
            for socket, done in self._endings.pop(self._ticks, ()):
                del phase[socket]
                os.set_blocking(socket, False)
                os.close(socket)
                done.set()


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
