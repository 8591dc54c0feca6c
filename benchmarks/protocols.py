"""What an agent's turn costs through each protocol and client, against the plain API.

The turn is the cheapest there is: one call of an instant model.
Each way has a conversation of its own, and they take turns, so that noise falls on all alike.
AG-UI and the AI SDK send their whole history with each request, as their clients do.
"""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from uuid import uuid4

import click
import msgspec
import psutil
import uvloop

from benchmarks.site import Highway, Site
from benchmarks.workloads import ANSWER, Figures
from highway_engine import AsyncClient, Client

QUESTION = "Weather in Oslo?"
MEASURED_TURNS = 40
NAME = "talker"
AGENT = {"name": NAME, "tasks": {"chat": {"operator_type": "agent", "instructions": "Answer."}}}

Turn = Callable[[], Awaitable[str]]
"""Takes one turn, and returns something that holds the answer."""


class Thread:
    """The history of a protocol's client, kept as JSON text so that the client costs little."""

    def __init__(self, api: Highway, path: str, fields: Callable[[], dict]) -> None:
        self._api, self._url, self._fields = api, f"{api.url}/{path}/{NAME}", fields
        self._history = bytearray()

    def add(self, message: dict) -> None:
        self._history += msgspec.json.encode(message) + b","

    async def post(self) -> str:
        head = msgspec.json.encode(self._fields())[:-1]
        body = b'%b,"messages":[%b]}' % (head, memoryview(self._history)[:-1])
        async with self._api.http.post(self._url, data=body) as response:
            return await response.text()


def ag_ui(api: Highway) -> Turn:
    state = {}
    thread = Thread(api, "agui", lambda: {"threadId": "a", "runId": uuid4().hex, "state": state})

    async def turn() -> str:
        thread.add({"id": (id := uuid4().hex), "role": "user", "content": QUESTION})
        frames, state["bookmark"] = await thread.post(), {"last_message_id": id}
        thread.add({"id": uuid4().hex, "role": "assistant", "content": ANSWER})
        return frames

    return turn


def ai_sdk(api: Highway) -> Turn:
    thread = Thread(api, "ai-sdk", lambda: {"id": "b", "trigger": "submit-message"})

    async def turn() -> str:
        id, step = uuid4().hex, {"type": "step-start"}
        thread.add({"id": id, "role": "user", "parts": [{"type": "text", "text": QUESTION}]})
        frames = await thread.post()
        parts = [step, {"type": "text", "text": ANSWER, "state": "done"}]
        metadata = {"workflowRunId": id, "status": "answered"}
        thread.add({"id": f"{id}-reply", "role": "assistant", "metadata": metadata, "parts": parts})
        return frames

    return turn


def mcp(api: Highway, run_id: str, version: str) -> Turn:
    """Over the same HTTP client as the plain API, so that only the server is compared."""
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": version}
    headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "send_message"}
    meta = {"protocolVersion": version, "clientCapabilities": {}}
    params = {
        "name": "send_message",
        "arguments": {"run_id": run_id, "message": QUESTION},
        "_meta": {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()},
    }
    if version < "2026":
        del params["_meta"]
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    async def turn() -> str:
        async with api.http.post(f"{api.url}/mcp", json=body, headers=headers) as response:
            return await response.text()

    return turn


async def ways(api: Highway, stack: AsyncExitStack) -> dict[str, Turn]:
    async def start() -> str:
        return (await api.start(AGENT))["workflow_run_id"]

    run_id = await start()
    client = stack.enter_context(Client(api.url, api.token))
    async_client = await stack.enter_async_context(AsyncClient(api.url, api.token))
    sent, streamed = client.start_chat(NAME), client.start_chat(NAME)
    awaited, async_streamed = [await async_client.start_chat(NAME) for _ in range(2)]

    async def send() -> str:
        return sent.send(QUESTION).text

    async def stream() -> str:
        return list(streamed.stream(QUESTION))[-1].text

    async def async_send() -> str:
        return (await awaited.send(QUESTION)).text

    async def async_stream() -> str:
        return [event async for event in async_streamed.stream(QUESTION)][-1].text

    return {
        "plain": lambda: api.agent_turn(run_id),
        "ag_ui": ag_ui(api),
        "ai_sdk": ai_sdk(api),
        "mcp": mcp(api, await start(), "2026-07-28"),
        "mcp_2025": mcp(api, await start(), "2025-11-25"),
        "client": send,
        "client_stream": stream,
        "async": async_send,
        "async_stream": async_stream,
    }


def cpu_seconds(processes: list[psutil.Process]) -> Counter[Path]:
    """By thread, from the scheduler's own count, since `times` goes in steps of 10 ms."""
    used: Counter[Path] = Counter()
    for process in processes:
        with suppress(OSError):  # it has ended
            for counts in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
                used[counts] = int(counts.read_text().split()[0]) / 1e9
    return used


async def measure(turn: Turn, servers: list[psutil.Process]) -> dict[str, float]:
    """The seconds that a turn takes, and the CPU seconds of the client and all servers."""
    before, own, began = cpu_seconds(servers), time.process_time(), time.perf_counter()
    if ANSWER not in (answer := await turn()):
        raise RuntimeError(answer)
    seconds, own = time.perf_counter() - began, time.process_time() - own
    return {"time": seconds, "cpu": own + (cpu_seconds(servers) - before).total()}


async def protocols(site: Site, lengths: tuple[int, ...]) -> Figures:
    await site.start_model()
    await site.serve()
    figures: Figures = {}
    async with AsyncExitStack() as stack:
        turns, taken = await ways(await site.client(), stack), 0
        for length in lengths:
            for _ in range(taken, length):
                for turn in turns.values():
                    await turn()
            taken = length + MEASURED_TURNS
            postgres = psutil.Process(await site.sql("select min(pid) from pg_stat_activity"))
            servers = [*postgres.parent().children(), *psutil.Process().children()]
            samples = defaultdict(list)
            for _ in range(MEASURED_TURNS):
                for name, turn in turns.items():
                    for unit, value in (await measure(turn, servers)).items():
                        samples[name, unit].append(value)
            for (name, unit), values in samples.items():
                median, plain = map(statistics.median, (values, samples["plain", unit]))
                figures[f"{name}_{length}_{unit}"] = median / plain
                figures[f"plain_{length}_{unit}"] = plain * 1000
    return figures


@click.command()
@click.argument("lengths", nargs=-1, type=int)
def main(lengths: tuple[int, ...]) -> None:
    """Measure at these turns, by default 50 and 1,500: `plain` in ms, the rest as multiples."""

    async def run() -> Figures:
        async with Site.open() as site:
            return await protocols(site, lengths or (50, 1500))

    for figure, value in uvloop.run(run()).items():
        click.echo(f"{figure:<28}{value:>8.2f}")


if __name__ == "__main__":
    main()
