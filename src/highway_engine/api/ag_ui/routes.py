"""AG-UI's routes. The protocol's package is slow to import, so the first request does that."""

from collections.abc import Awaitable, Callable
from functools import partial

from highway_engine.api.ag_ui.schema import AguiInput
from highway_engine.api.routing import adapts
from highway_engine.api.sse import EventStream
from highway_engine.api.turns import TurnView, stream_turn
from highway_engine.service.context import RequestContext
from highway_engine.service.operations.conversation import TurnInput, begin_thread_turn, begin_turn
from highway_engine.service.turn_reader import TurnReader


@adapts(begin_thread_turn)
async def talk_in_thread(ctx: RequestContext, name: str, chat_request: AguiInput) -> EventStream:
    """Talk over AG-UI to a stored or Python agent. A new `threadId` starts a run."""
    begin = partial(begin_thread_turn, ctx, name, chat_request.thread_id)
    return await _talk(ctx, chat_request, begin)


@adapts(begin_turn)
async def talk_to_run(ctx: RequestContext, run_id: str, chat_request: AguiInput) -> EventStream:
    """Talk over AG-UI to an agent that is running. With nothing new to say, catch up with it."""
    return await _talk(ctx, chat_request, partial(begin_turn, ctx, run_id))


async def _talk(
    ctx: RequestContext, request: AguiInput, begin: Callable[[TurnInput], Awaitable[TurnReader]]
) -> EventStream:
    from highway_engine.api.ag_ui.inputs import read_input
    from highway_engine.api.ag_ui.view import AguiView, error_frames

    async def begin_view() -> tuple[TurnReader, TurnView]:
        turn = await begin(sent := read_input(request))
        return turn, AguiView(turn, request, sent)

    return await stream_turn(ctx, begin_view, error_frames)
