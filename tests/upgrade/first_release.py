"""The code of the runs that 0.1.0 stored. Each has passed something that is now done otherwise.

It must not change, and may use nothing that 0.1.0 lacks.
"""

import asyncio
import os
from datetime import timedelta
from uuid import uuid4

from highway_engine import Agent, Context, current_step, tool, workflow

FLIGHT = {"type": "object", "properties": {"flight_id": {"type": "string"}}}
TICKETS = {"method": "POST", "url": f"{os.environ.get('BOOKINGS_URL', 'http://x')}/tickets"}
BOOK = {"name": "Book", "parameters": FLIGHT, "confirm": True, "http": TICKETS}
HOLD = {"name": "Hold", "parameters": FLIGHT, "http": TICKETS}
RESERVE = {"name": "Reserve", "confirm": True, "python": "def run():\n    return 'reserved'"}

Agent("booker", "You book flights.", tools=[BOOK, HOLD], approval_timeout_seconds=10**9)
Agent("delegator", "You delegate.", tools=[{"name": "Desk", "agent": {"tools": [RESERVE]}}])
pollster = Agent("pollster", "You ask for a flight.", output=FLIGHT)


def echo(value: str) -> str:
    return value


async def hang() -> None:
    await asyncio.Event().wait()


@workflow
async def payroll(ctx: Context) -> list[str]:
    """Its approval and its payments have other inputs at each replay."""
    approval = await ctx.request_approval("Pay?", str(uuid4()), timeout=timedelta(days=10_000))
    paid = [(await approval.decision()).status]
    for _ in range(2):
        paid.append(await ctx.step("pay", echo, str(uuid4()), repeatable=False))
    await ctx.wait_for_event("finish")
    return [*paid, await ctx.step("pay", echo, "last", repeatable=False)]


@workflow
async def sign_off(ctx: Context) -> str:
    approval = await ctx.request_approval("Sign?", {"sum": 5}, timeout=timedelta(days=10_000))
    return (await approval.decision()).status


@workflow
async def seat(ctx: Context) -> None:
    try:
        await ctx.step("hold", hang)
    except asyncio.CancelledError:
        await ctx.step("release", echo, "released")
        await ctx.wait_for_event("finish")
        await ctx.step("notify", echo, "told")
        raise


@workflow
async def race(ctx: Context) -> list[str]:
    """It cancels an unrepeatable step of its own, and goes on without waiting for its end."""
    slow = asyncio.create_task(ctx.step("slow", hang, repeatable=False))
    await ctx.wait_for_event("give_up")
    slow.cancel()
    await asyncio.wait([slow])
    first = await ctx.step("instead", echo, "plan B")
    await ctx.wait_for_event("finish")
    return [first, await ctx.step("instead", echo, "plan C")]


@workflow
async def survey(ctx: Context) -> dict:
    """It goes on after its chat has ended."""
    result = await pollster.chat(ctx)
    await ctx.wait_for_event("finish")
    return result["output"]


LATER_TYPES = [
    *("turn_ended", "message_refused", "timezone_ignored", "window_trimmed", "route_chosen"),
    *("workflow_terminated", "chat_started", "chat_ended", "stream_reset", "result_kept"),
    *("outcome_delivered", "interrupt_requested"),
]


@workflow
async def announcer(ctx: Context) -> str:
    """Its own events have types that the engine has since reserved."""
    for payload in ("foreign", {"foreign": True, "status": 7}):
        for type in LATER_TYPES:
            await ctx.emit_event(type, payload)
    await ctx.step("echo", echo, "announced")
    await pollster.chat(ctx)
    await ctx.emit_event("turn_ended", "foreign")
    return "announced"


@tool(repeatable=True)
async def hang_once() -> str:
    """Its first attempt never ends."""
    if current_step().attempt == 1:
        await hang()
    return "second attempt"


def _task(function, *args, after=(), **kwargs):
    task = {"operator_type": "task", "function": function, "args": list(args), "kwargs": kwargs}
    return task | {"dependencies": list(after)}


def _definition(name, **tasks):
    """The last of `tasks` is followed by a wait for `finish`, and then by the output."""
    wait = {"operator_type": "wait_for_event", "event_name": "finish"}
    tasks["wait"] = wait | {"dependencies": [[*tasks][-1]]}
    tasks["end"] = _task("tools.variables.set", "end", "finished", after=["wait"])
    return {"name": name, "tasks": {key: {"task_id": key, **task} for key, task in tasks.items()}}


UNREAD_APPROVAL = _definition(
    "unread_approval",
    ask=_task("tools.approval.request", title="Pay?"),
    pay=_task("tools.code.exec", code="print('paid')", after=["ask"]),
)
ANNOUNCEMENT = _definition(
    "announcement",
    say={"operator_type": "emit_event", "event_name": "route_chosen", "payload": {"foreign": 1}},
)
LENIENT_JOIN = _definition(
    "lenient_join",
    charge=_task("tools.secrets.get_secret", "missing"),
    pack=_task("tools.code.exec", code="print('packed')"),
    both={"operator_type": "join", "join_tasks": ["charge", "pack"]},
    ship=_task("tools.code.exec", code="print('shipped')", after=["both"]),
)
PENDING_CALL = _definition("pending_call", call=_task("tools.python.run", "hang_once"))


def _test(condition, **fields):
    return {"operator_type": "condition", "condition": condition, **fields}


def _foreach(count, body, **fields):
    tasks = [task | {"task_id": task_id} for task_id, task in body.items()]
    return {"operator_type": "foreach", "items": [0] * count, "loop_body": tasks, **fields}


_STEP = _task("tools.long_running.execute_no_manual_heartbeat", 0, after=["search"])
_UNUSED = _foreach(1, {f"t{n}": _test("true") for n in range(500)})

# Each meets one of the three conditions on which 0.1.0 wrote the marker `metered-pauses`.
PACED = {
    "much_work": _definition(
        "much_work", each=_foreach(9, {"search": _test("1 in rows"), "step": _STEP})
    )
    | {"variables": {"rows": [0] * 10_000}},
    "many_tasks": _definition("many_tasks", each=_foreach(125, {"idle": _test("true")})),
    "wide_loop": _definition(
        "wide_loop",
        each=_foreach(40, {"skip": _test("false", if_true="big"), "big": _UNUSED}, parallel=True),
    ),
}
