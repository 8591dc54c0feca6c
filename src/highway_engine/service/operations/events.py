"""Reading a run's log: in pages, as a stream, and as variables."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

import msgspec

from highway_engine.chat.events import MessageDelta
from highway_engine.chat.reducer import TRANSCRIPT_TYPES, Conversation
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import InvalidInput, LogRewound
from highway_engine.core.events import LogEvent, StreamReset
from highway_engine.core.values import JsonObject
from highway_engine.schemas.common import Seq
from highway_engine.schemas.events import (
    EventPage,
    EventQuery,
    EventView,
    StreamQuery,
    Variable,
    VariableQuery,
    Variables,
)
from highway_engine.service.authorizer import Resource
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.inputs import convert
from highway_engine.service.visibility import only_visible, visible, visible_now
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.log.reader import PAGE_EVENTS, Position
from highway_engine.store.runs.queries import Run


class StreamBatch(msgspec.Struct, gc=False):
    events: list[LogEvent]
    reused: list[range]
    """The numbers that new events have taken from those lost in each failover."""

    def event_id(self, seq: int) -> bytes:
        """What a reader resumes from: `seq`, with a leading zero for each time it was reused."""
        return b"0" * sum([seq in numbers for numbers in self.reused]) + b"%d" % seq


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.RUN)
async def list_events(ctx: RequestContext, run_id: str, query: EventQuery) -> EventPage:
    """List events in order. A page ends early once it holds 4 MB."""
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    position = Position(run_id, query.after, query.after_at)
    if query.after and query.after_at and await ctx.store.events.has_lost(position):
        return EventPage([EventView.of(_reset(ctx))], has_more=True)
    page = await _page(ctx, run_id, query.after, query.limit, query)
    has_more = bool(page) and page[-1].seq < run.last_seq
    if has_more and (query.wanted or not ctx.principal.may(Permission.VIEW_WORKFLOWS)):
        # The rest of the log may be of other types, or hidden from this token.
        has_more = bool(await _page(ctx, run_id, page[-1].seq, 1, query))
    return EventPage([EventView.of(event) for event in page], has_more)


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.RUN)
async def follow_events(
    ctx: RequestContext, run_id: str, query: StreamQuery, last_event_id: str = ""
) -> AsyncGenerator[StreamBatch, None] | None:
    """Follow the events up to the final one. None if the run has ended and no event remains.

    Batches may be empty. If a failover has lost events that the reader has received, it gets
    `stream_reset` and then the log from its start.
    """
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    after = await _resume_point(ctx, run, query, last_event_id)
    if after and run.has_ended and not await _page(ctx, run_id, after.seq, 1, query):
        return None
    return _batches(ctx, run_id, after, query)


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.RUN)
async def query_run(ctx: RequestContext, run_id: str, query: VariableQuery) -> Variable | Variables:
    """Read one variable, or all. It needs no worker, and works after the run's end.

    `history` is the conversation, unless the workflow has set a variable of that name.
    """
    await ctx.store.runs.get(ctx.tenant_id, run_id)
    name = query.variable
    if name is None and not query.all:
        raise InvalidInput("Ask for `variable=NAME` or `all=true`.")
    if ctx.principal.may(Permission.VIEW_WORKFLOWS):
        variables = await ctx.store.events.query(run_id, name)
    else:
        variables = await _public_variables(ctx, run_id, name)
    if name is None:
        return Variables(variables)
    return Variable(name, variables.get(name), name in variables)


async def _page(
    ctx: RequestContext, run_id: str, after: int, limit: int, query: StreamQuery
) -> list[LogEvent]:
    """The next visible events. It reads past hidden ones, so it is empty only at the end."""
    size, read = limit, partial(ctx.store.events.page, skips_replaced=_skips_replaced(query))
    while page := await read(run_id, after, size, query.wanted):
        if shown := await visible(ctx, run_id, page):
            return shown[:limit]
        after, size = page[-1].seq, min(2 * size, PAGE_EVENTS)
    return []


async def _public_variables(ctx: RequestContext, run_id: str, name: str | None) -> JsonObject:
    variables = await ctx.store.events.variables(run_id, name, only_public=True)
    if name in (None, "history") and "history" not in variables:
        events = ctx.store.events.scan(run_id, types=TRANSCRIPT_TYPES)
        variables["history"] = (await Conversation.of(only_visible(ctx, run_id, events))).history()
    return variables


async def _resume_point(
    ctx: RequestContext, run: Run, query: StreamQuery, event_id: str
) -> Position | None:
    """The reader's position, or None if a failover has lost the event that it names."""
    store, run_id = ctx.store, run.info.id
    digits = event_id.lstrip("0") or "0"
    seq = convert(digits, Seq, "Last-Event-ID", strict=False) if event_id else query.after
    if seq == 0:
        return Position(run_id, 0, None)
    position = await store.events.position(run_id, seq)
    if query.after_at and seq == query.after:
        return position if position.at == query.after_at else None
    if position.at is None:
        if await store.failover.has_happened():
            return None
        raise InvalidInput(f"There is no event {seq} to go on from. The last is {run.last_seq}.")
    if event_id:
        await store.failover.wait_for_workers()
        if len(event_id) < len(StreamBatch([], await store.rewinds.reused(run_id)).event_id(seq)):
            return None
    return position


async def _batches(
    ctx: RequestContext, run_id: str, after: Position | None, query: StreamQuery
) -> AsyncGenerator[StreamBatch, None]:
    wanted = query.wanted
    follow = partial(ctx.service.watcher.follow, skips_replaced=_skips_replaced(query))
    while True:
        if after is None:
            yield StreamBatch([_reset(ctx)], [])
            await retry_unavailable(ctx.store.failover.catch_up)
            after = Position(run_id, 0, None)
        reused = await retry_unavailable(ctx.store.rewinds.reused, run_id)
        try:
            async with aclosing(follow(after)) as batches:
                async for batch in batches:
                    asked = [event for event in batch if event.type in wanted] if wanted else batch
                    yield StreamBatch(await visible_now(ctx, run_id, asked), reused)
            return
        except LogRewound:
            after = None


def _skips_replaced(query: StreamQuery) -> bool:
    wanted = query.wanted
    return query.deltas == "unfinished" or bool(wanted and MessageDelta.type not in wanted)


def _reset(ctx: RequestContext) -> LogEvent:
    return LogEvent.new(StreamReset("failover"), ctx.store.clock.now())
