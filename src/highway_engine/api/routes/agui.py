"""AG-UI, the protocol that many chat front ends speak. A thread is a run; its "run" is a turn."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import takewhile
from typing import Any, Literal

import msgspec

from highway_engine.api.agui_thread import THREAD_TYPES, USER_MESSAGE, Thread
from highway_engine.api.bodies import convert
from highway_engine.api.conversation import scan_visible, visible
from highway_engine.api.routes.approvals import Consent, approve, find_approval, reject
from highway_engine.api.routing import Call, route
from highway_engine.api.sse import HEARTBEAT, EventStream
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import InvalidInput, LogRewound, NotFound
from highway_engine.core.events import EventType, sent_event
from highway_engine.core.limits import check_name
from highway_engine.core.values import JsonObject
from highway_engine.engine import run_id_for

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


@route("POST", "/agui/{name}", Permission.SUBMIT_WORKFLOWS)
async def talk_in_thread(call: Call, name: str, body: AguiInput) -> EventStream:
    """Talk over AG-UI to a stored or Python agent. A new `threadId` starts a run."""
    call.gate.admit(call.token, Permission.VIEW_WORKFLOWS)  # the answer holds the whole thread
    thread_id = check_name("threadId", body.thread_id)
    run_id = run_id_for(call.tenant_id, f"agui:{name}\n{thread_id}")
    try:
        await call.store.runs.get(call.tenant_id, run_id)
    except NotFound:
        target = await call.store.definitions.resolve(call.tenant_id, name)
        await call.engine.start(call.tenant_id, target, {}, run_id)
    return await talk_to_run(call, run_id, body)


@route(
    "POST",
    "/workflows/{run_id}/agui",
    Permission.VIEW_WORKFLOWS,
    in_chat=ChatPermission.READ_CONVERSATION,
)
async def talk_to_run(call: Call, run_id: str, body: AguiInput) -> EventStream:
    """Talk over AG-UI to an agent that is running. With nothing new to say, catch up with it."""
    said = [*takewhile(lambda message: message.role == "user", reversed(body.messages))][::-1]
    payloads = [{"message": _text(message), "id": message.id} for message in said]
    if payloads:
        call.gate.admit(call.token, Permission.SIGNAL_WORKFLOWS, ChatPermission.WRITE_CONVERSATION)
        children = call.may(Permission.SIGNAL_WORKFLOWS)
        await call.gate.check_scope(call.token, run_id, children=children)
    before = await call.store.runs.get(call.tenant_id, run_id)
    start = await call.store.events.position(run_id, before.last_seq)
    news = [await _decide(call, run_id, answer) for answer in body.resume or ()]
    news += [await _say(call, run_id, payload) for payload in payloads]
    acted = await call.store.runs.get(call.tenant_id, run_id)
    turn = {"threadId": body.thread_id, "runId": body.run_id}

    async def events() -> AsyncGenerator[list[JsonObject], None]:
        metadata = {"workflowRunId": run_id}
        yield [
            {"type": "RUN_STARTED", **turn, "protocolVersion": PROTOCOL_VERSION}
            | {"metadata": metadata}
        ]
        thread, seq = Thread(), before.last_seq
        async for event in scan_visible(call, run_id, THREAD_TYPES):
            if event.seq <= seq:
                thread.take(event)
        if not any(news):
            yield thread.snapshots()
        async with aclosing(call.watching.follow(start)) as batches:
            while thread.is_busy or seq < acted.last_seq:
                batch = await anext(batches)
                shown = await visible(call, run_id, batch)
                yield [told for event in shown for told in thread.take(event)]
                seq = batch[-1].seq if batch else seq
        yield thread.finish(turn)

    async def frames() -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(events()) as batches:
                async for batch in batches:
                    yield b"".join(map(_frame, batch)) or HEARTBEAT
        except LogRewound as error:
            yield _frame({"type": "RUN_ERROR", "code": error.code, "message": str(error)})

    return EventStream(call, frames())


def _frame(agui_event: JsonObject) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(agui_event)


def _text(message: AguiMessage) -> str:
    content = convert(message.content, str | list[AguiText], "A user's message (only text is read)")
    text = content if isinstance(content, str) else "\n".join(part.text for part in content)
    if not text.strip():
        raise InvalidInput(f"Message '{message.id}' has no text.")
    return text


async def _say(call: Call, run_id: str, payload: JsonObject) -> bool:
    """Whether the message is new. Its id makes a resent request harmless."""
    await call.engine.runtime.check()
    event = sent_event(EventType.UPDATE_RECEIVED, USER_MESSAGE, payload)
    key = check_name("A message's id", payload["id"])
    return await call.store.control.send(call.tenant_id, run_id, event, f"agui:{key}") is event


async def _decide(call: Call, run_id: str, resume: AguiResume) -> bool:
    """Whether the decision is new. One that contradicts an earlier decision is a conflict."""
    call.gate.admit(call.token, Permission.APPROVE_WORKFLOWS, ChatPermission.CONFIRM_TOOL_CALLS)
    approval = await find_approval(call, resume.interrupt_id, Permission.APPROVE_WORKFLOWS)
    if run_id not in (approval.workflow_run_id, approval.root_run_id):
        raise NotFound(f"This thread has no interrupt '{resume.interrupt_id}'.")
    answer = AguiAnswer(approved=False) if resume.status == "cancelled" else resume.payload
    if answer is None:
        raise InvalidInput('A resolved interrupt needs a payload such as {"approved": true}.')

    if not answer.approved:
        if approval.status not in ("pending", "approved"):
            return False
        await reject(call, resume.interrupt_id, answer)
        return True
    ran_with = approval.arguments or {}
    if approval.status == "approved" and ran_with | (answer.arguments or {}) == ran_with:
        return False
    await approve(call, resume.interrupt_id, answer)
    return True
