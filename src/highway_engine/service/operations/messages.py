"""Messages to a run: signals, and updates, whose sender waits for a reply."""

from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Conflict, EngineError, Forbidden
from highway_engine.core.events import FINAL_TYPES, EventType, LogEvent, sent_event
from highway_engine.core.limits import MAX_LISTED_BYTES
from highway_engine.core.runs import status_after
from highway_engine.schemas.messages import (
    Latest,
    MessageFilter,
    MessageStatus,
    SentMessage,
    Signal,
    SignalReceipt,
    Signals,
    Update,
    UpdateAnswer,
    Updates,
)
from highway_engine.service.authorizer import Resource
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.visibility import CHAT_MESSAGES, error_for_user, reply_for_user


class UpdateTimeout(EngineError):
    code = "update_timeout"


@requires(Permission.SIGNAL_WORKFLOWS, ChatPermission.WRITE_CONVERSATION, on=Resource.RUN)
async def send_update(
    ctx: RequestContext, run_id: str, request: Update, idempotency_key: str | None = None
) -> UpdateAnswer:
    """Send a message and wait for the reply. A repeated key gets the first reply."""
    key = _key_for(ctx, request.update_name, idempotency_key)
    update = sent_event(EventType.UPDATE_RECEIVED, request.update_name, request.update_payload)
    sent = await ctx.service.send(ctx.tenant_id, run_id, update, key)
    if not request.wait:
        return UpdateAnswer(run_id, sent.seq)
    update_id = str(sent.seq)

    def is_reply(event: LogEvent) -> bool:
        return event.type == EventType.UPDATE_REPLIED and event.name == update_id

    reply = await ctx.wait_for(
        run_id,
        sent.seq,
        request.timeout_seconds,
        is_reply,
        just_written=sent is update,
        after_at=sent.at,
    )
    if reply is None:
        raise UpdateTimeout(
            f"The run has not replied within {request.timeout_seconds:g} s. The update is stored "
            "and will be handled; the reply will be in the run's events.",
            details={"update_id": sent.seq},
        )
    is_user = not ctx.principal.may(Permission.SIGNAL_WORKFLOWS)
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


@requires(Permission.SIGNAL_WORKFLOWS, ChatPermission.WRITE_CONVERSATION, on=Resource.RUN)
async def send_signal(
    ctx: RequestContext, run_id: str, request: Signal, idempotency_key: str | None = None
) -> SignalReceipt:
    """Send a message that needs no reply."""
    key = _key_for(ctx, request.signal_name, idempotency_key)
    signal = sent_event(EventType.SIGNAL_RECEIVED, request.signal_name, request.signal_payload)
    sent = await ctx.service.send(ctx.tenant_id, run_id, signal, key)
    return SignalReceipt(run_id, sent.seq)


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def list_signals(ctx: RequestContext, run_id: str, query: Latest) -> Signals:
    """List the latest signals that the run has not taken yet."""
    by = MessageFilter(query.limit, status="PENDING")
    return Signals(await _messages(ctx, run_id, EventType.SIGNAL_RECEIVED, by))


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def list_pending_updates(ctx: RequestContext, run_id: str, query: MessageFilter) -> Updates:
    """List the updates that the run has not taken yet."""
    by = MessageFilter(query.limit, query.update_name, "PENDING")
    return Updates(await _messages(ctx, run_id, EventType.UPDATE_RECEIVED, by))


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def list_updates(ctx: RequestContext, run_id: str, query: MessageFilter) -> Updates:
    """List the latest updates, with their replies."""
    return Updates(await _messages(ctx, run_id, EventType.UPDATE_RECEIVED, query))


def _key_for(ctx: RequestContext, name: str, key: str | None) -> str | None:
    """The idempotency key to store, if the principal may send a message of this name."""
    if ctx.principal.may(Permission.SIGNAL_WORKFLOWS):
        return key
    if name not in CHAT_MESSAGES:
        raise Forbidden(
            f"The token may send only {', '.join(CHAT_MESSAGES)}. Any other name needs the "
            f"permission '{Permission.SIGNAL_WORKFLOWS}'."
        )
    return key and f"user\n{key}"  # so a chat's user cannot take a key that the tenant will use


async def _messages(
    ctx: RequestContext, run_id: str, kind: EventType, by: MessageFilter
) -> list[SentMessage]:
    """The latest that match and fit in a response. Only their payloads are held in memory."""
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    states: dict[int, MessageStatus] = {}
    replies: dict[int, int] = {}
    sizes: dict[int, int] = {}
    types = [kind, EventType.WAIT_COMPLETED, EventType.UPDATE_REPLIED]
    async for event in ctx.store.events.scan(run_id, types=types):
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
    answers = await ctx.store.events.at(run_id, [replies[s] for s in wanted if s in replies])
    results = {answer.seq: answer.payload["result"] for answer in answers}
    return [
        SentMessage(
            sent.seq,
            **sent.payload,
            received_at=sent.at,
            status=states[sent.seq],
            result=results.get(replies.get(sent.seq, 0)),
        )
        for sent in await ctx.store.events.at(run_id, wanted)
    ]
