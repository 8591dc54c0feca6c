"""Runs that need a person, and some that only look as if they did."""

import asyncio
from contextlib import suppress

from highway_engine import ChildFailed, Context, Retry, StepFailed, current_step, workflow
from highway_engine.core.errors import EngineError, Interrupted


def lose_the_answer():
    raise Interrupted("the line went \0 dead")


def lose_the_first_answer():
    if current_step().attempt == 1:
        lose_the_answer()


def quote_the_code():
    raise EngineError("no", details={"error": {"code": "outcome_unknown"}})


@workflow
async def idle(ctx: Context) -> None:
    await ctx.wait_for_event("the end")


@workflow
async def pay(ctx: Context) -> str:
    return await ctx.step("wire", asyncio.sleep, 600, repeatable=False)


@workflow
async def checkout(ctx: Context) -> str:
    return await ctx.child(pay)


@workflow
async def in_doubt(ctx: Context) -> None:
    await ctx.step("wire", lose_the_answer, repeatable=False)
    await ctx.step("confirm", asyncio.sleep, 0)


@workflow
async def doubts_then_succeeds(ctx: Context) -> None:
    await ctx.step("read", lose_the_first_answer, retry=Retry(delay=0.01))


@workflow
async def quotes_the_code(ctx: Context) -> None:
    with suppress(StepFailed):
        await ctx.step("quote", quote_the_code, retry=None)
    await ctx.wait_for_event("the end")


@workflow
async def broken(ctx: Context) -> None:
    raise ValueError("the shop has closed")


@workflow
async def forgiving(ctx: Context) -> None:
    with suppress(ChildFailed):
        await ctx.child(broken)


@workflow
async def misspelt(ctx: Context) -> None:
    await ctx.step("charge", ecko)  # noqa: F821
