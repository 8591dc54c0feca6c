"""A long or heavy log takes neither the event loop nor the memory of a process for itself."""

import asyncio
import time
from uuid import uuid4

import pytest

from highway_engine import Context, workflow
from highway_engine.core.background import running
from highway_engine.core.events import LogEvent, SignalReceived, sent_event
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import EngineContext
from highway_engine.core.workflows import as_program
from highway_engine.runtimes.native.worker import Worker
from highway_engine.runtimes.shared.capacity import Capacity
from highway_engine.store.log.reader import PAGE_BYTES, Position
from highway_engine.store.log.writer import Append
from highway_engine.store.store import Store
from tests.runtime.workflows import echo

MIB = 2**20
MESSAGES = 8

turns_of_the_loop = 0
seen_at = []


@workflow
async def heavy_thinker(ctx: Context):
    """Its own code takes 25 ms for each message, live or replayed."""
    for _ in range(MESSAGES):
        await ctx.wait_for_event("think")
        time.sleep(0.025)
        seen_at.append(turns_of_the_loop)
    await ctx.step("echo", echo, None)
    await ctx.wait_for_event("end")


async def count_turns():
    global turns_of_the_loop
    while True:
        turns_of_the_loop += 1
        await asyncio.sleep(0)


@pytest.fixture
async def store(database_url):
    async with Store.open(database_url, str) as store:
        yield store


async def new_run(store, name="chat"):
    run = RunInfo(str(uuid4()), "acme", name)
    await store.creator.create(run, {}, "native")
    return run.id


async def test_a_full_inbox_and_its_replay_let_the_event_loop_turn(store):
    async def load_program(run):
        return as_program(heavy_thinker)

    async def send(name):
        event = sent_event(SignalReceived.type, name, None)
        await store.control.send("acme", run_id, event, None)

    async def work_until(status):
        async with (
            running(count_turns),
            Worker(store, EngineContext(), load_program, Capacity()).working(),
        ):
            while (await store.runs.get("acme", run_id)).status != status:
                await asyncio.sleep(0.01)

    run_id = await new_run(store, "heavy_thinker")
    for _ in range(MESSAGES):
        await send("think")
    await work_until("sleeping")
    await send("end")
    await work_until("completed")
    assert len(seen_at) == len(set(seen_at)) == 2 * MESSAGES


async def test_followers_of_heavy_logs_get_everything_a_page_at_a_time(store):
    received = {await new_run(store): [] for _ in range(3)}
    for run_id, batches in received.items():
        heavy = [LogEvent.custom("noted", "x" * MIB) for _ in range(5)]
        await store.log.append(Append(run_id, "acme", heavy))
        store.feed.follow(Position(run_id, 1, None), batches.append, pytest.fail)

    tails = await store.events.tails(dict.fromkeys(received, 1))
    assert sum(len(tail.events) for tail in tails.values()) == PAGE_BYTES // MIB

    await store.feed.catch_up(*received)
    for batches in received.values():
        assert [event.seq for batch in batches for event in batch] == [2, 3, 4, 5, 6]


def test_lists_of_steps_and_updates_hold_32_megabytes(api):
    run = api.start("parrot")
    for letter in "abc":
        run.update("say", letter * 7 * MIB)

    steps = run.get("/steps")["steps"]
    assert [step["values_left_out"] for step in steps] == [False, False, True]
    assert [step["output"] is None for step in steps] == [False, False, True]
    assert len(run.get(f"/steps/{steps[2]['step_id']}")["output"]) == 7 * MIB
    assert [update["result"][0] for update in run.get("/updates/history")["updates"]] == ["b", "c"]
