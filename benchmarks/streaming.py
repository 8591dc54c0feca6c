"""Many replies at once, at 50 tokens a second each: their delay, and the CPU that a token takes.

The replies begin over two seconds. Delays are those of all tokens, from the model's write to the
client's read. CPU is for all that the turns take, from the user's message to the reply's end.

By default the model speaks Chat Completions, and one tenant reads events from one process.
`--way` changes one of these.
"""

import asyncio
import re
import resource
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import uuid4

import click
import httptools
import msgspec
import uvloop

from benchmarks.site import Highway, Site, cpu_seconds
from benchmarks.workflows import AGENT
from benchmarks.workloads import Figures
from highway_engine.store.embedded import postmaster_pid

RAMP_SECONDS = 2
FRAMEWORKS = ("pydantic_ai", "openai_agents", "langgraph")
CLIENTS = ("events", "user", "ag_ui", "ai_sdk", "two_tenants")
WAYS = (*CLIENTS, "ollama", "hosted", "split", "temporal", *FRAMEWORKS)

_TOKEN = re.compile(rb"<(\d+\.\d{4})>")
_DELTA = re.compile(rb'^data: .*"(message_delta|TEXT_MESSAGE_CONTENT|text-delta)".*', re.M)

Turn = Callable[[str], Awaitable["Recording"]]


class Recording(asyncio.Protocol):
    """A client that only notes when each part of a response came. It reads them afterwards."""

    def __init__(self) -> None:
        self._parts: list[tuple[float, bytes]] = []
        self._parser = httptools.HttpResponseParser(self)
        self.ended = asyncio.Event()

    @classmethod
    async def of(cls, site: Site, token: str, path: str, body: Any) -> "Recording":
        connect = asyncio.get_running_loop().create_connection
        socket, recording = await connect(cls, "127.0.0.1", site.port)
        data = msgspec.json.encode(body)
        head = f"POST /api/v1{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}"
        socket.write(b"%b\r\nContent-Length: %d\r\n\r\n%b" % (head.encode(), len(data), data))
        await recording.ended.wait()
        socket.close()
        return recording

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, data: bytes) -> None:
        self._parts.append((time.time(), data))

    def on_message_complete(self) -> None:
        self.ended.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.ended.set()

    def pieces(self) -> list[list[float]]:
        """For each delta, the delays of its tokens in milliseconds."""
        pieces, rest = [], b""
        for at, data in self._parts:
            lines, _, rest = (rest + data).rpartition(b"\n")
            for delta in _DELTA.finditer(lines):
                pieces.append([(at - float(sent)) * 1000 for sent in _TOKEN.findall(delta[0])])
        if not pieces:
            raise RuntimeError(b"".join(data for _, data in self._parts).decode())
        return pieces


async def open_chat(site: Site, api: Highway, way: str) -> Turn:
    agent, thread, token = way if way in FRAMEWORKS else AGENT["name"], uuid4().hex, api.token
    if way == "user":
        issued = await api.call("POST", f"/users/{thread}/tokens", workflows=[agent])
        token = issued["token"]
    if way not in ("ag_ui", "ai_sdk"):
        user = {"user_id": thread} if way == "user" else {}
        run = await api.call("POST", "/workflows", workflow_name=agent, **user)

    def turn(text: str) -> Awaitable[Recording]:
        message = {"id": uuid4().hex, "role": "user"}
        if way == "ag_ui":
            body = {"threadId": thread, "runId": thread, "messages": [message | {"content": text}]}
            return Recording.of(site, token, f"/agui/{agent}", body)
        if way == "ai_sdk":
            body = {
                "id": thread,
                "messages": [message | {"parts": [{"type": "text", "text": text}]}],
            }
            return Recording.of(site, token, f"/ai-sdk/{agent}", body)
        body = {"update_name": "user_message", "update_payload": {"message": text}}
        return Recording.of(
            site, token, f"/workflows/{run['workflow_run_id']}/updates/stream", body
        )

    return turn


