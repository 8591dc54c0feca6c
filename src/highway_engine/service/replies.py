"""Waiting for a run's reply to an update."""

from functools import partial

from highway_engine.chat.visibility import error_for_user, reply_for_user
from highway_engine.core.access import Permission
from highway_engine.core.errors import Conflict, EngineError
from highway_engine.core.events import (
    FINAL_TYPES,
    LogEvent,
    UpdateReplied,
    WorkflowFailed,
)
from highway_engine.core.runs import status_after
from highway_engine.core.values import Json
from highway_engine.service.context import RequestContext
from highway_engine.store.log.reader import Position


class UpdateTimeout(EngineError):
    code = "update_timeout"


async def wait_for_reply(
    ctx: RequestContext, run_id: str, sent: LogEvent, seconds: float, *, is_new: bool
) -> Json:
    """The run's reply to an update, as the principal may see it."""
    is_reply = partial(answers, sent)
    reply = await ctx.wait_for(Position.of(run_id, sent), seconds, is_reply, just_written=is_new)
    if reply is None:
        raise UpdateTimeout(
            f"The run has not replied within {seconds:g} s. The update is stored and will be "
            "handled; the reply will be in the run's events.",
            details={"update_id": sent.seq},
        )
    is_user = not ctx.principal.may(Permission.SIGNAL_WORKFLOWS)
    if reply.type in FINAL_TYPES:
        failed = reply.read_if(WorkflowFailed)
        cause = (error_for_user(failed.error) if is_user else failed.error) if failed else None
        raise Conflict(
            f"Run {run_id} ended as {status_after(reply)} without replying"
            + (f": {cause['message']}" if cause else "."),
            details=cause,
        )
    result = reply.read(UpdateReplied).result
    return reply_for_user(result) if is_user else result


def answers(update: LogEvent, event: LogEvent) -> bool:
    return event.type == UpdateReplied.type and event.name == str(update.seq)
