"""`idempotency_key`: one run of a workflow does the task, and the others get its result."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from highway_engine.core.errors import EngineError
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.definitions.language.expressions import Expression

if TYPE_CHECKING:
    from highway_engine.definitions.interpret.task import Task

LONGEST_PAUSE = 30.0


async def once(task: Task, template: Expression, work: Callable[[], Awaitable[Json]]) -> Json:
    ctx, progress = task.ctx, task.progress
    name = f"{task.id:.200}.idempotency"
    if progress.claim is None:
        key = encode([ctx.run.workflow_name, task.id, task.text(template)]).decode()
        token, pause = str(ctx.uuid()), 0.25
        while (found := await ctx.step(name, _claim, key, token, kind="internal"))[
            "status"
        ] == "held":
            await ctx.sleep(pause, label=task.id)
            pause = min(pause * 2, LONGEST_PAUSE)
        if found["status"] == "done":
            return found["result"]
        progress.claim = key, token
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
