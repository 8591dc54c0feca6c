"""Starting runs."""

from datetime import UTC, datetime, timedelta

from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Forbidden, InvalidInput
from highway_engine.core.flow import NO_FLOW
from highway_engine.core.runs import Identity, Status
from highway_engine.core.values import JsonObject
from highway_engine.definitions import Definition
from highway_engine.schemas.common import Version
from highway_engine.schemas.definitions import Registered, StoredDefinition, WorkflowSource
from highway_engine.schemas.runs import RunView, Submission
from highway_engine.schemas.schedules import ScheduleSpec
from highway_engine.service.authorizer import Resource
from highway_engine.service.chat_messages import check_first_message
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.inputs import convert
from highway_engine.service.sources import compile_inline, find_target, is_inline, store_inline
from highway_engine.service.visibility import run_view
from highway_engine.store.runs.admission import key_reused, run_id_for
from highway_engine.store.tenants.definitions import Target


@requires(Permission.SUBMIT_WORKFLOWS, ChatPermission.START_CONVERSATION, on=Resource.USER)
async def submit(
    ctx: RequestContext, request: Submission, wait: float = 0, idempotency_key: str | None = None
) -> RunView | Registered:
    """Start a run, or only store its definition. A repeated key returns the first run."""
    inputs = request.inputs or {}
    warnings: list[JsonObject] = []
    has_definition = is_inline(request)
    plain_name = request.workflow_name if request.version is None else None
    identity = ctx.principal.identity_for(plain_name, request.user_id, request.context)
    if request.priority and ctx.principal.user_id:
        raise Forbidden("A user's token cannot set `priority`.")
    await check_first_message(ctx, inputs, identity.user_id)
    run_id = run_id_for(ctx.tenant_id, idempotency_key, ctx.principal.user_id)
    if has_definition:
        if request.execute and idempotency_key and not await ctx.store.runs.missing([run_id]):
            definition, stored = await _stored_before(ctx, request, run_id)
        else:
            definition, stored = await store_inline(ctx, request, registered=not request.execute)
            if definition.schedule:
                warnings += await _declare_schedule(ctx, definition, inputs, identity)
        target = Target(definition.name, stored.definition_id, flow=definition.flow)
        warnings += map(dict, definition.warnings)
        if not request.execute:
            return Registered(
                stored.definition_id, target.name, stored.version, stored.definition_hash, warnings
            )
    elif request.execute:
        version = convert(request.version, Version | None, "`version`", strict=False)
        target = await find_target(ctx, request, version)
        if ctx.principal.user_id and inputs and target.definition_id:
            await _check_keeps_variables(ctx, target.definition_id, inputs)
    else:
        raise InvalidInput("`execute: false` stores a definition, so it needs one.")
    run = await ctx.store.admission.start(
        ctx.engine.runtime,
        ctx.tenant_id,
        target,
        inputs,
        run_id,
        identity,
        priority=request.priority or 0,
    )
    run = await ctx.wait_for_end(run, wait, just_written=run.status is Status.PENDING)
    flow = None
    if request.priority or target.flow != NO_FLOW:
        flow = (await ctx.store.flow.of_runs([run_id])).get(run_id)
    return run_view(ctx.principal, run, warnings, flow=flow)


async def _check_keeps_variables(
    ctx: RequestContext, definition_id: str, inputs: JsonObject
) -> None:
    """An input replaces a variable of its name, which may hold a limit or a service's URL."""
    document = (await ctx.store.definitions.get(ctx.tenant_id, definition_id)).definition_json or {}
    if replaced := inputs.keys() & (document.get("variables") or {}).keys():
        raise Forbidden(f"A user's token cannot set '{min(replaced)}', a variable of the workflow.")


async def _stored_before(
    ctx: RequestContext, source: WorkflowSource, run_id: str
) -> tuple[Definition, StoredDefinition]:
    """A repeated request stores nothing, or it could replace a newer version or schedule."""
    definition, document = await compile_inline(ctx, source)
    earlier = (await ctx.store.runs.get(ctx.tenant_id, run_id)).info.definition_id
    stored = await ctx.store.definitions.get(ctx.tenant_id, earlier) if earlier else None
    if stored is None or stored.definition_json != document:
        raise key_reused(run_id)
    return definition, stored


async def _declare_schedule(
    ctx: RequestContext, definition: Definition, inputs: JsonObject, identity: Identity
) -> list[JsonObject]:
    """Store the schedule that a definition declares, and return warnings about it."""
    declared = definition.schedule
    assert declared
    spec = ScheduleSpec(
        job_name=definition.name,
        schedule_cron=declared.cron,
        workflow_name=definition.name,
        definition_id=None,
        inputs=inputs,
        max_active_runs=declared.max_active_runs,
        catchup=declared.catchup,
        is_active=not declared.is_paused,
        user_id=identity.user_id,
        context=identity.context,
    )
    earliest = datetime.fromtimestamp(0, UTC) if declared.catchup else ctx.store.clock.steady.now()
    # Firing times are sought after `start`, and the start date itself may be one.
    start = declared.start_date and max(declared.start_date, earliest) - timedelta(seconds=1)
    schedule = await ctx.store.schedules.declare(ctx.tenant_id, spec, start)
    advice = []
    if schedule.job_name != spec.job_name:
        advice.append(
            f"The schedule for these inputs is '{schedule.job_name}'. It does not replace "
            f"'{spec.job_name}'; `hwe schedules list` shows both."
        )
    if schedule.is_active != spec.is_active:
        advice.append(
            "The schedule was paused, and stays paused. `hwe schedules resume` starts it again."
        )
    return [{"field": "schedule", "message": message} for message in advice]
