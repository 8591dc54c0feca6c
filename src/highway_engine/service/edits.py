"""A person's edits to the arguments of an approval. They pass every check that the call did."""

import asyncio
import logging

from highway_engine.core.errors import Conflict, Failure, InvalidInput, describe
from highway_engine.core.events import EventType, LogEvent, inbox_name
from highway_engine.core.runs import RunInfo, Status
from highway_engine.core.schemas import Violation, summarize, validate
from highway_engine.core.steps import RunningStep, StepCall, attempt_over, attempt_step
from highway_engine.core.values import JsonObject, restore
from highway_engine.schemas.approvals import Approval
from highway_engine.service.context import RequestContext
from highway_engine.store.log.sources import Source
from highway_engine.store.runs.queries import Run
from highway_engine.tools import ToolCall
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
        found = [Violation(field=path, message="There is no such argument") for path in paths]
        raise InvalidInput(f"The edit was refused. {summarize(found)}", details=found)
    if approval.kind != "tool_call" or arguments == shown:
        return arguments

    prepared = prepare_arguments(schema, arguments)
    if not prepared.ok:
        raise InvalidInput(f"The edit was refused. {prepared.complaint}")
    if refusal := await _ask_tool(ctx, approval, prepared.values):
        raise InvalidInput(f"The edit was refused. {refusal['message']}")
    return prepared.values


async def _ask_tool(
    ctx: RequestContext, approval: Approval, arguments: JsonObject
) -> Failure | None:
    """Why the tool's own code refuses, if it does. It is run here if it can be."""
    is_needed, asked = await ctx.store.approvals.edit_check(ctx.tenant_id, approval.approval_key)
    if not is_needed:
        return None
    run = await ctx.store.runs.get(ctx.tenant_id, approval.workflow_run_id)
    edited = asked and restore(asked | {"arguments": arguments}, ToolCall)
    if edited and can_check(edited.tool, ctx.engine.registry):
        try:
            await _check_here(ctx, run.info, edited)
        except (InvalidInput, SandboxError, ToolError) as error:
            return describe(error)
        except Exception as error:  # such as for a setting or a file that only workers have
            logger.info("A worker must check an edit. %s", describe(error)["message"])
        else:
            return None
    return await _ask_run(ctx, run, approval, arguments)


async def _check_here(ctx: RequestContext, run: RunInfo, edited: ToolCall) -> None:
    """As a step of the run, which the tool's code may ask for, though one that is not logged."""

    async def emit(event: LogEvent) -> None:
        raise attempt_over()

    name = f"{edited.tool.name}.check"
    check = StepCall(f"{name}:0", name, run_checks, (edited,), kind="internal")
    services = ctx.store.services_for(run, Source(run.id))
    step = RunningStep(run, check.id, 1, services, emit, ctx.engine.context)
    await asyncio.create_task(attempt_step(check, step))


async def _ask_run(
    ctx: RequestContext, run: Run, approval: Approval, arguments: JsonObject
) -> Failure | None:
    """The run gets the edit as an update, and replies."""
    if run.status in (Status.PAUSED, Status.PARKED):
        raise _not_checked(f"its run is {run.status}")
    if not await ctx.store.claims.live_workers(run.runtime):
        raise _not_checked("no worker is up")

    # It comes in under the decision's name, so the wait for that is all the run needs.
    name = inbox_name(EventType.APPROVAL_RESOLVED, approval.approval_key)
    update = LogEvent.of(EventType.UPDATE_RECEIVED, {"name": name, "payload": arguments}, name)
    await ctx.store.control.send(ctx.tenant_id, run.info.id, update, None)

    def is_answer(event: LogEvent) -> bool:
        is_reply = event.type == EventType.UPDATE_REPLIED and event.name == str(update.seq)
        return is_reply or (event.type, event.name) == (EventType.APPROVAL_RESOLVED, name)

    answer = await ctx.wait_for(
        run.info.id, update.seq, CHECK_SECONDS, is_answer, just_written=False
    )
    if answer is None:
        raise _not_checked(f"its run has not done so within {CHECK_SECONDS} s")
    if answer.type != EventType.UPDATE_REPLIED:
        raise Conflict(f"Approval '{approval.approval_key}' was closed while the edit was checked.")
    refusal: Failure | None = answer.payload["result"]["edit_error"]
    return refusal


def _not_checked(reason: str) -> EditNotChecked:
    return EditNotChecked(
        f"Only a worker can run the tool's own check of this edit, and {reason}. The approval is "
        "still open: send the edit again later, or decide it as it is."
    )
