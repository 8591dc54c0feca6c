"""A run as its chat's user may see it: what was said, and none of the workflow's own business.

Only what is listed here is shown, so a new type of event is private until it is added.
"""

from collections.abc import AsyncIterator, Collection

from msgspec.structs import replace

from highway_engine.agents.audience import END_CHAT, STOP, USER_MESSAGE, update_result
from highway_engine.agents.state import Answer
from highway_engine.core.access import Permission
from highway_engine.core.errors import Conflict, Failure, Interrupted, InvalidInput
from highway_engine.core.events import SENT_TYPES, EventType, LogEvent
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.schemas.approvals import Approval
from highway_engine.service.context import RequestContext
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.runs.queries import Run

CHAT_MESSAGES = (USER_MESSAGE, STOP, END_CHAT)

_TRANSCRIPT_TYPES = {
    EventType.MESSAGE_DELTA,
    EventType.MESSAGE_DISCARDED,
    "message_refused",
    "timezone_ignored",
    "turn_ended",
    "window_trimmed",
}
# These say what is wrong with the user's own message.
_REFUSALS = (InvalidInput.code, Conflict.code)


async def visible(ctx: RequestContext, run_id: str, events: list[LogEvent]) -> list[LogEvent]:
    """Those of a log's events that the token may read, in the form in which it may."""
    if ctx.principal.may(Permission.VIEW_WORKFLOWS):
        return events
    shown = []
    for event in events:
        if (payload := await _visible_payload(ctx, run_id, event)) is not None:
            shown.append(replace(event, data=encode(payload)))
    return shown


async def visible_now(ctx: RequestContext, run_id: str, events: list[LogEvent]) -> list[LogEvent]:
    """`visible` for a stream, which must end if its token is revoked, but outlasts an outage."""
    await retry_unavailable(ctx.check_token)
    if ctx.principal.may(Permission.VIEW_WORKFLOWS):
        return events
    return await retry_unavailable(visible, ctx, run_id, events)


async def scan_visible(
    ctx: RequestContext, run_id: str, types: Collection[str]
) -> AsyncIterator[LogEvent]:
    async for event in ctx.store.events.scan(run_id, types=types):
        for shown in await visible(ctx, run_id, [event]):
            yield shown


def run_for_user(run: Run) -> Run:
    error = run.error and error_for_user(run.error)
    return replace(run, inputs=None, result=None, current_step=None, error=error)


def approval_for_user(approval: Approval) -> Approval:
    return replace(approval, arguments_schema=None)  # which says that there is nothing to edit


def reply_for_user(result: Json) -> Json:
    error = result.get("error") if isinstance(result, dict) else None
    if not isinstance(error, dict) or error.get("code") in (None, *_REFUSALS):
        return result
    error = error_for_user(Failure(code=error["code"], type="", message=""))
    return update_result(Answer("failed", error["message"], error=error))


def error_for_user(error: Failure) -> Failure:
    """Only its code. Its message is for operators, and may quote anything that a step has met."""
    code = error["code"]
    message = f"This did not succeed ({code})."
    if code == Interrupted.code:
        message = "A call was cut off, and may or may not have taken effect."
    return Failure(code=code, type="Error", message=message)


async def _visible_payload(ctx: RequestContext, run_id: str, event: LogEvent) -> JsonObject | None:
    match event.type:
        case EventType.WORKFLOW_COMPLETED:
            return {"output": None}
        case EventType.WORKFLOW_CANCELLED:
            return {"reason": ""}
        case EventType.WORKFLOW_FAILED:
            return {"error": error_for_user(event.payload["error"])}
        case EventType.VARIABLE_SET:
            payload = event.payload
            return payload if payload.get("public") else None
        case EventType.UPDATE_REPLIED:
            payload = event.payload
            updates = await ctx.store.events.at(run_id, [payload["update_id"]])
            if any(update.name in CHAT_MESSAGES for update in updates):
                return {**payload, "result": reply_for_user(payload["result"])}
        case EventType.APPROVAL_REQUESTED | EventType.APPROVAL_RESOLVED:
            payload = event.payload
            if await ctx.store.approvals.is_in_chat(ctx.tenant_id, payload["approval_key"], run_id):
                is_request = event.type == EventType.APPROVAL_REQUESTED
                return {**payload, "arguments_schema": None} if is_request else payload
        case EventType.MESSAGE_COMPLETED:
            payload = event.payload
            return None if payload.get("background") else _message_for_user(payload)
        case kind if kind in SENT_TYPES and event.name in CHAT_MESSAGES:
            return dict(event.payload)
        case kind if kind in _TRANSCRIPT_TYPES:
            payload = event.payload
            return payload if isinstance(payload, dict) and not payload.get("background") else None
    return None


def _message_for_user(message: JsonObject) -> JsonObject:
    is_result = message["role"] == "tool"
    if message.get("error"):
        error = error_for_user(message["error"])
        as_result = encode({"error": error["message"], "code": error["code"]}).decode()
        return message | {"error": error, "content": as_result if is_result else error["message"]}
    if is_result and '"actions":[{"tool":' in message["content"]:
        # A sub-agent's result repeats those of its calls, with their errors.
        result = decode(message["content"])
        if isinstance(result, dict) and result.pop("actions", None):
            return message | {"content": encode(result).decode()}
    return message
