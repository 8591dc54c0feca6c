"""Tools that wait for a person or a client: approvals and updates."""

import asyncio
from typing import Annotated, Any

import msgspec

from highway_engine.core.errors import EngineError, EventTimeout, describe
from highway_engine.core.pending_approval import PendingApproval
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.builtins.function_tool import function_tool
from highway_engine.definitions.compile.context import CallSpec, CompileContext
from highway_engine.definitions.document import Seconds
from highway_engine.definitions.interpret.execution import call_within
from highway_engine.definitions.interpret.rejections import rejections_in_decision
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.operators.calls import bind_arguments, compile_call
from highway_engine.definitions.operators.events import event_name, next_message
from highway_engine.language.durations import seconds_of
from highway_engine.language.errors import TaskError


@function_tool(find_rejections=rejections_in_decision)
async def request_approval(
    task: TaskContext,
    approval_key: str = "",
    title: str = "",
    description: str = "",
    approval_data: Any = None,
    timeout_seconds: Seconds | None = None,
    expires_in_hours: Annotated[float, msgspec.Meta(ge=0, le=876_000)] | None = None,
    message: str = "",
    role: str | None = None,
) -> JsonObject:
    """Each request gets a key of its own, so that no earlier decision can answer it."""
    ctx, progress = task.ctx, task.progress
    limits = [timeout_seconds, expires_in_hours and expires_in_hours * 3600]
    while True:
        if progress.action_state is None:
            pending = await ctx.request_approval(
                title or message or approval_key or task.id,
                approval_data,
                description=description or (message if title else ""),
                timeout=min((limit for limit in limits if limit is not None), default=None),
                alias=approval_key or None,
                role=role,
            )
            progress.action_state, progress.until = pending.key, pending.expires_at
        pending = PendingApproval(ctx, progress.action_state, progress.until)
        decision = await task.external_wait(pending.answer(label=task.id))
        if not decision.ask_again:
            break
        progress.action_state = None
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


class HandleUpdateAction(Action):
    """A time-out and a failed response are results, so that neither ends a loop around it."""

    calls_tools = True
    _PARAMETERS = ("update_name", "response_tool", "response_kwargs", "timeout_seconds")

    def __init__(self, call: CallSpec, context: CompileContext) -> None:
        given = bind_arguments(call, self._PARAMETERS, ["update_name"], context)
        bound = {parameter: (part, value) for parameter, part, value in given}
        (name_part, name), (tool_part, tool), (kwargs_part, kwargs), (timeout_part, timeout) = (
            bound.get(parameter, (parameter, None)) for parameter in self._PARAMETERS
        )
        self._respond: Action | None = None
        self._name = context.template(name_part, str(name), event_name)
        self._timeout = context.template(timeout_part, timeout, _optional_seconds)
        if not isinstance(kwargs, dict | None):
            context.error(kwargs_part, "Expected an object.")
        elif tool == call.function:
            context.error(tool_part, "A handler cannot answer with another handler.")
        elif tool is not None:
            response = CallSpec(str(tool), [], kwargs or {}, tool_part, kwargs_part)
            self._respond = compile_call(response, context)
        elif kwargs:
            context.error(kwargs_part, "There is no response_tool to take these.")

    async def run(self, task: TaskContext) -> JsonObject:
        name = event_name(task.text(self._name))
        deadline = task.wait_deadline(_optional_seconds(task.value(self._timeout)))
        try:
            event = await next_message(task, deadline, name)
        except EventTimeout:
            return {"status": "timeout", "response": None}
        task.scope.set_result("update_payload", event.payload)
        try:
            tool, payload = self._respond, event.payload
            response = await call_within(task, tool, update_payload=payload) if tool else None
            answer = {"status": "success", "response": response}
        except EngineError as error:
            answer = _error_reply(error)
        except asyncio.CancelledError:
            await event.reply(_error_reply(TaskError("The handler was cancelled.", "cancelled")))
            raise
        await event.reply(answer)
        return answer | {"update_payload": event.payload}


def _optional_seconds(duration: Json) -> float | None:
    return None if duration is None else seconds_of(duration)


def _error_reply(error: EngineError) -> JsonObject:
    return {"status": "error", "error": describe(error), "response": None}
