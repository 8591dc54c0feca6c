"""The AI SDK's routes. The first two are where its default chat transport sends its requests."""

from functools import partial

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from highway_engine.api.ai_sdk.inputs import AiSdkRequest, read_input
from highway_engine.api.ai_sdk.messages import AiSdkThread, ui_messages
from highway_engine.api.ai_sdk.view import AiSdkView, error_frames
from highway_engine.api.routing import adapts, api_path
from highway_engine.api.sse import EventStream
from highway_engine.api.turns import TurnView, stream_turn
from highway_engine.service.context import RequestContext
from highway_engine.service.operations.conversation import (
    begin_thread_turn,
    read_thread,
    stop_thread,
)
from highway_engine.service.turn_reader import TurnReader

_VERSION_HEADER = (b"x-vercel-ai-ui-message-stream", b"v1")


class AiSdkOptions(msgspec.Struct):
    stop_on_disconnect: bool = False
    """Stop the turn when the connection closes, as `stop()` makes it do, and a reload too."""


class AiSdkStop(msgspec.Struct):
    workflow_run_id: str | None


@adapts(begin_thread_turn)
async def chat(
    ctx: RequestContext, name: str, chat_request: AiSdkRequest, query: AiSdkOptions
) -> EventStream:
    """Talk to an agent from the AI SDK's `useChat`. A new `id` starts a run."""

    async def begin() -> tuple[TurnReader, TurnView]:
        sent, reply = read_input(chat_request)
        turn = await begin_thread_turn(ctx, name, chat_request.id, sent)
        if sent.messages:
            return turn, AiSdkView(turn, sent.messages[-1].id, None)
        known = turn.conversation.user_message_ids()
        after_id = sent.previous_id if sent.previous_id in known else next(reversed(known), None)
        return turn, AiSdkView(turn, after_id, reply)

    stop = partial(stop_thread, ctx, name, chat_request.id) if query.stop_on_disconnect else None
    return _versioned(await stream_turn(ctx, begin, error_frames, stop))


@adapts(read_thread)
async def resume(ctx: RequestContext, name: str, thread: str) -> EventStream | Response:
    """Stream a reply that is unfinished or was cut off, from its start. Otherwise give 204."""
    turn = await read_thread(ctx, name, thread)
    if not (turn and await _has_reply_to_resume(turn)):
        return Response(status_code=204, media_type="text/event-stream")

    async def begin() -> tuple[TurnReader, TurnView]:
        if not turn.conversation.user_message_ids():
            await turn.recall_all()
        after_id = next(reversed(turn.conversation.user_message_ids()), None)
        return turn, AiSdkView(turn, after_id, None)

    return _versioned(await stream_turn(ctx, begin, error_frames))


@adapts(read_thread)
async def get_messages(ctx: RequestContext, name: str, thread: str, http: Request) -> AiSdkThread:
    """Get a thread's messages in the AI SDK's form. A thread that has not begun has none."""
    turn = await read_thread(ctx, name, thread)
    if turn is None:
        return AiSdkThread(None, [])
    await turn.recall_all()
    return AiSdkThread(turn.run_id, ui_messages(turn.conversation, api_path(http)))


@adapts(stop_thread)
async def stop(ctx: RequestContext, name: str, thread: str) -> AiSdkStop:
    """Stop the thread's current turn. What was said so far is kept."""
    return AiSdkStop(await stop_thread(ctx, name, thread))


async def _has_reply_to_resume(turn: TurnReader) -> bool:
    await turn.recall_from(None)
    conversation = turn.conversation
    if conversation.is_busy or conversation.waits_for_user:
        return True
    was_stopped = conversation.last_turn and conversation.last_turn.status == "stopped"
    return not was_stopped and await turn.was_cut_off()


def _versioned(stream: EventStream) -> EventStream:
    stream.raw_headers.append(_VERSION_HEADER)
    return stream
