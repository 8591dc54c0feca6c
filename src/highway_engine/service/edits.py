"""Validates a person's edits to an approval's arguments, as the original call was validated."""

import asyncio
import logging

from highway_engine.core.errors import Conflict, Failure, InvalidInput, describe
from highway_engine.core.events import (
    ApprovalResolved,
    LogEvent,
    UpdateReceived,
    UpdateReplied,
    inbox_name,
)
from highway_engine.core.json_schema import SchemaViolation, summarize, validate
from highway_engine.core.runs import RunInfo, Status
from highway_engine.core.steps import StepCall, attempt_over
from highway_engine.core.values import JsonObject, restore
from highway_engine.runtimes.shared.step_attempt import StepAttempt, attempt_step
from highway_engine.schemas.approvals import Approval
from highway_engine.service.context import RequestContext
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.reader import Position
from highway_engine.store.runs.queries import Run
from highway_engine.tools import ToolInvocation
from highway_engine.tools.arguments import prepare_arguments, undeclared
from highway_engine.tools.calls import can_check, run_checks
from highway_engine.tools.sandbox import SandboxError
from highway_engine.tools.spec import ToolError

logger = logging.getLogger(__name__)

CHECK_SECONDS = 20


class EditNotChecked(InvalidInput):
    code = "edit_not_checked"


async def apply_edits(ctx: RequestContext, approval: Approval, edits: JsonObject) -> JsonObject:
    """The arguments to approve, or InvalidInput."""
    shown, schema = approval.shown_arguments or {}, approval.arguments_schema
    if schema is None:
        raise InvalidInput("This approval has no arguments to edit. Approve or reject it.")
    arguments = shown | edits
    validate(schema, arguments, "The edited arguments")
    if paths := sorted({*undeclared(schema, arguments)} - {*undeclared(schema, shown)}):
        found = [SchemaViolation(field=path, message="There is no such argument") for path in paths]
        raise InvalidInput(f"The edit was refused. {summarize(found)}", details=found)
    if approval.kind != "tool_call" or arguments == shown:
        return arguments

    prepared = prepare_arguments(schema, arguments)
    if not prepared.ok:
        raise InvalidInput(f"The edit was refused. {prepared.error_message}")
    if refusal := await _run_tool_check(ctx, approval, prepared.values):
        raise InvalidInput(f"The edit was refused. {refusal['message']}")
    return prepared.values


async def _run_tool_check(
    ctx: RequestContext, approval: Approval, arguments: JsonObject
) -> Failure | None:
    """Run the tool's own check, in this process if possible. Returns its error, if any."""
    is_needed, asked = await ctx.store.approvals.edit_check(ctx.tenant_id, approval.approval_key)
    if not is_needed:
        return None
    run = await ctx.store.runs.get(ctx.tenant_id, approval.workflow_run_id)
    edited = asked and restore(asked | {"arguments": arguments}, ToolInvocation)
    if edited and can_check(edited.tool, ctx.engine.registry):
        try:
            await _check_here(ctx, run.info, edited)
        except (InvalidInput, SandboxError, ToolError) as error:
            return describe(error)
        except Exception as error:  # it may need a setting or a file that only workers have
            logger.info("A worker must check an edit. %s", describe(error)["message"])
        else:
            return None
    return await _check_on_worker(ctx, run, approval, arguments)


async def _check_here(ctx: RequestContext, run: RunInfo, edited: ToolInvocation) -> None:
    """Run the check as an unlogged step, since the tool's code may call `current_step()`."""

    async def emit(event: LogEvent) -> None:
        raise attempt_over()

    name = f"{edited.tool.name}.check"
    check = StepCall(f"{name}:0", name, run_checks, (edited,), kind="internal")
    services = ctx.store.services_for(run, Fence(run.id))
    step = StepAttempt(run, check.id, 1, services, emit, ctx.engine.context)
    await asyncio.create_task(attempt_step(check, step))


async def _check_on_worker(
    ctx: RequestContext, run: Run, approval: Approval, arguments: JsonObject
) -> Failure | None:
    """Send the edit to the run as an update, which its worker checks and replies to."""
    if run.status in (Status.PAUSED, Status.PARKED):
        raise _not_checked(f"its run is {run.status}")
    if not await ctx.store.claims.live_workers(run.runtime):
        raise _not_checked("no worker is up")

    # The run is already waiting for a message under the decision's name, so the edit uses it too.
    name = inbox_name(ApprovalResolved.type, approval.approval_key)
    update = LogEvent.new(UpdateReceived(name, arguments))
    await ctx.store.control.send(ctx.tenant_id, run.info.id, update, None)

    def is_answer(event: LogEvent) -> bool:
        is_reply = event.type == UpdateReplied.type and event.name == str(update.seq)
        return is_reply or (event.type, event.name) == (ApprovalResolved.type, name)

    after = Position(run.info.id, update.seq, None)
    answer = await ctx.wait_for(after, CHECK_SECONDS, is_answer, just_written=False)
    if answer is None:
        raise _not_checked(f"its run has not done so within {CHECK_SECONDS} s")
    if answer.type != UpdateReplied.type:
        raise Conflict(f"Approval '{approval.approval_key}' was closed while the edit was checked.")
    refusal: Failure | None = answer.read(UpdateReplied).result["edit_error"]
    return refusal


def _not_checked(reason: str) -> EditNotChecked:
    return EditNotChecked(
        f"Only a worker can run the tool's own check of this edit, and {reason}. The approval is "
        "still open: send the edit again later, or decide it as it is."
    )
