from contextlib import suppress
from pathlib import Path

from highway_engine import Agent, EventTimeout, NonRetryable, workflow
from highway_engine.core.errors import Interrupted


def shout(text):
    return text.upper()


def read_once_there(path):
    if not Path(path).exists():
        raise NonRetryable("The file is not there yet.")
    return Path(path).read_text()


def lose_the_answer():
    raise Interrupted("The line went dead.")


@workflow
async def greet(ctx, name="world"):
    return await ctx.step("shout", shout, name)


@workflow
async def collect(ctx):
    heard = []
    while (event := await ctx.wait_for_event("user_message")).payload["message"] != "done":
        heard.append(event.payload["message"])
        ctx.set_variable("heard", heard)
        await event.reply(f"heard {len(heard)}")
    return heard


@workflow
async def needs_file(ctx, path):
    await ctx.step("shout", shout, "first")
    return await ctx.step("read", read_once_there, path)


@workflow
async def many_steps(ctx, count):
    for _ in range(count):
        await ctx.step("shout", shout, "x")


@workflow
async def charge(ctx):
    return await ctx.step("charge", lose_the_answer, repeatable=False)


@workflow
async def ask(ctx, title="Refund?"):
    data = {"tool": "Refund", "arguments": {"amount": 10}}
    pending = await ctx.request_approval(title, data, arguments_schema={"type": "object"})
    decision = await pending.decision()
    return [decision.status, decision.arguments, decision.comment]


clerk = Agent("_clerk")


@workflow
async def chat_then_wait(ctx):
    await clerk.chat(ctx)
    await ctx.wait_for_event("parcel")


@workflow
async def pump(ctx):
    """It waits for a `stop` of its own, and has no agent."""
    with suppress(EventTimeout):
        await ctx.wait_for_event("stop", timeout=0.05)
    await ctx.wait_for_event("primed")
