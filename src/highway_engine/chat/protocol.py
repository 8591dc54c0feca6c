"""What a user sends to a chat, and what they get back. `docs/guides/agents.md` describes it."""

from typing import Annotated

import msgspec

from highway_engine.chat.events import TurnStatus
from highway_engine.core.errors import Failure, InvalidInput
from highway_engine.core.values import Json, JsonObject

# The names of the signals and updates that a chat takes.
USER_MESSAGE = "user_message"
STOP = "stop"
END_CHAT = "end_chat"
CHAT_MESSAGES = (USER_MESSAGE, STOP, END_CHAT)

# The names of the variables that a chat sets.
SUMMARY = "summary"
TOOL_DATA = "tool_data"
CHAT_VARIABLES = (SUMMARY, TOOL_DATA)


class UserMessage(msgspec.Struct):
    """The payload of `user_message`. The store's SQL for withdrawn approvals repeats this check."""

    message: Annotated[str, msgspec.Meta(pattern=r"\S")]
    timezone: str | None = None


def parse_user_message(payload: Json) -> UserMessage:
    try:
        return msgspec.convert(payload, UserMessage)
    except msgspec.ValidationError as error:
        raise InvalidInput(
            f'A message must be {{"message": "some text"}}, with an optional "timezone". {error}.'
        ) from None


class TurnResult(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a turn ended, with the agent's last message. Snapshots hold it."""

    status: TurnStatus
    text: str = ""
    approval_keys: tuple[str, ...] = ()
    error: Failure | None = None

    def as_update_result(self) -> JsonObject:
        """The reply to the `user_message` updates that the turn answered."""
        response: JsonObject = {"response": self.text}
        if self.error:
            return {"status": "error", "error": self.error, "response": response}
        if self.approval_keys:
            response["approval_keys"] = self.approval_keys
        if self.status == "stopped":
            response["stopped"] = True
        return {"status": "success", "response": response}


def error_message_in(update_result: Json) -> str | None:
    """Why an update failed, if its reply says so."""
    match update_result:
        case {"error": {"message": str(message)}}:
            return message
    return None
