"""Reading a run's log: in pages, as a stream, and as variables."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime
from typing import Annotated, Any

import msgspec
from starlette.responses import Response

from highway_engine.api.bodies import convert
from highway_engine.api.conversation import scan_visible, visible
from highway_engine.api.routing import Call, route
from highway_engine.api.sse import HEARTBEAT, EventStream
from highway_engine.api.views import EventView, PageSize, Seq
from highway_engine.api.watching import HEARTBEAT_SECONDS
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import InvalidInput, LogRewound
from highway_engine.core.events import STREAM_RESET, EventType, LogEvent
from highway_engine.core.values import JsonObject
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.log.reader import PAGE_ENTRIES, Position, history_of
from highway_engine.store.runs.queries import Run


class StreamQuery(msgspec.Struct):
    after: Seq = 0
    after_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    """The `timestamp` of event `after`. If a failover has lost it, `stream_reset` comes first."""
    types: str | None = None
    """Event types, with commas between."""

    @property
    def wanted(self) -> set[str] | None:
        return {name.strip() for name in self.types.split(",")} if self.types else None


class EventQuery(StreamQuery):
    limit: PageSize = 100


class EventPage(msgspec.Struct):
    events: list[EventView]
    has_more: bool


class VariableQuery(msgspec.Struct):
    variable: str | None = None
    all: bool = False


class Variable(msgspec.Struct):
    variable: str
    value: Any
    found: bool


class Variables(msgspec.Struct):
    variables: JsonObject


@route(
    "GET",
    "/workflows/{run_id}/events",
    Permission.VIEW_WORKFLOWS,
    in_chat=ChatPermission.READ_CONVERSATION,
)
async def list_events(call: Call, run_id: str, query: EventQuery) -> EventPage:
    """List events in order. A page ends early once it holds 4 MB."""
    run = await call.store.runs.get(call.tenant_id, run_id)
    position = Position(run_id, query.after, query.after_at)
    if query.after and query.after_at and await call.store.events.has_lost(position):
        return EventPage([EventView.of(_reset())], has_more=True)
    page = await _page(call, run_id, query.after, query.limit, query.wanted)
    has_more = bool(page) and page[-1].seq < run.last_seq
    return EventPage([EventView.of(event) for event in page], has_more)


@route(
    "GET",
    "/workflows/{run_id}/events/stream",
    Permission.VIEW_WORKFLOWS,
    in_chat=ChatPermission.READ_CONVERSATION,
)
async def stream_events(call: Call, run_id: str, query: StreamQuery) -> EventStream | Response:
    """Follow the events, from the start or from `Last-Event-ID`, up to the final one.

    Once none is left to come the answer is 204, which tells an `EventSource` not to reconnect.
    If a failover has lost events that the reader had, it gets `stream_reset` and then all anew.
    """
    run = await call.store.runs.get(call.tenant_id, run_id)
    after, wanted = await _resume_point(call, run, query), query.wanted
    if after and run.has_ended and not await _page(call, run_id, after.seq, 1, wanted):
        return Response(status_code=204, media_type="text/event-stream")
    return EventStream(call, _frames(call, run_id, after, wanted))


@route(
    "GET",
    "/workflows/{run_id}/query",
    Permission.VIEW_WORKFLOWS,
    in_chat=ChatPermission.READ_CONVERSATION,
)
async def query_run(call: Call, run_id: str, query: VariableQuery) -> Variable | Variables:
    """Read one variable, or all. It needs no worker, and works after the run's end.

    `history` is the conversation, unless the workflow has set a variable of that name.
    """
    await call.store.runs.get(call.tenant_id, run_id)
    name = query.variable
    if name is None and not query.all:
        raise InvalidInput("Ask for `variable=NAME` or `all=true`.")
    if call.may(Permission.VIEW_WORKFLOWS):
        variables = await call.store.events.query(run_id, name)
    else:
        variables = await _public_variables(call, run_id, name)
    if name is None:
        return Variables(variables)
    return Variable(name, variables.get(name), name in variables)


async def _page(
    call: Call, run_id: str, after: int, limit: int, types: set[str] | None
) -> list[LogEvent]:
    """It is empty only at the log's end, however many events the token may not see."""
    size = limit
    while page := await call.store.events.page(run_id, after, size, types):
        if shown := await visible(call, run_id, page):
            return shown[:limit]
        after, size = page[-1].seq, min(2 * size, PAGE_ENTRIES)
    return []


async def _public_variables(call: Call, run_id: str, name: str | None) -> JsonObject:
    variables = await call.store.events.variables(run_id, name, only_public=True)
    if name in (None, "history") and "history" not in variables:
        messages = scan_visible(call, run_id, [EventType.MESSAGE_COMPLETED])
        variables["history"] = await history_of(messages)
    return variables


async def _resume_point(call: Call, run: Run, query: StreamQuery) -> Position | None:
    """Where the reader stands, or None if a failover has lost the event that it names."""
    store, run_id = call.store, run.info.id
    event_id = call.request.headers.get("last-event-id", "")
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
        await store.failover.settled()
        if len(event_id) < len(_event_id(seq, await store.rewinds.reused(run_id))):
            return None
    return position


async def _frames(
    call: Call, run_id: str, after: Position | None, wanted: set[str] | None
) -> AsyncGenerator[bytes, None]:
    sent_at = time.monotonic()
    while True:
        if after is None:
            yield _frame(_reset(), [])
            await retry_unavailable(call.store.failover.catch_up)
            after = Position(run_id, 0, None)
        reused = await retry_unavailable(call.store.rewinds.reused, run_id)
        try:
            async with aclosing(call.watching.follow(after)) as batches:
                async for batch in batches:
                    asked = [event for event in batch if wanted is None or event.type in wanted]
                    shown = await retry_unavailable(visible, call, run_id, asked)
                    if shown or time.monotonic() - sent_at > HEARTBEAT_SECONDS - 1:
                        yield b"".join([_frame(event, reused) for event in shown]) or HEARTBEAT
                        sent_at = time.monotonic()
            return
        except LogRewound:
            after = None


def _reset() -> LogEvent:
    return LogEvent.of(STREAM_RESET, {"reason": "failover"})


def _frame(event: LogEvent, reused: list[range]) -> bytes:
    data = msgspec.json.encode(EventView.of(event))
    return b"id: %b\nevent: %b\ndata: %b\n\n" % (
        _event_id(event.seq, reused),
        event.type.encode(),
        data,
    )


def _event_id(seq: int, reused: list[range]) -> bytes:
    """The event's number, with a leading zero for each lost event that had the same."""
    return b"0" * sum([seq in numbers for numbers in reused]) + b"%d" % seq
