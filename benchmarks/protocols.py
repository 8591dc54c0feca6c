"""What an agent's turn costs through each protocol and client, against the plain API.

Each way has a conversation of its own, and they take turns, so that noise falls on all alike.
AG-UI and the AI SDK send their whole history with each request, as their clients do.
"""

import os
import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from uuid import uuid4

import click
import msgspec
import psutil
import uvloop

from benchmarks.site import Highway, Site
from benchmarks.workflows import AGENT
from benchmarks.workloads import ANSWER, Figures
from highway_engine import AsyncClient, Client

QUESTION = "Weather in Oslo?"
MEASURED_TURNS = 40
NAME = AGENT["name"]

Turn = Callable[[], Awaitable[str]]
"""Takes one turn, and returns something that holds the answer."""


class Thread:
    """The history of a protocol's client, kept as JSON text so that the client costs little."""

    def __init__(self, api: Highway, path: str, fields: Callable[[], dict]) -> None:
        self._api, self._url, self._fields = api, f"{api.url}/{path}/{NAME}", fields
        self._history = bytearray()

    def add(self, *messages: dict) -> None:
        for message in messages:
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
        frames, state["last_message_id"] = await thread.post(), id
        function = {"name": "weather", "arguments": '{"city":"Oslo"}'}
        call = {"id": id, "type": "function", "function": function}
        thread.add(
            {"id": uuid4().hex, "role": "assistant", "toolCalls": [call]},
            {"id": uuid4().hex, "role": "tool", "toolCallId": id, "content": '"sunny"'},
            {"id": uuid4().hex, "role": "assistant", "content": ANSWER},
        )
        return frames

    return turn


def ai_sdk(api: Highway) -> Turn:
    thread = Thread(api, "ai-sdk", lambda: {"id": "b", "trigger": "submit-message"})

    async def turn() -> str:
        id, step = uuid4().hex, {"type": "step-start"}
        thread.add({"id": id, "role": "user", "parts": [{"type": "text", "text": QUESTION}]})
        frames = await thread.post()
        call = {"type": "tool-weather", "toolCallId": id, "state": "output-available"}
        call |= {"input": {"city": "Oslo"}, "output": "sunny", "providerExecuted": True}
        parts = [step, call, step, {"type": "text", "text": ANSWER, "state": "done"}]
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
    run_id = await api.open_agent()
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
        "mcp": mcp(api, await api.open_agent(), "2026-07-28"),
        "mcp_2025": mcp(api, await api.open_agent(), "2025-11-25"),
        "client": send,
        "client_stream": stream,
        "async": async_send,
        "async_stream": async_stream,
    }


def cpu_milliseconds(pids: list[int]) -> float:
    """From the scheduler's own count, which is exact, where `times` goes in steps of 10 ms."""
    total = 0
    for pid in pids:
        for thread in os.scandir(f"/proc/{pid}/task"):
            with open(f"{thread.path}/schedstat") as counts:  # noqa: PTH123
                total += int(counts.read().split()[0])
    return total / 1e6


async def protocols(site: Site, lengths: tuple[int, ...] = (50, 1500)) -> Figures:
    """A turn through each protocol and client, as a multiple of the plain API's."""
    await site.start_model()
    server = psutil.Process((await site.serve()).pid)
    figures: Figures = {}
    async with AsyncExitStack() as stack:
        turns, taken = await ways(await site.client(), stack), 0
        for length in lengths:
            seconds, cpu = defaultdict(list), defaultdict(list)
            for number in range(taken, taken := length + MEASURED_TURNS):
                for name, turn in turns.items():
                    used, began = cpu_milliseconds([server.pid]), time.perf_counter()
                    if ANSWER not in (answer := await turn()):
                        raise RuntimeError(f"{name}: {answer}")
                    if number >= length:
                        seconds[name].append(time.perf_counter() - began)
                        cpu[name].append(cpu_milliseconds([server.pid]) - used)
            for unit, samples in ("time", seconds), ("cpu", cpu):
                plain = statistics.median(samples.pop("plain"))
                figures[f"plain_{length}_{unit}_ms"] = plain * (1000 if unit == "time" else 1)
                for name, values in samples.items():
                    figures[f"{name}_{length}_{unit}"] = statistics.median(values) / plain
    return figures


@click.command()
@click.argument("lengths", nargs=-1, type=int)
def main(lengths: tuple[int, ...]) -> None:
    """Measure at these turns of a conversation; by default at 50 and 1,500."""

    async def measure() -> Figures:
        async with Site.open() as site:
            return await protocols(site, lengths or (50, 1500))

    for figure, value in uvloop.run(measure()).items():
        click.echo(f"{figure:<28}{value:>8.2f}")


if __name__ == "__main__":
    main()
