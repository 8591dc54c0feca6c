"""Code that misbehaves, and steps that go on when they are cancelled."""

import asyncio
import sys
import time
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from highway_engine import Context, OutcomeUnknown, Retry, StepFailed, workflow
from tests.runtime.workflows import note


class Unprintable(Exception):
    def __str__(self):
        raise ValueError

    @property
    def retry_after(self):
        raise ValueError


async def leave():
    sys.exit(3)


async def misbehave_async(how):
    if how == "wait_for":
        await asyncio.wait_for(leave(), 60)
    elif how == "gather":
        await asyncio.gather(leave())
    elif how == "to_thread":
        await asyncio.to_thread(next, iter(()))


def misbehave(how):
    if how == "next":
        next(iter(()))
    raise Unprintable


@workflow
async def careless(ctx: Context, how):
    if how == "exit_in_workflow":
        await asyncio.gather(leave())
    elif how == "unprintable_in_workflow":
        raise Unprintable
    function = misbehave if how in ("next", "unprintable") else misbehave_async
    await ctx.step("misbehave", function, how, retry=Retry(2, delay=0))


@dataclass
class Postpone:
    day: date

    def __call__(self, years) -> date:
        return self.day.replace(year=self.day.year + years)


@workflow
async def postponing(ctx: Context):
    return (await ctx.step("postpone", Postpone(date(2031, 3, 1)), 2)).year


def pay_for_nan(path):
    note(path, "paid")
    return float("nan")


@workflow
async def loses_its_receipt(ctx: Context, path):
    return await ctx.step("pay", pay_for_nan, path, repeatable=False, retry=Retry(3, delay=0))


def hold(path, what="held"):
    note(path, "holding")
    while not Path(f"{path}.{what}").exists():
        time.sleep(0.01)
    note(path, what)


async def hold_in_thread(path):
    await asyncio.to_thread(hold, path)


async def hold_remotely(path):
    note(path, "holding")
    await asyncio.sleep(600)


@workflow
async def holding(ctx: Context, path, how):
    function = hold_remotely if "remote" in how else hold_in_thread if how == "to_thread" else hold
    try:
        step = ctx.step("hold", function, path, repeatable=how not in ("remote", "unrepeatable"))
        if "gather" in how:
            await asyncio.gather(ctx.wait_for_event("never"), step)
        elif how == "child":
            step.close()
            await ctx.child(holding_bare, path=path)
        else:
            await step
    except asyncio.CancelledError as cancelled:
        is_unknown = isinstance(cancelled.__cause__, OutcomeUnknown)
        await ctx.step("release", note, path, "unsure" if is_unknown else "released")
        await ctx.wait_for_event("end")
        raise


@workflow
async def holding_bare(ctx: Context, path):
    await asyncio.gather(ctx.wait_for_event("never"), ctx.step("hold", hold, path))


def block(path):
    while not Path(f"{path}.blocked").exists():
        time.sleep(0.5)


@workflow
async def leaving_threads(ctx: Context, path, count):
    steps = (ctx.step("block", block, path, timeout=2) for _ in range(count))
    errors = await asyncio.gather(*steps, return_exceptions=True)
    return sum(isinstance(error, StepFailed) for error in errors)