async def start_engine(site: Site, way: str) -> list[int]:
    """The ids of its processes."""
    if way == "ollama":
        site.env |= {"HWE_MODEL": "ollama/scripted", "HWE_CONTEXT_TOKENS": "8192"}
        site.env["HWE_MODEL_CONCURRENCY"] = "2000"
        site.env["OLLAMA_HOST"] = site.model_url.removesuffix("/v1")
    elif way == "hosted":  # through Pydantic AI
        site.env |= {"HWE_MODEL": "grok/scripted", "XAI_BASE_URL": site.model_url}
        site.env["XAI_API_KEY"] = "none"
    elif way == "temporal":
        site.env["HWE_TEMPORAL_ADDRESS"] = await site.start_temporal()
    if way != "split":
        more = ("--import", "benchmarks.durable_agents") if way in FRAMEWORKS else ()
        return [(await site.serve(*more)).pid]
    pids = [(await site.serve("--no-worker")).pid, site.worker().pid]
    await site.wait_for_workers(1)
    return pids


async def measure(site: Site, replies: int, tokens: int = 500, way: str = "events") -> Figures:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    model = await site.start_model()
    engine = await start_engine(site, way)
    postgres = postmaster_pid(site.folder)
    api = await site.client()
    await (await open_chat(site, api, way))("stream 2")  # what is imported on first use
    first = await site.client("other") if way == "two_tenants" else api
    chats = [await open_chat(site, first, way)]
    for start in range(1, replies, 50):
        count = min(50, replies - start)
        chats += await asyncio.gather(*(open_chat(site, api, way) for _ in range(count)))

    async def reply(number: int, turn: Turn) -> Recording:
        await asyncio.sleep(RAMP_SECONDS * number / replies)
        return await turn(f"stream {tokens}")

    def cpu() -> tuple[float, float, float]:
        own = time.process_time() + cpu_seconds(model.pid)
        return sum(map(cpu_seconds, engine)), cpu_seconds(postgres), own

    before, start = cpu(), time.perf_counter()
    recordings = await asyncio.gather(*map(reply, range(replies), chats))
    seconds, after = time.perf_counter() - start, cpu()
    pieces = [piece for recording in recordings for piece in recording.pieces()]
    delays = [delay for piece in pieces for delay in piece]
    return {
        "median_ms": statistics.median(delays),
        "p99_ms": statistics.quantiles(delays, n=100)[-1],
        "engine_us_a_token": (after[0] - before[0]) / len(delays) * 1e6,
        "postgres_us_a_token": (after[1] - before[1]) / len(delays) * 1e6,
        "model_and_clients_us_a_token": (after[2] - before[2]) / len(delays) * 1e6,
        "tokens_a_delta": len(delays) / len(pieces),
        "tokens_lost": replies * tokens - len(delays),
        # Below 50, the model has fallen behind or replies have waited to begin.
        "tokens_a_second_each": tokens / (seconds - RAMP_SECONDS * (replies - 1) / replies),
    }


async def streaming(site: Site) -> Figures:
    """The delay from model to SSE client, and a token's CPU, with 1,000 replies at once."""
    return await measure(site, 1000)


async def _on_new_site(replies: int, tokens: int, way: str) -> Figures:
    async with Site.open() as site:
        return await measure(site, replies, tokens, way)


@click.command(help=__doc__)
@click.argument("replies", nargs=-1, type=click.IntRange(1))
@click.option("--tokens", default=500, show_default=True, help="In each reply.")
@click.option("--way", "ways", multiple=True, default=["events"], type=click.Choice(WAYS))
def main(replies: tuple[int, ...], tokens: int, ways: tuple[str, ...]) -> None:
    for way in ways:
        for count in replies or (1, 200, 1000, 2000):
            figures = uvloop.run(_on_new_site(count, tokens, way))
            shown = "  ".join(f"{name} {value:,.1f}" for name, value in figures.items())
            click.echo(f"{way} {count}: {shown}")


if __name__ == "__main__":
    main()
