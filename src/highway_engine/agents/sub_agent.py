"""The workflow that a sub-agent runs as."""

import msgspec

from highway_engine.agents.audience import STOP, USER_MESSAGE
from highway_engine.agents.chat import Chat
from highway_engine.agents.conversation import conclude, converse, refuse
from highway_engine.agents.delegation import Brief, Outcome, Parent
from highway_engine.agents.spec import parse_agent
from highway_engine.agents.state import Answer, Incoming, State
from highway_engine.agents.transcript import Transcript
from highway_engine.core.context import Context
from highway_engine.core.errors import InvalidInput, NotFound, StepFailed
from highway_engine.core.grants import SUB_AGENT
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.values import restore
from highway_engine.core.workflows import register


async def sub_agent(ctx: Context, brief: Brief) -> Outcome:
    if brief.agent is None:
        raise NotFound(f"There is no agent '{brief.name}' any more.")
    spec = parse_agent(brief.agent, ctx.registry)
    if not brief.has_user:
        spec = msgspec.structs.replace(spec, talks_to_user=False)
    fresh = State(timezone=brief.timezone, heard_up_to=brief.heard_up_to)
    state = restore(ctx.restored, State) if ctx.restored else fresh
    parent = Parent(ctx, brief)
    transcript = Transcript(ctx, brief.name, brief.chat_id, background=not brief.has_user)
    chat = Chat(ctx, spec, state, parent, transcript)
    chat.closing = not spec.talks_to_user
    if not ctx.restored:
        await parent.send()
        chat.hear(Incoming(brief.task))
    chat.watch(_listen(chat))
    await converse(chat, ctx.snapshot)

    answer, output = state.last_answer, None
    try:
        output = (await conclude(chat, with_output=answer.status == "answered"))["output"]
    except StepFailed as error:
        answer = Answer("failed", str(error), error=error.failure)
    return Outcome(parent.report(answer), output, state.actions, bool(state.doubts), state.usage)


async def _listen(chat: Chat) -> None:
    while (event := await chat.ctx.wait_for_event(USER_MESSAGE, STOP)).name == USER_MESSAGE:
        try:
            for message in restore(event.payload, list[Incoming]):
                chat.hear(message)
        except msgspec.ValidationError:
            advice = f"This run is a sub-agent. Send messages to {chat.transcript.run_id}."
            await refuse(chat, event, InvalidInput(advice))
    chat.state.last_answer = Answer("stopped")  # also if it was only waiting for the user
    chat.closing = True
    chat.stop()


def register_sub_agent(registry: Registry) -> None:
    """Any definition may declare a sub-agent, so every registry that serves runs needs this."""
    register(SUB_AGENT, sub_agent, registry)


register_sub_agent(default_registry)
