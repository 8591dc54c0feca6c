"""The workflow that a sub-agent runs as."""

from functools import partial

import msgspec

from highway_engine.agents.active_chat import ActiveChat
from highway_engine.agents.delegation import ParentAudience, SubAgentInput, SubAgentResult
from highway_engine.agents.loop import build_result, linger, take_turns
from highway_engine.agents.spec import parse_agent
from highway_engine.agents.state import AgentState, ReceivedMessage
from highway_engine.chat.protocol import RETRY_TURN, STOP, USER_MESSAGE, TurnResult
from highway_engine.chat.writer import ConversationWriter
from highway_engine.core.context import Context
from highway_engine.core.errors import InvalidInput, NotFound, StepFailed
from highway_engine.core.grants import SUB_AGENT
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.values import restore
from highway_engine.core.workflows import register


async def sub_agent(ctx: Context, brief: SubAgentInput) -> SubAgentResult:
    """Runs store their input under the name `brief`."""
    if brief.agent is None:
        raise NotFound(f"There is no agent '{brief.name}' any more.")
    # The parent's check covered its sub-agents, so this allows what only Python may declare.
    spec = parse_agent(brief.agent, ctx.registry, in_python=True)
    if not brief.has_user:
        spec = msgspec.structs.replace(spec, talks_to_user=False)
    fresh = AgentState(
        [*brief.window],
        brief.summary,
        timezone=brief.timezone,
        received_up_to=brief.received_up_to,
        done=brief.done,
    )
    state = restore(ctx.restored, AgentState) if ctx.restored else fresh
    parent = ParentAudience(ctx, brief)
    writer = ConversationWriter(ctx, brief.name, brief.chat_id, background=not brief.has_user)
    chat = ActiveChat(ctx, spec, state, parent, writer)
    chat.closing = not spec.talks_to_user
    if not ctx.restored:
        await parent.send_report()
        chat.receive(ReceivedMessage(brief.task, attachments=brief.attachments))
    chat.start_listener(_listen(chat))
    await take_turns(chat, ctx.snapshot)

    turn, output = state.last_turn, None
    if turn.status == "answered":
        try:
            output = (await build_result(chat))["output"]
        except StepFailed as error:
            turn = TurnResult("failed", str(error), error=error.failure)
    outcome_unknown = bool(state.unknown_outcomes)
    said = _checked_messages(state, brief) if spec.check_input else None
    result = SubAgentResult(
        parent.report(turn), output, state.actions, outcome_unknown, state.usage, said
    )
    if chat.background:  # its parent goes on, and later reads only what is new
        result.actions = [*state.actions]
        await parent.send_report(result=result)
        await linger(chat)
        result.actions = state.actions[len(result.actions) :]
    return result


def _checked_messages(state: AgentState, brief: SubAgentInput) -> list[str]:
    given = {message.id for message in brief.window}
    own = (m for m in state.window if m.role == "user" and not (m.name or m.id in given))
    return [each.content for each in own if not each.unchecked and each.content != brief.task]


async def _listen(chat: ActiveChat) -> None:
    next_event = partial(chat.ctx.wait_for_event, USER_MESSAGE, STOP, also=[RETRY_TURN])
    while (event := await next_event()).name != STOP:
        if event.name == RETRY_TURN and not event.message.wants_reply:
            chat.retry_model_calls()
            continue
        try:
            for message in restore(event.payload, list[ReceivedMessage]):
                chat.receive(message)
        except msgspec.ValidationError:
            advice = f"This run is a sub-agent. Send messages to {chat.writer.run_id}."
            await chat.writer.refuse(event, InvalidInput(advice))
    chat.state.last_turn = TurnResult("stopped")  # even if no turn was under way
    chat.closing = True
    chat.stop()


def register_sub_agent(registry: Registry) -> None:
    """Any definition may declare a sub-agent, so every registry that serves runs needs this."""
    register(SUB_AGENT, sub_agent, registry)


register_sub_agent(default_registry)
