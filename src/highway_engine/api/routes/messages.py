"""Sending to a run: signals, and updates, which wait for an answer."""

from datetime import datetime
from typing import Any, Literal

import msgspec

from highway_engine.api.conversation import CHAT_MESSAGES, error_for_user, reply_for_user
from highway_engine.api.routing import Call, route
from highway_engine.api.views import PageSize, Seconds
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Conflict, EngineError, Forbidden
from highway_engine.core.events import FINAL_TYPES, EventType, LogEvent, sent_event
from highway_engine.core.limits import MAX_LISTED_BYTES
from highway_engine.core.runs import status_after

State = Literal["PENDING", "PROCESSING", "COMPLETED", "FAILED"]


class UpdateTimeout(EngineError):
    code = "update_timeout"


class Update(msgspec.Struct, forbid_unknown_fields=True):
    update_name: str
    update_payload: Any = msgspec.field(default_factory=dict)
    timeout_seconds: Seconds = 30
    wait: bool = True


class Signal(msgspec.Struct, forbid_unknown_fields=True):
    signal_name: str
    signal_payload: Any = msgspec.field(default_factory=dict)


class UpdateAnswer(msgspec.Struct):
    workflow_run_id: str
    update_id: int
    result: Any = None


class SignalReceipt(msgspec.Struct):
    workflow_run_id: str
    signal_id: int


class SentMessage(msgspec.Struct):
    id: int
    name: str
    payload: Any
    received_at: datetime
    status: State
    result: Any


class Latest(msgspec.Struct):
    limit: PageSize = 50


class MessageFilter(Latest):
    update_name: str | None = None
    status: Literal[State, "TIMEOUT"] | None = None
    """`TIMEOUT` matches nothing: an update stays stored when its sender stops waiting."""


class Updates(msgspec.Struct):
    updates: list[SentMessage]


class Signals(msgspec.Struct):
    signals: list[SentMessage]


@route(
    "POST",
    "/workflows/{run_id}/updates",
    Permission.SIGNAL_WORKFLOWS,
    in_chat=ChatPermission.WRITE_CONVERSATION,
)
async def send_update(call: Call, run_id: str, body: Update) -> UpdateAnswer:
    """Send a message and wait for the run's reply.

    With `wait: false` the answer is 202, once the message is stored. After a 408 it stays stored:
    send it again with the same `X-Idempotency-Key` to go on waiting.
    """
    kind = EventType.UPDATE_RECEIVED
    sent, is_new = await _send(call, run_id, kind, body.update_name, body.update_payload)
    if not body.wait:
        call.status = 202
        return UpdateAnswer(run_id, sent.seq)
    update_id = str(sent.seq)

    def is_reply(event: LogEvent) -> bool:
        return event.type == EventType.UPDATE_REPLIED and event.name == update_id

    reply = await call.wait_for(
        run_id, sent.seq, body.timeout_seconds, is_reply, fresh=is_new, after_at=sent.at
    )
    if reply is None:
        raise UpdateTimeout(
            f"The run has not replied within {body.timeout_seconds:g} s. The update is stored and "
            "will be handled; the reply will be in the run's events.",
            details={"update_id": sent.seq},
        )
    is_user = not call.may(Permission.SIGNAL_WORKFLOWS)
    if reply.type in FINAL_TYPES:
        cause = reply.payload.get("error")
        cause = error_for_user(cause) if cause and is_user else cause
        raise Conflict(
            f"Run {run_id} ended as {status_after(reply)} without replying"
            + (f": {cause['message']}" if cause else "."),
            details=cause,
        )
    result = reply.payload["result"]
    return UpdateAnswer(run_id, sent.seq, reply_for_user(result) if is_user else result)


