"""What every engine is asked to do. It needs only the standard library, so that peers can use it.

A *turn*: a message goes in, three durable no-op steps run, and a reply comes out.
A *job*: a run of ten no-op steps, from its start to its result.
An *agent turn*: a message goes in, a model calls a tool, and the model answers.
"""

import asyncio
import itertools
import json
import os
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

TEXT = "x" * 200
ANSWER = "It is sunny in Oslo."
WIDTH = 64
SECONDS = 5.0
TURNS_PER_AGENT_CHAT = 10

Figures = dict[str, float]


class Engine(Protocol):
    async def open(self) -> Any: ...

    async def turn(self, conversation: Any, n: int) -> str: ...

    async def job(self) -> str: ...


class AgentEngine(Protocol):
    async def open_agent(self) -> Any: ...

    async def agent_turn(self, conversation: Any) -> str: ...


async def milliseconds(action: Awaitable[object]) -> float:
    start = time.perf_counter()
    await action
    return (time.perf_counter() - start) * 1000


async def expect(action: Awaitable[object], wanted: object) -> None:
    if (got := await action) != wanted:
        raise RuntimeError(f"Expected {wanted!r:.50}, but got {got!r:.200}")


async def closed_loop(
    once: Callable[[int, int], Awaitable[object]], seconds: float = SECONDS, width: int = WIDTH
) -> float:
    """Calls a second, with each of `width` lanes making its next call when its last has ended."""
    start = time.perf_counter()

    async def lane(number: int) -> int:
        done = 0
        while time.perf_counter() - start < seconds:
            await once(number, done)
            done += 1
        return done

    return sum(await asyncio.gather(*map(lane, range(width)))) / (time.perf_counter() - start)


async def turn_latency(engine: Engine, turns: int = 100) -> float:
    chat = await engine.open()
    times = [await milliseconds(expect(engine.turn(chat, n), TEXT)) for n in range(turns + 5)]
    return statistics.median(times[5:])


async def measure(engine: Engine) -> Figures:
    latency = await turn_latency(engine)
    chats = [await engine.open() for _ in range(WIDTH)]
    turns = await closed_loop(lambda lane, n: expect(engine.turn(chats[lane], n), TEXT))
    jobs = await closed_loop(lambda lane, n: expect(engine.job(), TEXT))
    return {"turn_ms": latency, "turns_per_s": turns, "steps_per_s": jobs * 10}


async def measure_agent(engine: AgentEngine) -> Figures:
    chats = {}

    async def turn(lane: int, n: int) -> None:
        if n % TURNS_PER_AGENT_CHAT == 0:  # so that a quick engine's prompts grow no longer
            chats[lane] = await engine.open_agent()
        await expect(engine.agent_turn(chats[lane]), ANSWER)

    numbers = itertools.count()
    times = [await milliseconds(turn(0, next(numbers))) for _ in range(60)]
    return {
        "agent_turn_ms": statistics.median(times[10:]),
        "agent_turns_per_s": await closed_loop(turn),
    }


def report_and_exit(figures: Figures) -> None:
    """Peers are not asked to wind down the conversations that are still open."""
    print(json.dumps(figures), flush=True)
    os._exit(0)
