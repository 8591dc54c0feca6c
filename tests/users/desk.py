import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from highway_engine import Agent, ToolContext, current_step, dependencies, tool, workflow


def note(path, word):
    with Path(path).open("a") as notes:
        notes.write(f"{word} ")


@dataclass
class Shop:
    visits: int = 0


@dependencies
async def open_shop():
    notes = os.environ.get("DESK_NOTES", os.devnull)
    note(notes, "opened")
    yield Shop()
    note(notes, "closed")


@tool
def my_plan(ctx: ToolContext) -> dict:
    """The customer's plan."""
    return {"user": ctx.user_id, "plan": ctx.context["plan"]}


@tool
async def count_visit(ctx: ToolContext[Shop]) -> int:
    ctx.deps.visits += 1
    return ctx.deps.visits


@tool
def broken(ctx: ToolContext) -> None:
    raise RuntimeError(ctx.context["mark"])


@tool(confirm=True)
def close_account(reason: str) -> str:
    return "closed"


clerk = Agent("clerk", tools=[close_account], grounding=False)
desk = Agent("desk", "Help.", tools=[my_plan, count_visit, broken, clerk], grounding=False)


def step_user():
    return current_step().run.user_id


@workflow
async def who(ctx, depth=0):
    ctx.context["plan"] = "changed"
    seen = [ctx.user_id, await ctx.step("look", step_user), ctx.context.get("plan")]
    return await ctx.child(who, depth=depth - 1) if depth else seen


async def release_slowly(notes: str):
    note(notes, "releasing")
    try:
        await asyncio.sleep(600)
    finally:
        note(notes, "stopped")


@workflow
async def reserves(ctx, notes):
    try:
        await ctx.sleep(3600)
    finally:
        await ctx.step("release", release_slowly, notes)
