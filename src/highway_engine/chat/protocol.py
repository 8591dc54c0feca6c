"""What a user sends to a chat, and what they get back. `docs/guides/agents.md` describes it."""

from typing import Annotated, Literal, TypeAlias

import msgspec

from highway_engine.chat.client_tools import ClientTool, check_client_tools
from highway_engine.chat.events import TurnStatus
from highway_engine.chat.parts import Attachment, ToolCall
from highway_engine.core.errors import Failure, InvalidInput
from highway_engine.core.events import ENGINE_PREFIX
from highway_engine.core.runs import is_uuid
from highway_engine.core.values import Json, JsonObject

# The names of the signals and updates that a chat takes.
USER_MESSAGE = "user_message"
STOP = "stop"
END_CHAT = "end_chat"
CHAT_MESSAGES = (USER_MESSAGE, STOP, END_CHAT)
CLIENT_TOOL_RESULTS = "client_tool_results"
REGENERATE = "regenerate"
RETRY_TURN = "retry_turn"
SENT_BY_USER = (*CHAT_MESSAGES, REGENERATE, RETRY_TURN, CLIENT_TOOL_RESULTS)
FROM_STAFF = f"{ENGINE_PREFIX}staff"
"""Only the API's own operations can send a name with this prefix."""

LAST = "last"
MessageKey: TypeAlias = (
    Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,64}\Z")]
    | Annotated[int, msgspec.Meta(ge=1, le=2**53)]
)
"""A `message_id`, the `seq` of the update or signal that brought a message, or `LAST`."""

MAX_ATTACHMENTS = 20
CHECKED_ATTACHMENTS = "$attachments"
"""The API adds this to a message, once it has checked the ids in `attachments`."""

# The names of the variables that a chat sets.
SUMMARY = "summary"
TOOL_DATA = "tool_data"
CHAT_VARIABLES = (SUMMARY, TOOL_DATA)


class UserMessage(msgspec.Struct):
    """The payload of `user_message`. The store's SQL for withdrawn approvals repeats this check."""

    message: str = ""
    timezone: str | None = None
    attachments: list[Attachment] = msgspec.field(default_factory=list, name=CHECKED_ATTACHMENTS)
    client_tools: list[ClientTool] = []
    replaces: MessageKey | None = None
    """The message that this one is an edit of."""

    def __post_init__(self) -> None:
        if not (self.message.strip() or self.attachments):
            raise ValueError("This one has no text in `message`")
        if self.client_tools:
            check_client_tools(self.client_tools)


def parse_user_message(payload: Json) -> UserMessage:
    try:
        return msgspec.convert(payload, UserMessage)
    except msgspec.ValidationError as error:
        raise InvalidInput(
            f'A message must be {{"message": "some text"}}, with an optional "timezone". {error}.'
        ) from None


class Regenerate(msgspec.Struct):
    """The payload of `regenerate`."""

    message_id: MessageKey | None = None
    client_tools: list[ClientTool] | None = None
    """None leaves them as they were."""

    def __post_init__(self) -> None:
        check_client_tools(self.client_tools or [])


def parse_regenerate(payload: Json) -> Regenerate:
    try:
        return msgspec.convert({} if payload is None else payload, Regenerate)
    except msgspec.ValidationError as error:
        raise InvalidInput(f'`regenerate` takes {{}} or {{"message_id": "…"}}. {error}.') from None


class StaffRequest(msgspec.Struct, omit_defaults=True):
    """The payload of `FROM_STAFF`."""

    action: Literal["take_over", "write", "give_back"]
    by: str
    """Whose token asked. This is for the log, and no user is shown it."""
    name: str | None = None
    message: str = ""


def parse_attachments(value: Json) -> list[str]:
    """The ids in a message's `attachments`."""
    if value in (None, []):
        return []
    if not are_file_ids(value) or len(value) > MAX_ATTACHMENTS:
        raise InvalidInput(
            f"`attachments` must list up to {MAX_ATTACHMENTS} ids that POST /files gave, "
            f"not {value!r:.80}."
        )
    return [file_id.lower() for file_id in value]


def are_file_ids(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(v, str) and is_uuid(v) for v in value)


class TurnResult(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a turn ended, with the agent's last message. Snapshots hold it."""

    status: TurnStatus
    text: str = ""
    approval_keys: tuple[str, ...] = ()
    error: Failure | None = None
    client_calls: tuple[ToolCall, ...] = ()
    agent: str | None = None
    """The sub-agent whose turn it was."""

    def as_update_result(self) -> JsonObject:
        """The reply to the `user_message` updates that the turn answered."""
        response: JsonObject = {"response": self.text}
        if self.error:
            return {"status": "error", "error": self.error, "response": response}
        if self.approval_keys:
            response["approval_keys"] = self.approval_keys
        if self.client_calls:
            response["client_calls"] = self.client_calls
        if self.status == "stopped":
            response["stopped"] = True
        if self.status == "with_staff":
            response["with_staff"] = True
        return {"status": "success", "response": response}


def combine(questions: list[TurnResult], preamble: str = "") -> TurnResult:
    keys = tuple(key for question in questions for key in question.approval_keys)
    texts = [question.text for question in questions if question.text]
    calls = tuple(call for question in questions for call in question.client_calls)
    text = "\n\n".join(texts) or preamble
    if keys or not calls:
        text = text or "Please approve or reject this before I go on."
    status = "waiting" if keys or calls else questions[0].status
    return TurnResult(status, text, keys, questions[0].error, calls, questions[0].agent)


def error_message_in(update_result: Json) -> str | None:
    """Why an update failed, if its reply says so."""
    match update_result:
        case {"error": {"message": str(message)}}:
            return message
    return None
