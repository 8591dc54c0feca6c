"""Whom an agent talks to. This is all that differs between a chat, a sub-agent and a goal."""

from typing import Protocol

from highway_engine.agents.state import Answer, Incoming
from highway_engine.agents.transcript import TURN_ENDED
from highway_engine.core.context import Context, Event
from highway_engine.core.events import Message
from highway_engine.core.values import JsonObject

USER_MESSAGE = "user_message"
STOP = "stop"
END_CHAT = "end_chat"


class Audience(Protocol):
    is_present: bool
    """A user can send messages."""
    wants_closing_words: bool
    """The model speaks once more after it has met its goal."""

    async def answer(self, messages: list[Incoming], answer: Answer, *, is_last: bool) -> None: ...


class User:
    """A person who sends updates and signals to this run."""

    is_present = wants_closing_words = True

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def answer(self, messages: list[Incoming], answer: Answer, *, is_last: bool) -> None:
        for message in messages:
            update = Message(message.seq, USER_MESSAGE, None, message.wants_reply)
            await Event(self._ctx, update).reply(update_result(answer))
        self._ctx.record(TURN_ENDED, {"status": answer.status, "is_last": is_last})


class Nobody:
    """Workflow code, which waits only for the result."""

    is_present = False
    wants_closing_words = True

    async def answer(self, messages: list[Incoming], answer: Answer, *, is_last: bool) -> None:
        pass


def update_result(answer: Answer) -> JsonObject:
    response: JsonObject = {"response": answer.text}
    if answer.error:
        return {"status": "error", "error": answer.error, "response": response}
    if answer.approval_keys:
        response["approval_keys"] = answer.approval_keys
    if answer.status == "stopped":
        response["stopped"] = True
    return {"status": "success", "response": response}
