"""AG-UI, the protocol that many chat front ends speak. A thread is a run; its "run" is a turn."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import takewhile
from typing import Any, Literal

import msgspec

from highway_engine.api.agui_thread import THREAD_TYPES, Thread
from highway_engine.api.routing import adapts
from highway_engine.api.sse import HEARTBEAT, EventStream
from highway_engine.core.errors import InvalidInput, LogRewound
from highway_engine.core.limits import check_name
from highway_engine.core.values import JsonObject
from highway_engine.schemas.approvals import Consent
from highway_engine.service.context import RequestContext
from highway_engine.service.inputs import convert
from highway_engine.service.operations.approvals import ApprovalAnswer
from highway_engine.service.operations.conversation import begin_turn, open_conversation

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
    said = [*takewhile(lambda message: message.role == "user", reversed(request.messages))][::-1]
    answers = [_answer(resume) for resume in request.resume or ()]
    begun = await begin_turn(ctx, run_id, answers, [_keyed_payload(message) for message in said])
    turn = {"threadId": request.thread_id, "runId": request.run_id}

    async def events() -> AsyncGenerator[list[JsonObject], None]:
        metadata = {"workflowRunId": run_id}
        yield [
            {"type": "RUN_STARTED", **turn, "protocolVersion": PROTOCOL_VERSION}
            | {"metadata": metadata}
        ]
        thread, seq = Thread(), begun.start.seq
        async for event in begun.history(THREAD_TYPES):
            thread.take(event)
        if not begun.has_new_input:
            yield thread.snapshots()
        async with aclosing(begun.follow()) as batches:
            while thread.is_busy or seq < begun.input_seq:
                shown, seq = await anext(batches)
                yield [told for event in shown for told in thread.take(event)]
        yield thread.finish(turn)

    async def frames() -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(events()) as batches:
                async for batch in batches:
                    yield b"".join(map(_frame, batch)) or HEARTBEAT
        except LogRewound as error:
            yield _frame({"type": "RUN_ERROR", "code": error.code, "message": str(error)})

    return EventStream(ctx, frames())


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
