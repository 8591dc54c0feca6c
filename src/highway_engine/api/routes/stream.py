"""A run's events as server-sent events."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from highway_engine.api.routing import adapts
from highway_engine.api.sse import HEARTBEAT, EventStream
from highway_engine.core.events import LogEvent
from highway_engine.schemas.events import EventView, StreamQuery
from highway_engine.schemas.messages import StreamedUpdate
from highway_engine.service.context import RequestContext
from highway_engine.service.operations.events import StreamBatch, follow_events
from highway_engine.service.operations.messages import follow_update
from highway_engine.service.watcher import HEARTBEAT_SECONDS


@adapts(follow_events)
async def stream_events(
    ctx: RequestContext, run_id: str, query: StreamQuery, http: Request
) -> EventStream | Response:
    """Follow the events, from the start or from `Last-Event-ID`, up to the final one.

    Once none is left to come the status is 204, which tells an `EventSource` not to reconnect.
    If a failover has lost events that the reader had, it gets `stream_reset` and the whole log.
    """
    batches = await follow_events(ctx, run_id, query, http.headers.get("last-event-id", ""))
    if batches is None:
        return Response(status_code=204, media_type="text/event-stream")
    return EventStream(ctx, _frames(batches))


@adapts(follow_update)
async def stream_update(
    ctx: RequestContext, run_id: str, request: StreamedUpdate, idempotency_key: str | None
) -> EventStream:
    """Send a message, and stream the events from its own to its `update_replied`.

    If the stream breaks, go on at `events/stream` after the last event.
    """
    return EventStream(ctx, _frames(await follow_update(ctx, run_id, request, idempotency_key)))


async def _frames(batches: AsyncGenerator[StreamBatch, None]) -> AsyncGenerator[bytes, None]:
    sent_at = time.monotonic()
    async with aclosing(batches):
        async for batch in batches:
            if batch.events or time.monotonic() - sent_at > HEARTBEAT_SECONDS - 1:
                yield b"".join([_frame(event, batch) for event in batch.events]) or HEARTBEAT
                sent_at = time.monotonic()


def _frame(event: LogEvent, batch: StreamBatch) -> bytes:
    data = msgspec.json.encode(EventView.of(event))
    event_id = batch.event_id(event.seq)
    return b"id: %b\nevent: %b\ndata: %b\n\n" % (event_id, event.type.encode(), data)
