"""`compile_definition`: checks a document once, when it is submitted, and builds its tree."""

import asyncio
from datetime import UTC, datetime

import msgspec

from highway_engine.core.cron import next_time
from highway_engine.core.errors import InvalidInput
from highway_engine.core.flow import Debounce, Flow, Limit, checked_flow
from highway_engine.core.limits import check_name
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json, encode
from highway_engine.definitions.builtins import CONTROL_TOOLS
from highway_engine.definitions.compile.blocks import compile_block, task_sources
from highway_engine.definitions.compile.context import (
    BlockDraft,
    Compilation,
    CompileContext,
    Problems,
)
from highway_engine.definitions.compile.decision_readers import link_decision_readers
from highway_engine.definitions.compile.descriptions import describe_definition
from highway_engine.definitions.compile.policies import compile_retry
from highway_engine.definitions.compile.validation import read_struct
from highway_engine.definitions.document import CallLimit, DebouncePolicy, Workflow
from highway_engine.definitions.errors import InvalidDefinition
from highway_engine.definitions.interpret.definition import Definition, ScheduleOptions
from highway_engine.definitions.interpret.run import Symbols
from highway_engine.definitions.limits import MAX_COMPILING, MAX_TEMPLATES
from highway_engine.definitions.operators import OPERATORS, compile_node
from highway_engine.language.durations import in_utc, seconds_of
from highway_engine.language.limits import MAX_WORK
from highway_engine.language.meter import OPERATION, WorkMeter

_PROVIDED = {
    *("inputs", "workflow", "workflow_id", "workflow_run_id", "run", "ds", "secrets"),
    *("user_id", "context"),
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
    compilation = Compilation(OPERATORS, compile_node, CONTROL_TOOLS, registry, is_stored)
    context = CompileContext(compilation, Symbols(), BlockDraft())
    with WorkMeter(_TOO_MUCH).running():
        workflow = read_struct(Workflow, document, context)
        with context.checking(""):
            if workflow and encode(document).count(b"{{") > MAX_TEMPLATES:
                raise InvalidInput(f"A definition may have at most {MAX_TEMPLATES:,} templates.")
        if workflow and not context.errors:
            definition = _compile(workflow, context)
    if context.errors:
        raise InvalidDefinition(context.errors)
    return definition


async def compile_for(
    tenant_id: str, document: Json, registry: Registry, *, is_stored: bool = False
) -> Definition:
    """Compile in a thread. A large definition takes seconds, so a tenant gets only a few."""
    async with keyed_semaphore("compiling", tenant_id, at_once=MAX_COMPILING):
        return await asyncio.to_thread(compile_definition, document, registry, is_stored=is_stored)


def _compile(workflow: Workflow, context: CompileContext) -> Definition:
    compilation, symbols = context.compilation, context.symbols
    _check_header(workflow, context)
    compilation.default_retry = compile_retry(
        workflow.default_retry_policy, context.at("default_retry_policy")
    )
    symbols.variables = workflow.variables
    symbols.written |= workflow.variables.keys()
    root = compile_block(task_sources(workflow, context), context)
    supplied = symbols.written | compilation.task_ids | _PROVIDED
    _check_names(context)
    for check in compilation.final_checks:
        check()
    link_decision_readers(root, symbols)
    if field := symbols.read.get("workflow"):  # `workflow.NAME` may read any task's result
        symbols.read |= dict.fromkeys(compilation.task_ids, field)
    return Definition(
        name=workflow.name,
        description=describe_definition(workflow, compilation.reads, supplied),
        warnings=context.warnings,
        schedule=_schedule(workflow, context),
        root=root,
        symbols=symbols,
        deadline_seconds=workflow.deadline_seconds or workflow.timeout_seconds,
        deadline_cancels=workflow.deadline_action == "cancel",
        flow=_flow(workflow, context),
    )


def _check_header(workflow: Workflow, problems: Problems) -> None:
    with problems.checking("name"):
        check_name("A workflow's name", workflow.name)
    for name in workflow.variables:
        with problems.checking("variables"):
            check_name("A variable's name", name)
    if not workflow.tasks:
        problems.error("tasks", "A workflow needs at least one task.")
    if workflow.deadline_seconds is not None and workflow.timeout_seconds is not None:
        problems.error("timeout_seconds", "Give this or deadline_seconds, not both.")


def _check_names(context: CompileContext) -> None:
    """A name that nothing writes may still be an input, so a likely typo is only a warning."""
    written = context.symbols.written | context.compilation.task_ids
    known = written | _PROVIDED
    for name, field in [item for item in context.symbols.read.items() if item[0] not in known][:50]:
        if name == "ENV":
            context.error(
                field, "The server's environment is out of reach. Use {{secrets.NAME}} or an input."
            )
        elif hint := did_you_mean(name, written):
            context.warn(field, f"No task writes '{name}', so it must be an input.{hint}")
    for name, field in context.compilation.dollar_names.items():
        if name in known:
            context.warn(field, f"${{{name}}} stays as it is. A template is {{{{{name}}}}}.")


def _flow(workflow: Workflow, problems: Problems) -> Flow:
    flow = Flow()
    for option in "queue", "concurrency", "rate", "debounce":
        if (given := getattr(workflow, option)) is not None:
            with problems.checking(option):
                asked = msgspec.structs.replace(flow, **{option: _flow_option(given)})
                flow = checked_flow("the workflow", asked, None, workflow.variables)
    return flow


def _flow_option(given: str | CallLimit | DebouncePolicy) -> str | Limit | Debounce:
    if isinstance(given, CallLimit):
        return Limit(given.count, _seconds(given.per), given.key)
    if isinstance(given, DebouncePolicy):
        return Debounce(seconds_of(given.seconds), given.key, _seconds(given.max_wait))
    return given


def _seconds(duration: str | float | None) -> float | None:
    return None if duration is None else seconds_of(duration)


def _schedule(workflow: Workflow, problems: Problems) -> ScheduleOptions | None:
    if workflow.schedule is None:
        for name in ("start_date", "catchup", "is_paused"):
            if getattr(workflow, name):
                problems.warn(name, "This has no effect, since the workflow has no schedule.")
        return None
    with problems.checking("schedule"):
        next_time(workflow.schedule, "UTC", datetime.now(UTC))
    start = workflow.start_date and in_utc(workflow.start_date)
    return ScheduleOptions(
        workflow.schedule, start, workflow.catchup, workflow.is_paused, workflow.max_active_runs
    )
