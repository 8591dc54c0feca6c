"""Workflows whose steps must not be repeated, whatever a failover loses."""

import time

from highway_engine import Context, NonRetryable, StepFailed, workflow
from tests.runtime.workflows import note, note_and_wait


def pay(path, payee, *quote):
    note(path, payee)
    if payee == "declined":
        raise NonRetryable("The card was declined.")
    return f"paid {payee}"


@workflow
async def cashier(ctx: Context, path):
    while True:
        event = await ctx.wait_for_event("pay")
        try:
            await event.reply(await ctx.step("pay", pay, path, event.payload, repeatable=False))
        except StepFailed as error:
            await event.reply(str(error))


@workflow
async def pays_at_once(ctx: Context, path, payee):
    return await ctx.step("pay", pay, path, payee, repeatable=False)


@workflow
async def pays_if_approved(ctx: Context, path, payee):
    approval = await ctx.request_approval("Pay?", {"payee": payee})
    if (await approval.decision()).approved:
        return await ctx.step("pay", pay, path, payee, repeatable=False)
    return None


@workflow
async def pays_slowly(ctx: Context, path, payee):
    await ctx.wait_for_event("go")
    return await ctx.step("pay", note_and_wait, path, payee, repeatable=False)


@workflow
async def pays_later(ctx: Context, path, payee):
    await ctx.sleep(3)
    return await ctx.step("pay", note_and_wait, path, payee, repeatable=False)


@workflow
async def pays_a_quote(ctx: Context, path, payee):
    await ctx.wait_for_event("go")
    quote = await ctx.step("quote", time.time)
    return await ctx.step("pay", pay, path, payee, quote, repeatable=False)


@workflow
async def asks_for_each(ctx: Context):
    while True:
        event = await ctx.wait_for_event("ask")
        await event.reply((await ctx.request_approval("Pay?", event.payload)).key)
