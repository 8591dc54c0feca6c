"""An instant scripted model behind OpenAI's wire format. Argument: the port.

It calls the `weather` tool, then answers. Asked to "stream N", it writes N tokens at 50 a second,
each of which is the time at which it was sent.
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
        return await stream(request, int(last["content"].split()[1]))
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


async def stream(request: web.Request, tokens: int) -> web.StreamResponse:
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    start = time.time()
    for n in range(tokens):
        await asyncio.sleep(start + n / TOKENS_PER_SECOND - time.time())
        await response.write(chunk({"content": f"{time.time():.4f} "}, None))
    await response.write_eof(chunk({}, "stop") + END)
    return response


app = web.Application(client_max_size=2**26)
app.router.add_post("/v1/chat/completions", chat)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, loop=uvloop.new_event_loop())
