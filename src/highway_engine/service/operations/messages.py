"""Messages to a run: signals, and updates, whose sender waits for a reply."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from highway_engine.chat.protocol import SENT_BY_USER
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Forbidden
from highway_engine.core.events import (
    ClientMessage,
    LogEvent,
    SignalReceived,
    UpdateReceived,
    UpdateReplied,
    WaitCompleted,
    sent_event,
)
from highway_engine.core.limits import MAX_LISTED_BYTES
from highway_engine.schemas.messages import (
    Latest,
    MessageFilter,
    MessageStatus,
    SentMessage,
    Signal,
    SignalReceipt,
    Signals,
    StreamedUpdate,
    Update,
    UpdateAnswer,
    Updates,
)
from highway_engine.service.authorizer import Resource
from highway_engine.service.chat_messages import checked_payload
from highway_engine.service.context import RequestContext, requires, rule_of
from highway_engine.service.operations.events import StreamBatch, follow_events
from highway_engine.service.replies import answers, wait_for_reply
from highway_engine.service.visibility import visible_now
from highway_engine.store.log.reader import Position


@requires(Permission.SIGNAL_WORKFLOWS, ChatPermission.WRITE_CONVERSATION, on=Resource.RUN)
async def send_update(
    ctx: RequestContext, run_id: str, request: Update, idempotency_key: str | None = None
) -> UpdateAnswer:
    """Send a message and wait for the reply. A repeated key gets the first reply."""
    sent, is_new = await _store_update(ctx, run_id, request, idempotency_key)
    if not request.wait:
        return UpdateAnswer(run_id, sent.seq)
    seconds = request.timeout_seconds
    result = await wait_for_reply(ctx, run_id, sent, seconds, is_new=is_new)
    return UpdateAnswer(run_id, sent.seq, result)


@requires(Permission.SIGNAL_WORKFLOWS, ChatPermission.WRITE_CONVERSATION, on=Resource.RUN)
async def follow_update(
    ctx: RequestContext, run_id: str, request: StreamedUpdate, idempotency_key: str | None
) -> AsyncGenerator[StreamBatch, None]:
    """Send a message, and follow the log from its event to its reply."""
    ctx.check_permission(rule_of(follow_events))
    sent, is_new = await _store_update(ctx, run_id, request, idempotency_key)
    log = ctx.service.watcher.follow(Position.of(run_id, sent), just_written=is_new)
    if is_new:
        await anext(log)
    wanted = {*request.types, UpdateReplied.type} if request.types else None

    async def batches() -> AsyncGenerator[StreamBatch, None]:
        async with aclosing(log):
            yield StreamBatch([sent], [])
            async for batch in log:
                asked, is_answered = [], False
                for event in batch:
                    if not wanted or event.type in wanted:
                        asked.append(event)
                    if is_answered := answers(sent, event):
                        break
                yield StreamBatch(await visible_now(ctx, run_id, asked), [])
                if is_answered:
                    return

    return batches()


async def _store_update(
    ctx: RequestContext, run_id: str, request: Update | StreamedUpdate, idempotency_key: str | None
) -> tuple[LogEvent, bool]:
    """Its event, and whether that is new."""
    key = _key_for(ctx, request.update_name, idempotency_key)
    payload = await checked_payload(ctx, run_id, request.update_name, request.update_payload)
    update = sent_event(UpdateReceived.type, request.update_name, payload)
    sent = await ctx.service.send(ctx.tenant_id, run_id, update, key)
    return sent, sent is update


@requires(Permission.SIGNAL_WORKFLOWS, ChatPermission.WRITE_CONVERSATION, on=Resource.RUN)
async def send_signal(
    ctx: RequestContext, run_id: str, request: Signal, idempotency_key: str | None = None
) -> SignalReceipt:
    """Send a message that needs no reply."""
    key = _key_for(ctx, request.signal_name, idempotency_key)
    payload = await checked_payload(ctx, run_id, request.signal_name, request.signal_payload)
    signal = sent_event(SignalReceived.type, request.signal_name, payload)
    sent = await ctx.service.send(ctx.tenant_id, run_id, signal, key)
    return SignalReceipt(run_id, sent.seq)


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def list_signals(ctx: RequestContext, run_id: str, query: Latest) -> Signals:
    """List the latest signals that the run has not taken yet."""
    by = MessageFilter(query.limit, status="PENDING")
    return Signals(await _messages(ctx, run_id, SignalReceived.type, by))


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def list_pending_updates(ctx: RequestContext, run_id: str, query: MessageFilter) -> Updates:
    """List the updates that the run has not taken yet."""
    by = MessageFilter(query.limit, query.update_name, "PENDING")
    return Updates(await _messages(ctx, run_id, UpdateReceived.type, by))


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def list_updates(ctx: RequestContext, run_id: str, query: MessageFilter) -> Updates:
    """List the latest updates, with their replies."""
    return Updates(await _messages(ctx, run_id, UpdateReceived.type, query))


def _key_for(ctx: RequestContext, name: str, key: str | None) -> str | None:
    """The idempotency key to store, if the principal may send a message of this name."""
    if ctx.principal.may(Permission.SIGNAL_WORKFLOWS):
        return key
    if name not in SENT_BY_USER:
        raise Forbidden(
            f"The token may send only {', '.join(SENT_BY_USER)}. Any other name needs the "
            f"permission '{Permission.SIGNAL_WORKFLOWS}'."
        )
    return key and f"user\n{key}"  # so a chat's user cannot take a key that the tenant will use


async def _messages(
    ctx: RequestContext, run_id: str, kind: str, by: MessageFilter
) -> list[SentMessage]:
    """The latest that match and fit in a response. Only their payloads are held in memory."""
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    states: dict[int, MessageStatus] = {}
    replies: dict[int, int] = {}
    sizes: dict[int, int] = {}
    types = [kind, WaitCompleted.type, UpdateReplied.type]
    async for event in ctx.store.events.scan(run_id, types=types):
        if event.type == kind:
            if by.update_name in (None, event.name):
                states[event.seq], sizes[event.seq] = "PENDING", len(event.data)
        elif event.type == WaitCompleted.type:
            if (seq := event.read(WaitCompleted).message_seq or 0) in states:
                states[seq] = "PROCESSING"
        elif (seq := event.read(UpdateReplied).update_id) in states:
            states[seq] = "COMPLETED"
            if replies.setdefault(seq, event.seq) == event.seq:
                sizes[seq] += len(event.data)
    if run.has_ended and kind == UpdateReceived.type:
        states = {seq: "COMPLETED" if seq in replies else "FAILED" for seq in states}
    wanted = [seq for seq, state in states.items() if by.status in (None, state)][-by.limit :]
    size = sum(sizes[seq] for seq in wanted)
    while size > MAX_LISTED_BYTES:
        size -= sizes[wanted.pop(0)]
    answers = await ctx.store.events.at(run_id, [replies[s] for s in wanted if s in replies])
    results = {answer.seq: answer.read(UpdateReplied).result for answer in answers}
    listed = []
    for event in await ctx.store.events.at(run_id, wanted):
        seq, sent = event.seq, event.read(ClientMessage)
        result = results.get(replies.get(seq, 0))
        listed.append(SentMessage(seq, sent.name, sent.payload, event.at, states[seq], result))
    return listed