@route(
    "POST",
    "/workflows/{run_id}/signals",
    Permission.SIGNAL_WORKFLOWS,
    in_chat=ChatPermission.WRITE_CONVERSATION,
)
async def send_signal(call: Call, run_id: str, body: Signal) -> SignalReceipt:
    """Send a message that needs no reply."""
    kind = EventType.SIGNAL_RECEIVED
    sent, _ = await _send(call, run_id, kind, body.signal_name, body.signal_payload)
    return SignalReceipt(run_id, sent.seq)


@route("GET", "/workflows/{run_id}/signals", Permission.VIEW_WORKFLOWS)
async def list_signals(call: Call, run_id: str, query: Latest) -> Signals:
    """List the latest signals that the run has not taken yet."""
    by = MessageFilter(query.limit, status="PENDING")
    return Signals(await _messages(call, run_id, EventType.SIGNAL_RECEIVED, by))


@route("GET", "/workflows/{run_id}/updates", Permission.VIEW_WORKFLOWS)
async def list_pending_updates(call: Call, run_id: str, query: MessageFilter) -> Updates:
    """List the updates that the run has not taken yet."""
    return await list_updates(
        call, run_id, MessageFilter(query.limit, query.update_name, "PENDING")
    )


@route("GET", "/workflows/{run_id}/updates/history", Permission.VIEW_WORKFLOWS)
async def list_updates(call: Call, run_id: str, query: MessageFilter) -> Updates:
    """List the latest updates, with their replies."""
    return Updates(await _messages(call, run_id, EventType.UPDATE_RECEIVED, query))


async def _send(
    call: Call, run_id: str, kind: EventType, name: str, payload: Any
) -> tuple[LogEvent, bool]:
    key = call.idempotency_key
    if not call.may(Permission.SIGNAL_WORKFLOWS):
        if name not in CHAT_MESSAGES:
            raise Forbidden(
                f"The token may send only {', '.join(CHAT_MESSAGES)}. Any other name needs the "
                f"permission '{Permission.SIGNAL_WORKFLOWS}'."
            )
        key = key and f"user\n{key}"  # so it cannot use up a key that the tenant's server needs
    await call.engine.runtime.check()
    event = sent_event(kind, name, payload)
    stored = await call.store.control.send(call.tenant_id, run_id, event, key)
    return stored, stored is event


async def _messages(
    call: Call, run_id: str, kind: EventType, by: MessageFilter
) -> list[SentMessage]:
    """The latest that match and fit. Only their payloads are kept, since a log has no limit."""
    run = await call.store.runs.get(call.tenant_id, run_id)
    states: dict[int, State] = {}
    replies: dict[int, int] = {}
    sizes: dict[int, int] = {}
    types = [kind, EventType.WAIT_COMPLETED, EventType.UPDATE_REPLIED]
    async for event in call.store.events.scan(run_id, types=types):
        if event.type == kind:
            if by.update_name in (None, event.name):
                states[event.seq], sizes[event.seq] = "PENDING", len(event.data)
        elif event.type == EventType.WAIT_COMPLETED:
            if (seq := event.payload["message_seq"]) in states:
                states[seq] = "PROCESSING"
        elif (seq := event.payload["update_id"]) in states:
            states[seq] = "COMPLETED"
            if replies.setdefault(seq, event.seq) == event.seq:
                sizes[seq] += len(event.data)
    if run.has_ended and kind == EventType.UPDATE_RECEIVED:
        states = {seq: "COMPLETED" if seq in replies else "FAILED" for seq in states}
    wanted = [seq for seq, state in states.items() if by.status in (None, state)][-by.limit :]
    size = sum(sizes[seq] for seq in wanted)
    while size > MAX_LISTED_BYTES:
        size -= sizes[wanted.pop(0)]
    answers = await call.store.events.at(run_id, [replies[s] for s in wanted if s in replies])
    results = {answer.seq: answer.payload["result"] for answer in answers}
    return [
        SentMessage(
            sent.seq,
            **sent.payload,
            received_at=sent.at,
            status=states[sent.seq],
            result=results.get(replies.get(sent.seq, 0)),
        )
        for sent in await call.store.events.at(run_id, wanted)
    ]
