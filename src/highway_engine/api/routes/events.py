"""Reading a run's log: in pages, as a stream, and as variables."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import msgspec
from starlette.responses import Response

from highway_engine.api.bodies import convert
from highway_engine.api.routing import Call, route
from highway_engine.api.sse import HEARTBEAT, EventStream
from highway_engine.api.views import EventView, PageSize, Seq
from highway_engine.api.watching import HEARTBEAT_SECONDS
from highway_engine.core.access import Permission
from highway_engine.core.errors import InvalidInput
from highway_engine.core.events import Entry
from highway_engine.core.values import JsonObject


class StreamQuery(msgspec.Struct):
    after: Seq = 0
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


@route("GET", "/workflows/{run_id}/events", Permission.VIEW_WORKFLOWS)
async def list_events(call: Call, run_id: str, query: EventQuery) -> EventPage:
    """List events in order. A page ends early once it holds 4 MB."""
    run = await call.store.runs.get(call.tenant_id, run_id)
    page = await call.store.events.page(run_id, query.after, query.limit, query.wanted)
    has_more = bool(page) and page[-1].seq < run.last_seq
    return EventPage([EventView.of(entry) for entry in page], has_more)


@route("GET", "/workflows/{run_id}/events/stream", Permission.VIEW_WORKFLOWS)
async def stream_events(call: Call, run_id: str, query: StreamQuery) -> EventStream | Response:
    """Follow the events, from the start or from `Last-Event-ID`, up to the final one.

    Once none is left to come the answer is 204, which tells an `EventSource` not to reconnect.
    """
    run = await call.store.runs.get(call.tenant_id, run_id)
    resumed = call.request.headers.get("last-event-id")
    after = convert(resumed, Seq, "Last-Event-ID", strict=False) if resumed else query.after
    if after > run.last_seq:
        raise InvalidInput(f"There is no event {after} to go on from. The last is {run.last_seq}.")
    if run.has_ended and not await call.store.events.page(run_id, after, 1, query.wanted):
        return Response(status_code=204, media_type="text/event-stream")

    async def frames() -> AsyncGenerator[bytes, None]:
        wanted, sent_at = query.wanted, time.monotonic()
        async with aclosing(call.watching.follow(run_id, after)) as batches:
            async for batch in batches:
                shown = [entry for entry in batch if wanted is None or entry.type in wanted]
                if shown or time.monotonic() - sent_at > HEARTBEAT_SECONDS - 1:
                    yield b"".join(map(_frame, shown)) or HEARTBEAT
                    sent_at = time.monotonic()

    return EventStream(call, frames())


@route("GET", "/workflows/{run_id}/query", Permission.VIEW_WORKFLOWS)
async def query_run(call: Call, run_id: str, query: VariableQuery) -> Variable | Variables:
    """Read one variable, or all. It needs no worker, and works after the run's end.

    `history` is the conversation, unless the workflow has set a variable of that name.
    """
    await call.store.runs.get(call.tenant_id, run_id)
    name = query.variable
    if name is None and not query.all:
        raise InvalidInput("Ask for `variable=NAME` or `all=true`.")
    variables = await call.store.events.query(run_id, name)
    if name is None:
        return Variables(variables)
    return Variable(name, variables.get(name), name in variables)


def _frame(entry: Entry) -> bytes:
    data = msgspec.json.encode(EventView.of(entry))
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (entry.seq, entry.type.encode(), data)
