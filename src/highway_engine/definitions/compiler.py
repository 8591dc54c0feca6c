"""`compile_definition`: check a document once, when it is submitted."""

import asyncio
from datetime import UTC, datetime

from highway_engine.core.cron import next_time
from highway_engine.core.errors import InvalidInput
from highway_engine.core.hints import did_you_mean
from highway_engine.core.limits import check_name
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.values import Json, encode
from highway_engine.definitions import builtins as builtins  # registers its tools
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.blocks import BlockBuilder
from highway_engine.definitions.compile.context import Site, Unit, sources_of
from highway_engine.definitions.compile.policies import compile_retry
from highway_engine.definitions.compile.validation import read
from highway_engine.definitions.interpret.run import Definition, Schedule
from highway_engine.definitions.interpret.tree import Keys
from highway_engine.definitions.language.durations import in_utc
from highway_engine.definitions.language.meter import OPERATION, Meter
from highway_engine.definitions.limits import MAX_COMPILING, MAX_TEMPLATES, MAX_WORK

_PROVIDED = {
    *("inputs", "workflow", "workflow_id", "workflow_run_id", "run", "ds", "secrets"),
    *("item", "current_item", "item_index", "update_payload", "failed_task_id", "error_message"),
}
_TOO_MUCH = (
    f"A definition's expressions may have about {round(MAX_WORK // OPERATION, -5):,} names, values "
    "and brackets in all. Move some tasks into child workflows."
)


def compile_definition(
    document: Json, registry: Registry = default_registry, *, is_stored: bool = False
) -> Definition:
    """Raises InvalidInput, with a `{field, message}` in its `details` for each fault."""
    with Meter(_TOO_MUCH).running():
        return _compile(document, Unit(registry, is_stored))


async def compile_for(
    tenant_id: str, document: Json, registry: Registry, *, is_stored: bool = False
) -> Definition:
    """A large definition takes seconds, so no tenant may have all the threads."""
    async with keyed_semaphore("compiling", tenant_id, at_once=MAX_COMPILING):
        return await asyncio.to_thread(compile_definition, document, registry, is_stored=is_stored)


def _compile(document: Json, unit: Unit) -> Definition:
    site = Site(unit, "")
    workflow = read(model.Workflow, document, "", unit.problems)
    unit.problems.raise_errors()
    assert workflow
    with site.checking(""):
        if encode(document).count(b"{{") > MAX_TEMPLATES:
            raise InvalidInput(f"A definition may have at most {MAX_TEMPLATES:,} templates.")
    unit.problems.raise_errors()
    _check_header(workflow, site)
    unit.default_retry = compile_retry(
        workflow.default_retry_policy, site.at("default_retry_policy")
    )
    root = BlockBuilder(unit).build(sources_of(workflow, site))
    unit.written |= workflow.variables.keys()
    _check_names(unit)
    for check in unit.last_checks:
        check()
    schedule = _schedule(workflow, site)
    unit.problems.raise_errors()
    wrappers: dict[str, tuple[str, ...]] = dict.fromkeys(unit.task_ids, ("output",))
    for name in unit.event_results:
        wrappers[name] = (*wrappers.get(name, ()), "payload")
    routed: dict[tuple[str | None, str | None], set[Keys]] = {}
    for path in unit.routed:
        routed.setdefault((path[0], path[-1]), set()).add(path[1:-1])
    return Definition(
        name=workflow.name,
        warnings=unit.problems.warnings,
        schedule=schedule,
        root=root,
        variables=workflow.variables,
        deadline_seconds=workflow.deadline_seconds or workflow.timeout_seconds or None,
        deadline_cancels=workflow.deadline_action == "cancel",
        read=frozenset(unit.task_ids if "workflow" in unit.read else unit.read),
        written=frozenset(unit.written),
        wrappers=wrappers,
        activities=frozenset(unit.activities),
        approvals=frozenset(unit.approvals),
        routed=routed,
        emitted=frozenset(unit.emitted),
    )


def _check_header(workflow: model.Workflow, site: Site) -> None:
    with site.checking("name"):
        check_name("A workflow's name", workflow.name)
    for name in workflow.variables:
        with site.checking("variables"):
            check_name("A variable's name", name)
    if not workflow.tasks:
        site.error("tasks", "A workflow needs at least one task.")
    if workflow.deadline_seconds is not None and workflow.timeout_seconds is not None:
        site.error("timeout_seconds", "Give this or deadline_seconds, not both.")


def _check_names(unit: Unit) -> None:
    """A name that nothing writes may still be an input, so a likely slip is only a warning."""
    known = unit.written | unit.task_ids | _PROVIDED
    for name, field in [item for item in unit.read.items() if item[0] not in known][:50]:
        if name == "ENV":
            unit.problems.error(
                field, "The server's environment is out of reach. Use {{secrets.NAME}} or an input."
            )
        elif hint := did_you_mean(name, unit.written | unit.task_ids):
            unit.problems.warn(field, f"No task writes '{name}', so it must be an input.{hint}")
    for name, field in unit.dollar_names.items():
        if name in known:
            unit.problems.warn(field, f"${{{name}}} stays as it is. A template is {{{{{name}}}}}.")


def _schedule(workflow: model.Workflow, site: Site) -> Schedule | None:
    if workflow.schedule is None:
        for name in ("start_date", "catchup", "is_paused"):
            if getattr(workflow, name):
                site.warn(name, "This has no effect, since the workflow has no schedule.")
        return None
    with site.checking("schedule"):
        next_time(workflow.schedule, "UTC", datetime.now(UTC))
    start = workflow.start_date and in_utc(workflow.start_date)
    return Schedule(
        workflow.schedule, start, workflow.catchup, workflow.is_paused, workflow.max_active_runs
    )
