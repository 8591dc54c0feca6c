"""AG-UI's requests, and the stream of events that answers each."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import takewhile
from typing import Any, Literal

import msgspec

from highway_engine.api.ag_ui.thread import Thread, messages_of
from highway_engine.api.routing import adapts
from highway_engine.api.sse import HEARTBEAT, EventStream
from highway_engine.core.errors import InvalidInput, LogRewound
from highway_engine.core.limits import check_name
from highway_engine.core.values import JsonObject
from highway_engine.schemas.approvals import Consent
from highway_engine.service.context import RequestContext
from highway_engine.service.inputs import convert
from highway_engine.service.operations.approvals import ApprovalAnswer
from highway_engine.service.operations.conversation import TurnReader, begin_turn, open_conversation

PROTOCOL_VERSION = "1.0"


class AguiMessage(msgspec.Struct):
    id: str
    role: str
    content: Any = None


class AguiText(msgspec.Struct):
    type: Literal["text"]
    text: str


class AguiAnswer(Consent, kw_only=True):
    approved: bool


class AguiResume(msgspec.Struct, rename="camel"):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: AguiAnswer | None = None


class AguiInput(msgspec.Struct, rename="camel"):
    thread_id: str
    run_id: str
    messages: list[AguiMessage]
    """Only the user's messages at the end are read. The run's log has the rest."""
    resume: list[AguiResume] | None = None


@adapts(open_conversation)
async def talk_in_thread(ctx: RequestContext, name: str, request: AguiInput) -> EventStream:
    """Talk over AG-UI to a stored or Python agent. A new `threadId` starts a run."""
    thread_id = check_name("threadId", request.thread_id)
    run_id = await open_conversation(ctx, name, f"agui:{name}\n{thread_id}")
    return await talk_to_run(ctx, run_id, request)


@adapts(begin_turn)
async def talk_to_run(ctx: RequestContext, run_id: str, request: AguiInput) -> EventStream:
    """Talk over AG-UI to an agent that is running. With nothing new to say, catch up with it."""
    latest = takewhile(lambda message: message.role == "user", reversed(request.messages))
    answers = [_answer(resume) for resume in request.resume or ()]
    user_messages = [_keyed_payload(message) for message in reversed([*latest])]
    turn = await begin_turn(ctx, run_id, answers, user_messages)
    return EventStream(ctx, _frames(turn, {"threadId": request.thread_id, "runId": request.run_id}))


async def _frames(turn: TurnReader, ids: JsonObject) -> AsyncGenerator[bytes, None]:
    try:
        async with aclosing(_events(turn, ids)) as batches:
            async for batch in batches:
                yield b"".join(map(_frame, batch)) or HEARTBEAT
    except LogRewound as error:
        yield _frame({"type": "RUN_ERROR", "code": error.code, "message": str(error)})


async def _events(turn: TurnReader, ids: JsonObject) -> AsyncGenerator[list[JsonObject], None]:
    """A client with new input has the earlier messages, so they are read only for a snapshot."""
    metadata = {"workflowRunId": turn.start.run_id}
    yield [
        {"type": "RUN_STARTED", **ids, "protocolVersion": PROTOCOL_VERSION, "metadata": metadata}
    ]
    is_whole, seq = not turn.has_new_input, turn.start.seq
    thread = Thread(await turn.conversation(whole=is_whole))
    if is_whole:
        yield thread.snapshots()
    async with aclosing(turn.follow()) as batches:
        while thread.conversation.is_busy or seq < turn.input_seq:
            batch, seq = await anext(batches)
            events = [translated for event in batch for translated in thread.apply(event)]
            for event in events:
                if event["type"] == "MESSAGES_SNAPSHOT" and not is_whole:
                    messages = messages_of(await turn.conversation(whole=True)) + event["messages"]
                    event["messages"] = [*{message["id"]: message for message in messages}.values()]
            yield events
    yield thread.finish(ids)


def _frame(agui_event: JsonObject) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(agui_event)


def _text(message: AguiMessage) -> str:
    content = convert(message.content, str | list[AguiText], "A user's message (only text is read)")
    text = content if isinstance(content, str) else "\n".join(part.text for part in content)
    if not text.strip():
        raise InvalidInput(f"Message '{message.id}' has no text.")
    return text


def _keyed_payload(message: AguiMessage) -> tuple[str, JsonObject]:
    """Its id is its idempotency key, which makes a resent request harmless."""
    key = check_name("A message's id", message.id)
    return f"agui:{key}", {"message": _text(message), "id": message.id}


def _answer(resume: AguiResume) -> ApprovalAnswer:
    answer = AguiAnswer(approved=False) if resume.status == "cancelled" else resume.payload
    if answer is None:
        raise InvalidInput('A resolved interrupt needs a payload such as {"approved": true}.')
    return ApprovalAnswer(resume.interrupt_id, answer.approved, answer)
