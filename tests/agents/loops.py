"""Agents with loops, hooks and hand-offs of their own."""

import asyncio
import re
from datetime import date
from functools import partial

import httpx2

from highway_engine import (
    Agent,
    Context,
    InvalidInput,
    Refuse,
    ToolContext,
    ToolError,
    Turn,
    call_llm,
    tool,
    workflow,
)
from highway_engine.llm import ModelRefused, ModelRequest, Reply, ToolCall, Usage


async def parrot(request: ModelRequest, since: date) -> Reply:
    """Stands for another vendor's SDK. `call NAME URL` makes it call a tool."""
    last = request.messages[-1]
    match last.content.split():
        case ["call", name, url]:
            return Reply(tool_calls=[ToolCall(f"c{len(request.messages)}", name, {"url": url})])
        case ["refuse"]:
            raise ModelRefused("No.")
    request.on_delta("text", "Heard ")
    if last.content == "hang":
        await asyncio.Event().wait()
    text = f"Heard {last.content} since {since.year}"
    return Reply(text, usage=Usage(100, 10), model="vendor/parrot", raw={"own": text})


async def post(arguments: dict) -> dict:
    async with httpx2.AsyncClient(timeout=60) as client:
        return (await client.post(arguments["url"], json={})).json()


async def summarise(request: ModelRequest, word: str) -> Reply:
    return Reply(word)


async def own_loop(turn: Turn):
    turn.state["turns"] = turn.state.get("turns", 0) + 1
    match turn.messages[-1].content:
        case "raise":
            raise ValueError("The loop broke.")
        case "spoil":
            turn.state["spoilt"] = object()
        case "sleep":
            await turn.say("Sleeping.")
            await turn.ctx.sleep(3600)
        case "state":
            raws = sum(message.raw is not None for message in turn.messages)
            return await turn.say(f"{turn.state} {raws} {turn.summary}".strip())
        case "ask":
            decision = await turn.request_approval("Go on?", {"step": 1})
            return await turn.say(decision.status)
        case "own call":
            output = await turn.call_tool(ToolCall("mine", "pay", {}), returns_arguments)
            return await turn.say(output.for_model)
        case "return":
            return "Returned."
        case "late":
            asyncio.get_running_loop().create_task(too_late(turn))
            return None
        case "bye":
            turn.end_chat()
            return {"turns": turn.state["turns"]}
    while (reply := await turn.call_model(parrot, date(2020, 1, 1), model="vendor/p")).tool_calls:
        if reply.tool_calls[0].name == "forgotten":
            return None
        await turn.call_tool(reply.tool_calls[0], post)
    return None


async def too_late(turn: Turn):
    await turn.ctx.sleep(0)
    try:
        await turn.say("Too late.")
    except InvalidInput as error:
        await turn.ctx.emit_event("refused", str(error))


def returns_arguments(arguments: dict) -> dict:
    return arguments


async def through_call_llm(request: ModelRequest) -> Reply:
    return await call_llm(messages=request.messages, on_delta=request.on_delta)


async def llm_loop(turn: Turn):
    await turn.call_model(through_call_llm)


parrots = Agent(
    "repeater", loop=own_loop, confirm=["pay"], summarise=partial(summarise, word="Old.")
)
Agent("capped_parrot", loop=own_loop, max_chat_tokens=150)
Agent("llm_loop", loop=llm_loop)


@workflow
async def ask_parrot(ctx: Context) -> list:
    return [await parrots.ask(ctx, "hello"), await parrots.ask(ctx, "bye")]


def hide_cards(text: str) -> str | Refuse:
    if "weapon" in text:
        return Refuse("I cannot help with that.")
    if "crash" in text:
        raise ValueError("The hook broke.")
    return re.sub(r"\d{16}", "[card]", text)


async def keep_secrets(text: str, ctx: ToolContext) -> str | Refuse | None:
    if "crash" in text:
        raise ValueError(f"Cannot check {text}")
    if "plan" in text:
        return Refuse(f"That is not for {ctx.user_id}.")
    return text.replace("hunter2", "***") if "hunter2" in text else None


@tool
def broken() -> str:
    """Always fails."""
    raise ToolError("db-7.internal refused the password")


Agent(
    "guarded",
    tools=[broken, Agent("guarded_helper", "You help.", talks_to_user=True)],
    check_input=hide_cards,
    check_output=[keep_secrets],
    on_tool_error=lambda error, tool: f"{tool} is down.",
)


@tool(confirm=True)
def pay_back(amount: int) -> str:
    """Refund."""
    return f"Paid {amount}."


billing = Agent("billing_desk", "You bill.", tools=[pay_back], description="Refunds.")
Agent("open_desk", handoffs=[Agent("private_desk", check_input=hide_cards)])
Agent("front_desk", "You greet.", tools=[broken], handoffs=[billing], check_input=hide_cards)

first = Agent("first_desk", "You are first.")
second = Agent("second_desk", "You are second.")
checked = Agent("checked_desk", check_input=hide_cards)
forgetful = Agent("forgetful_desk", keep_history=False)
curious = Agent("curious_desk", keep_history=True)


@workflow
async def many_desks(ctx: Context) -> None:
    for agent in first, second, first, checked, second, forgetful, checked, curious:
        await agent.chat(ctx)
