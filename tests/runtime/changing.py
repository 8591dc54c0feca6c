"""Workflows whose code depends on a file, which stands in for a deploy when runs are replayed."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel

from highway_engine import Context, workflow
from tests.runtime.workflows import echo, note, note_and_wait


def is_deployed(path):
    return Path(f"{path}.deploy").exists()


class Gateway:
    pass


class Tagged(BaseModel):
    tags: set[str]


@dataclass
class Pay:
    path: str
    payee: str

    def __call__(self):
        return note(self.path, self.payee)


def pay_through(gateway: object, path: str, payee: str):
    return note(path, payee)


async def ignore(*values: object):
    pass


async def pay_tagged(fields: dict, tagged: Tagged, run_id: str):
    pass


@workflow
async def payroll(ctx: Context, path, how, before, after):
    for payee in after if is_deployed(path) else before:
        if how == "child":
            await ctx.child(pay_one, path=path, payee=payee)
        else:
            function, *args = {
                "client": (pay_through, Gateway(), path, payee),
                "closure": (lambda: note(path, payee),),  # noqa: B023
                "record": (lambda to={"name": payee}: note(path, to["name"]),),
                "partial": (partial(note, path, what=payee),),
                "dataclass": (Pay(path, payee),),
            }.get(how, (note, path, payee))
            shown = {"logged_input": {"payee": payee}} if how == "logged" else {}
            await ctx.step("pay", function, *args, repeatable=how == "ordinary", **shown)
        await ctx.wait_for_event("next")


@workflow
async def pay_one(ctx: Context, path, payee):
    await ctx.step("pay", note, path, payee, repeatable=False)


@workflow
async def harmless(ctx: Context, path):
    """Everything here may change under a live run."""
    wording = "new" if is_deployed(path) else "old"
    order = reversed if is_deployed(path) else list
    for _ in range(2):
        await ctx.step("prompt", echo, wording)
    await ctx.step("prompt", echo, "new")
    await ctx.step("key", echo, wording, repeatable=False, logged_input="the same")
    fields = dict(order([("a", 1), ("b", 2)]))
    await ctx.step(
        "pay", pay_tagged, fields, Tagged(tags=set("abcdefgh")), ctx.run_id, repeatable=False
    )
    await ctx.request_approval("Refund?", fields, description=wording)
    await ctx.wait_for_event("next")
    return await ctx.step("prompt", echo, wording)


@workflow
async def asks_about(ctx: Context, path, changing):
    asked = {"title": "Pay?", "data": {"payment": "p-1"}}
    if is_deployed(path):
        asked[changing] = str(uuid4())
    if (await (await ctx.request_approval(**asked)).decision()).approved:
        await ctx.step("pay", note, path, "paid")


@workflow
async def pays_then_fails(ctx: Context, path):
    for stage in ("accepted", "checked"):
        await ctx.emit_event(stage)
    receipt = await ctx.step("receipt", echo, ctx.run_id)
    about = ctx.run_id[:8], receipt, ctx.now(), is_deployed(path)
    await ctx.step("pay", ignore, *about, repeatable=False)
    await ctx.step("pack", fail_once, f"{path}.pack")
    await ctx.step("insure", ignore, *about, ctx.now(), repeatable=False)
    await ctx.step("ship", fail_once, f"{path}.ship")


def fail_once(path):
    if note(path, "try") < 2:
        raise ValueError("no van")


async def err(path, how):
    if not is_deployed(path):
        return
    if how == "import":
        import no_such_module  # noqa: F401
    elif how == "attribute":
        time.no_such_function()
    else:
        print(no_such_name)  # noqa: F821


@workflow
async def mistaken(ctx: Context, path, how):
    event = await ctx.wait_for_event("say")
    await ctx.emit_event("heard")
    if how == "task":
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(err(path, how))
    elif how == "wrapped":
        try:
            await err(path, how)
        except Exception as error:
            raise RuntimeError("The order failed.") from error
    elif how == "finally":
        try:
            await err(path, how)
            await ctx.step("work", note, path, "work")
        finally:
            await ctx.step("release", note, path, "release")
    else:
        await err(path, how)
    return event.payload


@workflow
async def mistaken_between_steps(ctx: Context, path):
    sibling = asyncio.create_task(ctx.step("slow", note_and_wait, path, "slow", repeatable=False))
    first = await ctx.step("first", note_and_wait, path, "first", repeatable=False)
    await ctx.emit_event("heard")
    await err(path, "name")
    results = [first, await sibling]
    await ctx.wait_for_event("next")
    return results


@workflow
async def handles_its_errors(ctx: Context):
    payload = (await ctx.wait_for_event("say")).payload
    try:
        payload.get("text")
    except Exception:
        await ctx.step("complain", echo, "malformed")
    return await optional_import(ctx)


async def optional_import(ctx):
    try:
        import no_such_module  # noqa: F401
    except ImportError:
        return await ctx.step("fall_back", echo, "without it")


@workflow
async def endless(ctx: Context, path, how):
    await ctx.wait_for_event("say")
    while is_deployed(path):
        if how == "yielding":
            await asyncio.sleep(0)
        elif how == "swallowing":
            try:  # noqa: SIM105
                time.sleep(600)
            except:  # noqa: E722
                pass
    return "ended"


@workflow
async def tidy_until_deployed(ctx: Context, path):
    await err(path, "name")
    try:
        await ctx.wait_for_event("never")
    except asyncio.CancelledError:
        await ctx.step("release", note, path, "release")
        raise
