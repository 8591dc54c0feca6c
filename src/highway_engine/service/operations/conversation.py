"""A turn of a conversation, for chat protocols such as AG-UI."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

import msgspec

from highway_engine.chat.protocol import USER_MESSAGE
from highway_engine.chat.reducer import Conversation
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import NotFound
from highway_engine.core.events import LogEvent, UpdateReceived, sent_event
from highway_engine.core.values import JsonObject
from highway_engine.service.authorizer import Resource
from highway_engine.service.context import RequestContext, requires, rule_of
from highway_engine.service.operations import approvals, messages
from highway_engine.service.visibility import only_visible, visible_now
from highway_engine.store.log.reader import Position
from highway_engine.store.runs.admission import run_id_for


class TurnReader(msgspec.Struct):
    """Reads the log around a turn's input. It gives only what the principal may see."""

    _ctx: RequestContext
    start: Position
    """The log's end before the input."""
    input_seq: int
    """The log's end after the input."""
    has_new_input: bool
    """False if there was none, or all of it had been sent before."""

    async def conversation(self, *, whole: bool) -> Conversation:
        """The conversation as of `start`. Unless `whole`, it lacks finished turns' messages."""
        ctx, run_id = self._ctx, self.start.run_id
        events = ctx.store.events.conversation(run_id, self.start.seq, whole=whole)
        conversation = await Conversation.of(only_visible(ctx, run_id, events))
        await ctx.check_token()
        return conversation

    async def follow(self) -> AsyncGenerator[tuple[list[LogEvent], int], None]:
        """The events after `start` in batches, each with the `seq` up to which the log is read."""
        seq = self.start.seq
        async with aclosing(self._ctx.service.watcher.follow(self.start)) as batches:
            async for batch in batches:
                seq = batch[-1].seq if batch else seq
                yield await visible_now(self._ctx, self.start.run_id, batch), seq


@requires(Permission.SUBMIT_WORKFLOWS, ChatPermission.START_CONVERSATION, on=Resource.USER)
async def open_conversation(ctx: RequestContext, name: str, key: str) -> str:
    """The id of the run that the key names. If there is none, the workflow `name` is started.

    Each user's keys are their own.
    """
    ctx.check_permission(rule_of(begin_turn))  # it is of no use unless read
    run_id = run_id_for(ctx.tenant_id, key, ctx.principal.user_id)
    try:
        await ctx.store.runs.get(ctx.tenant_id, run_id)
    except NotFound:
        identity = ctx.principal.identity_for(name)
        await ctx.store.admission.start_by_name(
            ctx.engine.runtime, ctx.tenant_id, name, {}, run_id, identity
        )
    return run_id


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.RUN)
async def begin_turn(
    ctx: RequestContext,
    run_id: str,
    answers: Sequence[approvals.ApprovalAnswer] = (),
    user_messages: Sequence[tuple[str, JsonObject]] = (),
) -> TurnReader:
    """Decide approvals, and then send the user's messages, each an idempotency key and a payload.

    Repeating it is harmless. The protocol gives its keys a prefix of its own.
    """
    if user_messages:
        await ctx.authorize(rule_of(messages.send_update), run_id)
    before = await ctx.store.runs.get(ctx.tenant_id, run_id)
    start = await ctx.store.events.position(run_id, before.last_seq)
    is_new = [await approvals.answer_once(ctx, run_id, answer) for answer in answers]
    for key, payload in user_messages:
        event = sent_event(UpdateReceived.type, USER_MESSAGE, payload)
        is_new.append(await ctx.service.send(ctx.tenant_id, run_id, event, key) is event)
    after = await ctx.store.runs.get(ctx.tenant_id, run_id)
    return TurnReader(ctx, start, after.last_seq, any(is_new))
