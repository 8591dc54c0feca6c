"""Workflows to retry and to fork. A step fails until it has been tried `fails` + 1 times."""

import asyncio

from highway_engine import Context, StepFailed, workflow
from highway_engine.core.errors import Interrupted
from tests.runtime.workflows import note, note_and_wait


def attempt(path, what, fails):
    if note(path, what) <= fails:
        raise ValueError(f"{what} failed")
    return what


@workflow
async def order(ctx: Context, path, on_failure):
    await ctx.step("charge", note, path, "charge")
    if on_failure == "bug":
        raise KeyError("address")
    try:
        await ctx.step("ship", attempt, path, "ship", 1)
    except StepFailed:
        if on_failure == "except":
            await ctx.step("refund", note, path, "refund")
        raise
    finally:
        if on_failure == "finally":
            await ctx.step("unlock", note, path, "unlock")


@workflow
async def side_by_side(ctx: Context, path, patient):
    await ctx.step("charge", note, path, "charge")
    results = await asyncio.gather(
        ctx.step("ship", attempt, path, "ship", 1),
        ctx.step("insure", attempt, path, "insure", int(patient)),
        ctx.step("bill", note_and_wait, path, "bill"),
        return_exceptions=patient,
    )
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


@workflow
async def racing(ctx: Context, path):
    billing = asyncio.create_task(ctx.step("bill", note_and_wait, path, "bill"))
    await ctx.wait_for_event("give_up")
    raise KeyError(billing.done())


def cut_off_once(path):
    if note(path, "pay") == 1:
        raise Interrupted("No answer came.")


@workflow
async def doubtful(ctx: Context, path):
    await ctx.step("pay", cut_off_once, path, repeatable=False)


@workflow
async def signed_off(ctx: Context, path, fails=0, timeout=None, looks_up=False):
    await ctx.step("quote", note, path, "quote")
    approval = await ctx.request_approval("Pay?", {"amount": 10}, timeout=timeout)
    if not (await approval.decision()).approved:
        return "declined"
    if looks_up:
        await ctx.step("look_up", note, path, "look_up")
    await ctx.step("pay", attempt, path, "pay", fails, repeatable=False)
    await ctx.step("thank", note, path, "thank")
    await ctx.step("file", note, path, "file")
    return "paid"


@workflow
async def refunding(ctx: Context, path):
    approval = await ctx.request_approval("Refund the order?")
    is_approved = (await approval.decision()).approved
    what = "check" if is_approved else "decline"
    checked = await ctx.step("check", attempt, path, what, 0, logged_input=what)
    if not is_approved:
        return [checked]
    await ctx.wait_for_event("funded")
    sent = await ctx.step(
        "refund", attempt, path, "transfer", 1, repeatable=False, logged_input=None
    )
    await ctx.step("tell", note, path, "tell", logged_input=None)
    return [checked, sent]
