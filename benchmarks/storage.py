"""What streamed replies cost to keep and to open, and what a page of steps costs in a long log."""

import asyncio
import random
import re
import statistics
from collections.abc import Awaitable, Callable
from uuid import uuid4

from benchmarks.console import page_milliseconds
from benchmarks.protocols import AGENT, NAME, mcp
from benchmarks.site import ROOT, Highway, Site
from benchmarks.workloads import Figures, milliseconds
from highway_engine import AsyncClient
from highway_engine.testing.model_server import ModelServer, Say

TOKENS_PER_SECOND = 50
_ROW_BYTES = "select sum(pg_column_size(events.*)) from events"
_DISK_BYTES = "select pg_total_relation_size('events')"
_QUEUED = "select count(*) from uncompacted_replies"
# The text is the manual's. A word counts as one token, though a model would make more of it.
_WORDS = re.findall(
    r"[A-Za-z']+[,.]?", " ".join(page.read_text() for page in sorted(ROOT.glob("docs/guides/*.md")))
)


def _prose(words: int) -> str:
    start = random.randrange(len(_WORDS) - words)
    return " ".join(_WORDS[start : start + words])


async def _until_compacted(site: Site) -> None:
    while await site.sql(_QUEUED):
        await asyncio.sleep(0.2)


async def reply_storage(site: Site) -> Figures:
    """Bytes a token of whole turns, with replies of 50, 250 and 1,000 tokens at 50 a second."""
    chats, figures = 40, {}
    with ModelServer() as model:
        model.respond = lambda request: Say(
            _prose(int(request.last["content"])), delay=1 / TOKENS_PER_SECOND
        )
        await site.serve(**model.env(), HWE_MODEL_CONCURRENCY=str(chats))
        client = await site.client()

        async def sizes() -> tuple[int, int]:
            await _until_compacted(site)
            await site.sql("vacuum full events")
            return await site.sql(_ROW_BYTES), await site.sql(_DISK_BYTES)

        for tokens in (50, 250, 1000):
            run_ids = [(await client.start(AGENT))["workflow_run_id"] for _ in range(chats)]
            await asyncio.gather(*(client.say(run_id, "1") for run_id in run_ids))
            before = await sizes()
            await asyncio.gather(*(client.say(run_id, str(tokens)) for run_id in run_ids))
            for name, old, new in zip(("rows", "disk"), before, await sizes(), strict=True):
                figures[f"{name}_{tokens}"] = (new - old) / chats / tokens
    return figures


async def open_chat(site: Site) -> Figures:
    """Milliseconds to open a chat of 500 streamed replies, through each interface."""
    with ModelServer() as model:
        model.respond = lambda request: Say(_prose(60), delay=0.0005)
        site.env |= model.env()
        server = await site.serve("--import", "benchmarks.unbatched")
        api = await site.client()
        await api.call("POST", "/workflows", workflow_definition=AGENT, execute=False)
        first = {"id": "first", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}
        await _read(api, f"/ai-sdk/{NAME}", {"id": "t", "messages": [first]})
        run_id = (await api.call("GET", f"/ai-sdk/{NAME}/t/messages"))["workflow_run_id"]
        for _ in range(499):
            await api.say(run_id, "Go on")
        await _until_compacted(site)
        path = f"/workflows/{run_id}"
        last_seq = (await api.call("GET", path))["last_seq"]
        figures = {"events": last_seq, "rows": await site.sql("select count(*) from events")}

        async def stream(query: str) -> None:
            async with api.http.get(f"{api.url}{path}/events/stream{query}") as response:
                seen = b""
                async for chunk in response.content.iter_any():
                    if b"id: %d\n" % last_seq in (seen := seen[-20:] + chunk):
                        return

        async with AsyncClient(api.url, api.token) as client:
            ways = {
                "stream_every_piece": lambda: stream(""),
                "stream": lambda: stream("?deltas=unfinished"),
                "history_query": lambda: api.call("GET", f"{path}/query?variable=history"),
                "client_history": client.chat(run_id).history,
                "ai_sdk": lambda: _read(api, f"/ai-sdk/{NAME}/t/messages"),
                "ag_ui": lambda: _read(
                    api, f"/agui/{NAME}", {"threadId": "t", "runId": uuid4().hex, "messages": []}
                ),
            }
            for name, way in ways.items():
                figures[f"{name}_ms"] = await _median_milliseconds(way, 3)
        figures["console_ms"] = await page_milliseconds(
            api, f"runs/{run_id}", ".transcript > :nth-child(1000)"
        )

        model.respond = lambda request: "Yes."
        figures["mcp_turn_ms"] = await _median_milliseconds(mcp(api, run_id, "2025-11-25"))
        server.terminate()
        server.wait()
        await site.serve(HWE_IDLE_RUNS="0")
        figures["cold_turn_ms"] = await _median_milliseconds(lambda: api.say(run_id, "Still?"))
    return figures


async def steps_page(site: Site) -> Figures:
    """Milliseconds for a page of 100 steps, in logs of 1,000 to 100,000 events."""
    await site.serve()
    client, figures = await site.client(), {}
    for size in (1_000, 10_000, 100_000):
        run_id = (await client.start("fan_out", 600, width=size // 2))["workflow_run_id"]
        path = f"/workflows/{run_id}/steps?page_size=100"
        figures[f"first_read_{size}"] = await milliseconds(client.call("GET", path))
        queries = {"page": "", "last_page": f"&page={size // 200}", "failed": "&status=failed"}
        for name, query in queries.items():
            figures[f"{name}_{size}"] = await _median_milliseconds(
                lambda url=path + query: client.call("GET", url)
            )
    return figures


async def _median_milliseconds(action: Callable[[], Awaitable[object]], times: int = 11) -> float:
    return statistics.median([await milliseconds(action()) for _ in range(times)])


async def _read(api: Highway, path: str, body: object = None) -> None:
    method = "POST" if body else "GET"
    async with api.http.request(method, api.url + path, json=body, raise_for_status=True) as answer:
        await answer.read()
