"""`idempotency_key`: one run of a workflow does the task, and the others get its result."""

import asyncio
from collections.abc import Awaitable, Callable

from highway_engine.core.errors import EngineError
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.language.expressions import Expression

MAX_POLL_SECONDS = 30.0


async def run_once(
    task: TaskContext, template: Expression, work: Callable[[], Awaitable[Json]]
) -> Json:
    ctx, progress = task.ctx, task.progress
    name = f"{task.id:.200}.idempotency"
    if progress.claim is None:
        key = encode([ctx.run.workflow_name, task.id, task.text(template)]).decode()
        claim, pause = (key, str(ctx.uuid())), 0.25
        while (found := await ctx.step(name, _claim, *claim, kind="internal"))["status"] == "held":
            await ctx.sleep(pause, label=task.id)
            pause = min(pause * 2, MAX_POLL_SECONDS)
        if found["status"] == "done":
            return found["result"]
        progress.claim = claim
    try:
        result = await work()
    except (EngineError, asyncio.CancelledError):
        await ctx.step(name, _release, *progress.claim, kind="internal")
        raise
    await ctx.step(name, _settle, *progress.claim, result, kind="internal", logged_input=None)
    return result


async def _claim(key: str, token: str) -> JsonObject:
    return await current_step().services.claim_task(key, token)


async def _settle(key: str, token: str, result: Json) -> None:
    await current_step().services.settle_task(key, token, result)


async def _release(key: str, token: str) -> None:
    await current_step().services.release_task(key, token)
