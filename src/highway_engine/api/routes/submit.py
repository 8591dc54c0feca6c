"""Starting runs."""

from datetime import UTC, datetime, timedelta

import msgspec

from highway_engine.api.bodies import convert
from highway_engine.api.routing import Call, route
from highway_engine.api.views import RunView, Seconds, Version
from highway_engine.core import clock
from highway_engine.core.access import Permission
from highway_engine.core.errors import InvalidInput
from highway_engine.core.hints import did_you_mean
from highway_engine.core.runs import Status
from highway_engine.core.values import JsonObject
from highway_engine.definitions import Definition, compile_for
from highway_engine.engine import run_id_for
from highway_engine.schemas.definitions import StoredDefinition
from highway_engine.schemas.schedules import ScheduleSpec
from highway_engine.store.runs.queries import Run, key_reused
from highway_engine.store.tenants.definitions import Target


class Source(msgspec.Struct, kw_only=True):
    """Exactly one of the first five fields says what to run."""

    workflow_definition: JsonObject | None = None
    python_dsl: str | None = None
    workflow_name: str | None = None
    definition_id: str | None = None
    definition_hash: str | None = None
    inputs: JsonObject | None = None


class Submission(Source, kw_only=True):
    execute: bool = True
    """False only stores the definition."""
    version: Version | str | None = None
    """With `workflow_name`, a number picks a stored version."""
    tasks: JsonObject | None = None
    """Present if the body is a bare definition, as when a file is posted as it is."""


_FIELDS = frozenset(Submission.__struct_fields__)


class Waiting(msgspec.Struct):
    wait: Seconds = 0


class Registered(msgspec.Struct):
    definition_id: str
    workflow_name: str
    version: int
    definition_hash: str
    warnings: list[JsonObject]


@route("POST", "/workflows", Permission.SUBMIT_WORKFLOWS, status=201)
async def submit_workflow(call: Call, body: Submission, query: Waiting) -> RunView | Registered:
    """Start a run.

    `wait` holds the answer until the run ends. Repeating `X-Idempotency-Key` gives the first run.
    With `execute: false` the answer has only the definition's fields.
    """
    if body.tasks is not None:
        body = Submission(workflow_definition=call.document)
    elif unknown := call.document.keys() - _FIELDS:
        name = min(unknown)
        raise InvalidInput(f"The body has no field {name!r:.80}.{did_you_mean(name, _FIELDS)}")
    inputs = body.inputs or {}
    warnings: list[JsonObject] = []
    is_inline = check_source(body)
    run_id = run_id_for(call.tenant_id, call.idempotency_key)
    if is_inline:
        if body.execute and call.idempotency_key and not await call.store.runs.missing([run_id]):
            definition, stored = await _stored_before(call, body, run_id)
        else:
            definition, stored = await store_definition(call, body, registered=not body.execute)
            if definition.schedule:
                warnings += await _schedule(call, definition, inputs)
        target = Target(definition.name, stored.definition_id)
        warnings += map(dict, definition.warnings)
        if not body.execute:
            return Registered(
                stored.definition_id, target.name, stored.version, stored.definition_hash, warnings
            )
    elif body.execute:
        version = convert(body.version, Version | None, "`version`", strict=False)
        target = await find_target(call, body, version)
    else:
        raise InvalidInput("`execute: false` stores a definition, so it needs one.")
    run = await call.engine.start(call.tenant_id, target, inputs, run_id)
    if is_inline and run.info.definition_id != target.definition_id:
        raise key_reused(run_id)
    run = await wait_for_end(call, run, query.wait, fresh=run.status is Status.PENDING)
    return RunView.of(run, warnings)


async def wait_for_end(call: Call, run: Run, seconds: float, *, fresh: bool = False) -> Run:
    if run.has_ended or not seconds:
        return run
    final = await call.wait_for(run.info.id, run.last_seq, seconds, fresh=fresh)
    if final is None:
        return await call.store.runs.describe(call.tenant_id, run.info.id)
    run.end_with(final)
    return run


def check_source(source: Source) -> bool:
    """Whether the definition comes with the request."""
    inline = [source.workflow_definition, source.python_dsl]
    stored = [source.workflow_name, source.definition_id, source.definition_hash]
    if sum(given is not None for given in inline + stored) != 1:
        raise InvalidInput(
            "Give exactly one of workflow_definition, python_dsl, workflow_name, definition_id "
            "and definition_hash."
        )
    return inline != [None, None]


async def find_target(call: Call, source: Source, version: int | None) -> Target:
    name_or_id = source.workflow_name or source.definition_id or ""
    if source.definition_hash is not None:
        stored = await call.store.definitions.by_hash(call.tenant_id, source.definition_hash)
        name_or_id = stored.definition_id
    return await call.store.definitions.resolve(call.tenant_id, name_or_id, version)


async def store_definition(
    call: Call, source: Source, *, registered: bool
) -> tuple[Definition, StoredDefinition]:
    definition, document = await _compile(call, source)
    stored = await call.store.definitions.save(
        call.tenant_id,
        definition.name,
        document,
        registered=registered,
        python_dsl=source.python_dsl,
    )
    return definition, stored


async def _stored_before(
    call: Call, source: Source, run_id: str
) -> tuple[Definition, StoredDefinition]:
    """A resend writes nothing: the name may have a newer version by now, and a newer schedule."""
    definition, document = await _compile(call, source)
    earlier = (await call.store.runs.get(call.tenant_id, run_id)).info.definition_id
    stored = await call.store.definitions.get(call.tenant_id, earlier) if earlier else None
    if stored is None or stored.definition_json != document:
        raise key_reused(run_id)
    return definition, stored


async def _compile(call: Call, source: Source) -> tuple[Definition, JsonObject]:
    document = source.workflow_definition or {}
    if source.python_dsl is not None:
        from highway_engine.tools.dsl import dsl_to_json

        document = await dsl_to_json(source.python_dsl, call.tenant_id)
    return await compile_for(call.tenant_id, document), document


async def _schedule(call: Call, definition: Definition, inputs: JsonObject) -> list[JsonObject]:
    """Gives warnings."""
    asked = definition.schedule
    assert asked
    plan = ScheduleSpec(
        job_name=definition.name,
        schedule_cron=asked.cron,
        workflow_name=definition.name,
        definition_id=None,
        inputs=inputs,
        max_active_runs=asked.max_active_runs,
        catchup=asked.catchup,
        is_active=not asked.is_paused,
    )
    earliest = datetime.fromtimestamp(0, UTC) if asked.catchup else clock.steady.now()
    # A second early, since it may fire right then.
    start = asked.start_date and max(asked.start_date, earliest) - timedelta(seconds=1)
    schedule = await call.store.schedules.declare(call.tenant_id, plan, start)
    advice = []
    if schedule.job_name != plan.job_name:
        advice.append(
            f"The schedule for these inputs is '{schedule.job_name}'. It does not replace "
            f"'{plan.job_name}'; `hwe schedules list` shows both."
        )
    if schedule.is_active != plan.is_active:
        advice.append(
            "The schedule was paused, and stays paused. `hwe schedules resume` starts it again."
        )
    return [{"field": "schedule", "message": message} for message in advice]
