"""What a chat's user may see of its run's log: what was said, and nothing of the workflow's own.

Only what is listed here is shown, so a new type of event is private until it is added.
"""

from msgspec.structs import replace

from highway_engine.chat import events as chat
from highway_engine.chat.protocol import SENT_BY_USER, TurnResult
from highway_engine.core import events as core
from highway_engine.core.errors import Conflict, Failure, Interrupted, InvalidInput
from highway_engine.core.events import LogEvent, Payload
from highway_engine.core.usage import BudgetExceeded
from highway_engine.core.values import Json, JsonObject, decode, encode

_STRUCTS: tuple[type[Payload], ...] = (
    chat.MessageDelta,
    chat.MessageDiscarded,
    chat.ModelRetrying,
    chat.MessageCompleted,
    chat.MessageRefused,
    chat.ToolProgress,
    chat.ClientToolRequested,
    chat.TimezoneIgnored,
    chat.WindowTrimmed,
    chat.TurnEnded,
    chat.ChatRewound,
    chat.ChatTakenOver,
    chat.ChatGivenBack,
    chat.ChatStarted,
    chat.ChatEnded,
    core.SignalReceived,
    core.UpdateReceived,
    core.UpdateReplied,
    core.ApprovalRequested,
    core.ApprovalResolved,
    core.VariableSet,
    core.WorkflowCompleted,
    core.WorkflowFailed,
    core.WorkflowCancelled,
)
# Errors with these codes say what is wrong with the user's own message, so they are shown whole.
_REFUSAL_CODES = (InvalidInput.code, Conflict.code)
_WORDS_FOR_USER = {
    Interrupted.code: "A call was cut off, and may or may not have taken effect.",
    BudgetExceeded.code: "You have used up your budget for now. Try again later.",
    "files_unsupported": (
        "The assistant cannot read that file. Send it in another form, or go on without it."
    ),
    "rejected": "The request was declined.",
    "expired": "Nobody decided on the request in time.",
    "superseded": "The request was withdrawn.",
}


def payload_for_user(event: LogEvent) -> Payload | None:
    """The event's payload as the user may see it, or None if the event is hidden.

    A reply to an update and an approval's events do not say whether they belong to the chat.
    The caller must look that up, and hide those that do not.
    """
    match payload := event.read_if(*_STRUCTS):
        case chat.AgentEvent(background=True) | core.VariableSet(public=False):
            return None
        case core.ClientMessage() if payload.name not in SENT_BY_USER:
            return None
        case chat.MessageCompleted():
            return _message_for_user(payload)
        case chat.ModelRetrying():
            return replace(payload, error=error_for_user(payload.error))
        case chat.ChatRewound():
            return replace(payload, note="")  # it may quote errors
        case core.UpdateReplied():
            return replace(payload, result=reply_for_user(payload.result))
        case core.ApprovalRequested():
            return replace(payload, arguments_schema=None)  # the user may not edit the arguments
        case core.WorkflowCompleted():
            return core.WorkflowCompleted(None)
        case core.WorkflowFailed():
            return core.WorkflowFailed(error_for_user(payload.error))
        case core.WorkflowCancelled():
            return core.WorkflowCancelled("")
    return payload


def reply_for_user(result: Json) -> Json:
    error = result.get("error") if isinstance(result, dict) else None
    if not isinstance(error, dict) or error.get("code") in (None, *_REFUSAL_CODES):
        return result
    error = error_for_user(Failure(code=error["code"], type="", message=""))
    return TurnResult("failed", error["message"], error=error).as_update_result()


def result_for_user(result: JsonObject | None) -> JsonObject | None:
    """A run's result, unless it is a chat's that is marked as `private`."""
    match result:
        case {"output": {"private": True, "response": _, "summary": _}}:
            return None
    return result


def error_for_user(error: Failure) -> Failure:
    """Keeps only the code. The message is for operators, and may quote anything that a step saw."""
    code = error["code"]
    message = _WORDS_FOR_USER.get(code, f"This did not succeed ({code}).")
    return Failure(code=code, type="Error", message=message)


def _message_for_user(message: chat.MessageCompleted) -> chat.MessageCompleted:
    is_result = message.role == "tool"
    if message.error:
        error = error_for_user(message.error)
        as_result = encode({"error": error["message"], "code": error["code"]}).decode()
        return replace(message, error=error, content=as_result if is_result else error["message"])
    if is_result and '"actions":[{"tool":' in message.content:
        # A sub-agent's result repeats the results of its own calls, with their errors.
        result = decode(message.content)
        if isinstance(result, dict) and result.pop("actions", None):
            return replace(message, content=encode(result).decode())
    return message
