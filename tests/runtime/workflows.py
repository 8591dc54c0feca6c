"""The workflows of the runtime's tests. Steps note their calls in a file, where tests look."""

import asyncio
import os
import sys
import time
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import BaseModel

from highway_engine import (
    ChildFailed,
    Context,
    EventTimeout,
    NonRetryable,
    OutcomeUnknown,
    Retry,
    StepFailed,
    current_step,
    workflow,
)


async def echo(value):
    return value


def note(path, what="call"):
    """Returns how often this has been noted."""
    with Path(path).open("a") as file:
        file.write(f"{what} {current_step().idempotency_key}\n")
    return Path(path).read_text().count(f"{what} ")


async def note_and_wait(path, what="call"):
    """Goes on until the test makes the file `path.what`."""
    note(path, what)
    try:
        while not Path(f"{path}.{what}").exists():
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        note(path, "interrupted")
        raise
    return what


def fail_until(path, attempt):
    if (count := note(path)) < attempt:
        raise ValueError(f"try {count} failed")
    return count


def refuse(message):
    raise NonRetryable(message)


async def hang():
    await asyncio.sleep(600)


@workflow
async def identity(ctx: Context, value=None):
    return await ctx.step("echo", echo, value)


@workflow
async def raising(ctx: Context, message):
    await ctx.step("refuse", refuse, message, retry=Retry(5, delay=0))


@workflow
async def chat(ctx: Context, snapshot_every=0):
    turns = ctx.restored or 0
    while (event := await ctx.wait_for_event("say", "end")).name != "end":
        text = await ctx.step("echo", echo, event.payload)
        ctx.append_variable("said", text)
        await ctx.emit_event("answered", {"text": text})
        turns += 1
        await event.reply({"turn": turns, "text": text})
        if snapshot_every and turns % snapshot_every == 0:
            await ctx.snapshot(turns)
    return ctx.get_variable("said", [])


@workflow
async def parrot(ctx: Context):
    while True:
        event = await ctx.wait_for_event("say")
        await event.reply(await ctx.step("echo", echo, event.payload))


@workflow
async def flaky(ctx: Context, path, succeeds_on, attempts, delay=0.01):
    return await ctx.step("flaky", fail_until, path, succeeds_on, retry=Retry(attempts, delay))


@workflow
async def slow(ctx: Context, repeatable, if_unknown="raise"):
    try:
        await ctx.step(
            "hang",
            hang,
            timeout=0.05,
            retry=Retry(2, 0),
            repeatable=repeatable,
            if_unknown=if_unknown,
        )
    except StepFailed as error:
        return [type(error).__name__, error.code]


@workflow
async def gated(ctx: Context, path, repeatable=True):
    await ctx.step("first", note, path, "first")
    second = await ctx.step("second", note_and_wait, path, "second", repeatable=repeatable)
    await ctx.step("third", note, path, "third")
    return second


@workflow
async def gives_up(ctx: Context, path):
    try:
        await ctx.step("book", note_and_wait, path, repeatable=False, if_unknown="raise")
    except OutcomeUnknown as error:
        return error.code


@workflow
async def tidy(ctx: Context, path):
    try:
        await ctx.step("work", note_and_wait, path, "work")
    except asyncio.CancelledError:
        await ctx.step("clean_up", note, path, "clean_up")
        raise


@workflow
async def stubborn(ctx: Context):
    while True:
        try:
            await ctx.wait_for_event("never")
        except asyncio.CancelledError:
            await ctx.emit_event("ignored")


@workflow
async def timed(ctx: Context, seconds):
    before = ctx.now()
    await ctx.sleep(seconds)
    try:
        got = (await ctx.wait_for_event("go", timeout=seconds)).payload
    except EventTimeout:
        got = "timeout"
    return {"got": got, "elapsed": (ctx.now() - before).total_seconds()}


@workflow
async def branches(ctx: Context, names):
    order = []

    async def branch(name):
        event = await ctx.wait_for_event(name)
        order.append(await ctx.step("echo", echo, f"{name}{len(order)}"))
        await event.reply(list(order))
        return name

    return {"results": await asyncio.gather(*map(branch, names)), "order": order}


@workflow
async def fan_out(ctx: Context, width):
    return sum(await asyncio.gather(*(ctx.step("echo", echo, n) for n in range(width))))


@workflow
async def dice(ctx: Context):
    drawn = [ctx.random.random(), str(ctx.uuid()), ctx.now().isoformat()]
    while True:
        await (await ctx.wait_for_event("show")).reply(drawn)


@workflow
async def parent(ctx: Context, child, inputs):
    try:
        return await ctx.child(child, **inputs)
    except ChildFailed as error:
        return {"child_failed": str(error)}


@workflow
async def asks(ctx: Context, timeout=None):
    schema = {"type": "object", "properties": {"amount": {"type": "number", "maximum": 100}}}
    data = {"tool": "Refund", "arguments": {"amount": 10}}
    approval = await ctx.request_approval("Refund?", data, arguments_schema=schema, timeout=timeout)
    decision = await approval.decision()
    return {"status": decision.status, "arguments": decision.arguments}


class Fare(BaseModel):
    price: float
    day: date


@dataclass
class Quote:
    fares: list[Fare]


def quote(day: date) -> Quote:
    return Quote([Fare(price=9.5, day=day)])


@workflow
async def typed(ctx: Context, day: date):
    got = await ctx.step("quote", quote, day)
    await ctx.wait_for_event("go")
    return [type(got).__name__, type(got.fares[0]).__name__, got.fares[0].day.year]


def unstorable(kind):
    if kind == "exit":
        sys.exit(3)
    if kind == "error":
        raise ValueError("half \ud83d and \x00")
    return {"nan": float("nan"), "object": object(), "surrogate": "\ud83d", "huge": "x" * 2**25}[
        kind
    ]


@workflow
async def bad_result(ctx: Context, kind):
    await ctx.step("bad", unstorable, kind)


@workflow
async def misuse(ctx: Context, how):
    if how == "thread":
        await asyncio.to_thread(print)
    elif how == "forge":
        await ctx.emit_event("workflow_completed", {"output": 1})
    else:
        await asyncio.Event().wait()


async def block_the_loop(path, seconds):
    note(path)
    time.sleep(seconds)


@workflow
async def blocking(ctx: Context, path, seconds):
    await ctx.step("block", block_the_loop, path, seconds)


async def die():
    os._exit(9)


@workflow
async def poison(ctx: Context):
    await ctx.step("die", die)


@workflow
async def evolving(ctx: Context):
    """Its code depends on the worker's RELEASE, as it would on a deploy."""
    release = os.environ.get("RELEASE", "old")
    is_new = release == "careless" or (release == "patched" and ctx.patched("new-step"))
    done = await ctx.step("new" if is_new else "old", echo, "new" if is_new else "old")
    await ctx.wait_for_event("go")
    return done


@workflow
async def discard(ctx: Context):
    while True:
        await (await ctx.wait_for_event("drop")).reply(None)


@workflow
async def second_thoughts(ctx: Context):
    asking = asyncio.create_task(ctx.request_approval("Refund?"))
    await asyncio.sleep(0)
    asking.cancel()
    await asyncio.wait([asking])
    await ctx.wait_for_event("end")


@workflow
async def _private(ctx: Context):
    await ctx.step("refuse", refuse, "no")


@workflow
async def with_private_child(ctx: Context):
    await ctx.child(_private)
