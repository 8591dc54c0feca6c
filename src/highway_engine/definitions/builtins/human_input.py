"""Tools that wait for somebody: approvals and updates."""

import asyncio
from typing import Annotated, Any

import msgspec

from highway_engine.core.context import PendingApproval
from highway_engine.core.errors import EngineError, EventTimeout, describe
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.builtins.function_tool import interpreted
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.document import Seconds
from highway_engine.definitions.interpret import rejections
from highway_engine.definitions.interpret.deadlines import time_left
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.language.durations import seconds_of
from highway_engine.definitions.language.expressions import Constant
from highway_engine.definitions.operators.calls import INTERPRETED, Call, compile_call
from highway_engine.definitions.operators.events import compile_event_name, event_name


@interpreted("tools.approval.request", rejections=rejections.own)
async def request_approval(
    task: Task,
    approval_key: str = "",
    title: str = "",
    description: str = "",
    approval_data: Any = None,
    timeout_seconds: Seconds | None = None,
    expires_in_hours: Annotated[float, msgspec.Meta(ge=0, le=876_000)] | None = None,
    message: str = "",
) -> JsonObject:
    """Each request gets a key of its own, so that it never meets an earlier decision."""
    ctx, progress = task.ctx, task.progress
    limits = [timeout_seconds, expires_in_hours and expires_in_hours * 3600]
    while True:
        if progress.notes is None:
            pending = await ctx.request_approval(
                title or message or approval_key or task.id,
                approval_data,
                description=description or (message if title else ""),
                timeout=min((limit for limit in limits if limit is not None), default=None),
                alias=approval_key or None,
            )
            progress.notes, progress.until = pending.key, pending.expires_at
        pending = PendingApproval(ctx, progress.notes, progress.until)
        decision = await task.waiting(pending.answer(label=task.id))
        if not decision.ask_again:
            break
        progress.notes = None
    await pending.wait_for_cancel(decision)
    if decision.status not in ("approved", "rejected"):
        raise TaskError(f"Nobody decided: the request is {decision.status}.", "approval_expired")
    return {
        "status": decision.status,
        "approved": decision.approved,
        "approver": decision.decided_by,
        "comment": decision.comment,
        "timestamp": decision.decided_at.isoformat(),
        "approval_key": decision.approval_key,
    }


class HandleUpdate(Action):
    """Neither silence nor one bad message ends a handler's loop: both are results."""

    calls_tools = True
    _PARAMETERS = ("update_name", "response_tool", "response_kwargs", "timeout_seconds")

    def __init__(self, call: Call, site: Site) -> None:
        bound = call.bind(self._PARAMETERS, self._PARAMETERS[:1], site)
        name, tool, kwargs, timeout = (bound.get(p, (p, None)) for p in self._PARAMETERS)
        self._respond: Action | None = None
        self._name = compile_event_name(name[0], str(name[1]), site)
        self._timeout = site.template(*timeout)
        if isinstance(self._timeout, Constant) and timeout[1] is not None:
            site.seconds(*timeout)
        if not isinstance(kwargs[1], dict | None):
            site.error(kwargs[0], "Expected an object.")
        elif tool[1] is not None:
            response = Call(str(tool[1]), [], kwargs[1] or {}, tool[0], kwargs[0])
            if response.function == call.function:
                site.error(tool[0], "A handler cannot answer with another handler.")
            else:
                self._respond = compile_call(response, site)
        elif kwargs[1]:
            site.error(kwargs[0], "There is no response_tool to take these.")

    async def run(self, task: Task) -> JsonObject:
        ctx, name = task.ctx, event_name(task.text(self._name))
        seconds = task.value(self._timeout)
        deadline = task.until(None if seconds is None else seconds_of(seconds))
        try:
            timeout = time_left(ctx, deadline)
            event = await task.waiting(ctx.wait_for_event(name, timeout=timeout, label=task.id))
        except EventTimeout:
            return {"status": "timeout", "response": None}
        task.scope.set_result("update_payload", event.payload)
        try:
            answer = {"status": "success", "response": await self._response(task, event.payload)}
        except EngineError as error:
            answer = _refusal(error)
        except asyncio.CancelledError:
            await event.reply(_refusal(TaskError("The handler was cancelled.", "cancelled")))
            raise
        await event.reply(answer)
        return answer | {"update_payload": event.payload}

    async def _response(self, task: Task, payload: Json) -> Json:
        if self._respond is None:
            return None
        return await task.call(self._respond, update_payload=payload)


def _refusal(error: EngineError) -> JsonObject:
    return {"status": "error", "error": describe(error), "response": None}


INTERPRETED["tools.update.handle"] = HandleUpdate
