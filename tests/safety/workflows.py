import asyncio
from contextlib import suppress

from highway_engine import Context, EventTimeout, StepFailed, tool, workflow
from highway_engine.core.errors import EngineError


@tool
def payroll() -> str:
    """Only for some."""
    return "paid"


@tool
def public_weather() -> str:
    """For all."""
    return "rain"


@tool(repeatable=False, timeout=0.05)
async def transfer() -> None:
    await asyncio.Event().wait()


def make_text(size):
    return "x" * size


@workflow
async def store(ctx: Context, place, size=1, name="fine"):
    """Gives the refusal, if there is one."""
    try:
        if place == "step":
            await ctx.step(name, make_text, size)
        elif place == "variable":
            ctx.set_variable(name, make_text(size))
        elif place == "event":
            await ctx.emit_event(name, make_text(size))
        elif place == "wait":
            with suppress(EventTimeout):
                await ctx.wait_for_event(name, timeout=0)
        elif ctx.restored is None:
            await ctx.snapshot(make_text(size))
    except (StepFailed, EngineError) as error:
        return str(error)
    return None


@workflow
async def hoard(ctx: Context, way):
    """Keeps 9 MB again and again. Gives how often that worked, and the refusal."""
    for count in range(10):
        try:
            if way == "append":
                ctx.append_variable("list", make_text(9 * 2**20))
            else:
                ctx.set_variable(f"text-{count}", make_text(9 * 2**20))
            if way == "snapshot" and count:
                await ctx.snapshot()
        except EngineError as error:
            return count, str(error)
        await ctx.step("breathe", make_text, 0)
    return None


@workflow
async def descend(ctx: Context, levels):
    return await ctx.child(descend, levels=levels - 1) if levels else "bottom"
