"""A person takes a chat over from its agent. No run token and no user's token can do this."""

from highway_engine.chat.events import ChatEnded, ChatStarted, TurnEnded
from highway_engine.chat.protocol import FROM_STAFF, StaffRequest, error_message_in
from highway_engine.core.access import Permission
from highway_engine.core.errors import Conflict
from highway_engine.core.events import LogEvent, UpdateReceived
from highway_engine.core.grants import SUB_AGENT
from highway_engine.core.runs import Status
from highway_engine.schemas.staff import StaffMessage, StaffState, TakeOver
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.replies import wait_for_reply

_TIMEOUT_SECONDS = 30


@requires(Permission.SIGNAL_WORKFLOWS)
async def take_over(
    ctx: RequestContext, run_id: str, request: TakeOver, idempotency_key: str | None = None
) -> StaffState:
    """Stop the agent's turn, and keep it silent until the chat is given back."""
    asked = StaffRequest("take_over", ctx.principal.actor, request.name)
    return await _send(ctx, run_id, asked, idempotency_key)


@requires(Permission.SIGNAL_WORKFLOWS)
async def write_as_staff(
    ctx: RequestContext, run_id: str, request: StaffMessage, idempotency_key: str | None = None
) -> StaffState:
    """Write to the user of a chat that has been taken over."""
    asked = StaffRequest("write", ctx.principal.actor, request.name, request.message)
    return await _send(ctx, run_id, asked, idempotency_key)


@requires(Permission.SIGNAL_WORKFLOWS)
async def give_back(
    ctx: RequestContext, run_id: str, idempotency_key: str | None = None
) -> StaffState:
    """Return the chat to its agent, which answers if the user has written last."""
    return await _send(ctx, run_id, StaffRequest("give_back", ctx.principal.actor), idempotency_key)


async def _check_is_chat(ctx: RequestContext, run_id: str) -> None:
    """Any other run would never reply. One that is still busy may be about to start its chat."""
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    if run.info.workflow_name == SUB_AGENT:
        raise Conflict(f"This run is a sub-agent. Its chat is in {run.info.root_id}.")
    types = [ChatStarted.type, TurnEnded.type, ChatEnded.type]
    last = await ctx.store.events.last_before(run_id, run.last_seq + 1, types)
    is_starting = last is None and run.status in (Status.PENDING, Status.RUNNING)
    if not is_starting and (last is None or last.type == ChatEnded.type):
        raise Conflict(f"No agent is holding a chat in run {run_id}.")


async def _send(
    ctx: RequestContext, run_id: str, request: StaffRequest, key: str | None
) -> StaffState:
    await _check_is_chat(ctx, run_id)
    update = LogEvent.new(UpdateReceived(FROM_STAFF, request))
    sent = await ctx.service.send(ctx.tenant_id, run_id, update, key)
    result = await wait_for_reply(ctx, run_id, sent, _TIMEOUT_SECONDS, is_new=sent is update)
    if reason := error_message_in(result):
        raise Conflict(reason)
    return StaffState(run_id, **result)
