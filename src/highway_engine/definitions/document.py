"""The structs that a document is read into.

The JSON Schema for editors is made from them, with their names and docstrings, so those are public.
"""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta

from highway_engine.core.limits import MAX_NAME_LENGTH
from highway_engine.definitions.limits import MAX_FAN_OUT
from highway_engine.language.limits import MAX_SECONDS

Name: TypeAlias = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Seconds: TypeAlias = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Duration: TypeAlias = Annotated[str | float, Meta(description="ISO 8601, as PT30S, or seconds.")]
Count: TypeAlias = Annotated[int, Meta(ge=1, le=1_000_000)]
Factor: TypeAlias = Annotated[float, Meta(ge=0, le=1000)]
Object: TypeAlias = dict[str, Any]
Rule: TypeAlias = Literal["all_success", "all_done", "one_success", "one_done", "none_failed"]


class StrictStruct(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class RetryPolicy(StrictStruct):
    """Either the first three fields, or the last three, which count the first attempt too."""

    max_retries: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    delay: Duration | None = None
    backoff_factor: Factor | None = None
    max_attempts: Count | None = None
    initial_interval_seconds: Seconds | None = None
    backoff_coefficient: Factor | None = None


class TimeoutPolicy(StrictStruct):
    """A limit on each attempt."""

    timeout: Duration
    kill_on_timeout: bool = True


class CircuitBreakerPolicy(StrictStruct):
    """Stops calling a tool that keeps failing, in all runs of the workflow."""

    failure_threshold: Count = 5
    success_threshold: Count = 2
    isolation_duration: Duration | None = None
    isolation_duration_seconds: Seconds | None = None
    catch_exceptions: list[str] | None = None
    ignore_exceptions: list[str] = []


class CallLimit(StrictStruct):
    """At most `count` at once or, with `per`, in any such period. For each value of `key`."""

    count: Count
    per: Duration | None = None
    key: Name | None = None


class Guard(StrictStruct):
    """A check on a value before or after a task."""

    variable: str
    check: Literal[
        "exists",
        "not_null",
        "equals",
        "not_equals",
        "in_range",
        "matches_regex",
        "type_check",
        "in_set",
    ]
    value: Any = None
    message: str = ""


class Operator(StrictStruct, kw_only=True, tag_field="operator_type"):
    task_id: Name | None = None
    dependencies: list[str] = []
    trigger_rule: Rule = "all_success"
    result_key: Name | None = None
    retry_policy: RetryPolicy | None = None
    timeout_policy: TimeoutPolicy | None = None
    timeout_seconds: Seconds | None = None
    circuit_breaker_policy: CircuitBreakerPolicy | None = None
    idempotency_key: str | None = None
    on_success_task_id: str | None = None
    on_failure_task_id: str | None = None
    preconditions: list[Guard] = []
    postconditions: list[Guard] = []
    description: str = ""
    metadata: Object = {}
    is_internal_loop_task: bool = False
    is_internal_parallel_task: bool = False


class TaskOperator(Operator, tag="task"):
    """Calls a tool and waits for its result."""

    function: str
    args: list[Any] = []
    kwargs: Object = {}
    concurrency: CallLimit | None = None
    rate: CallLimit | None = None
    short: bool = False


class ActivityOperator(TaskOperator, tag="activity"):
    """Starts a tool and goes on. The event activity_<task_id>_completed brings its result."""


class ConditionOperator(Operator, tag="condition"):
    """Runs one of two arms."""

    condition: str
    if_true: str | None = None
    if_false: str | None = None


class SwitchOperator(Operator, tag="switch"):
    """Runs the task that a value selects."""

    switch_on: str
    cases: dict[str, str] = {}
    default: str | None = None


class ForkOperator(Operator, kw_only=True):
    branch_workflows: Annotated[dict[str, Object], Meta(max_length=MAX_FAN_OUT)] = {}
    timeout: Seconds | None = None


class ParallelOperator(ForkOperator, tag="parallel"):
    """Starts branches and goes on. A tool of tools.workflow waits for them."""

    branches: Annotated[dict[str, list[str]], Meta(max_length=MAX_FAN_OUT)] = {}


class Choice(StrictStruct):
    condition: str
    tasks: list[str] = []


class MultiChoiceOperator(ForkOperator, tag="multi_choice"):
    """Runs the branches whose conditions hold, and waits for them."""

    branches: dict[str, Choice]
    minimum_branches: Annotated[int, Meta(ge=0)] = 1


class JoinOperator(Operator, tag="join"):
    """Waits for other tasks, which may lie inside branches. With no mode, all must succeed."""

    join_tasks: Annotated[list[str], Meta(min_length=1)]
    join_mode: Literal["all_of", "any_of", "all_success", "one_success"] | None = None


class LoopOperator(Operator, kw_only=True):
    loop_body: list[Object] = []


class WhileOperator(LoopOperator, tag="while"):
    """Repeats its body while a condition holds."""

    condition: str


class ForeachOperator(LoopOperator, tag="foreach"):
    """Runs its body once for each item."""

    items: str | list[Any]
    parallel: bool = False
    dynamic: bool = False


class WaitOperator(Operator, tag="wait"):
    """Waits for a duration, or until a time."""

    wait_for: str | float


class EmitEventOperator(Operator, tag="emit_event"):
    """Wakes the tasks that wait for an event, in this run and in others."""

    event_name: str
    payload: Any = {}


class WaitForEventOperator(Operator, tag="wait_for_event"):
    """Waits for a signal, an update, an emitted event or the end of an activity."""

    event_name: str


class ReflexiveOperator(Operator, tag="reflexive"):
    """Generates, verifies and corrects."""

    generator: str
    verifier: str
    generator_kwargs: Object = {}
    verifier_kwargs: Object = {}
    max_turns: Annotated[int, Meta(ge=1, le=10)] = 3
    correction_prompt_template: str | None = None


class Child(StrictStruct):
    workflow_name: str
    inputs: Object | str = {}


class ChildWorkflowOperator(Operator, tag="child_workflow"):
    """Runs registered workflows as runs of their own, and waits for them."""

    children: dict[str, Child]


class TerminateOperator(Operator, tag="terminate"):
    """Ends the run at once."""

    status: Literal["completed", "failed", "cancelled"] = "completed"
    result: Any = {}
    reason: str = ""


class AgentOperator(Operator, tag="agent"):
    """A conversation between a person and a model that has tools."""

    agent: Object = {}
    """The fields that `agents` reads. In a document they stand beside the common ones."""


class DebouncePolicy(StrictStruct):
    """A run starts after `seconds` with no newer run of its `key`, which would replace it."""

    seconds: Duration
    key: Name | None = None
    max_wait: Duration | None = None


class Workflow(StrictStruct):
    """A workflow definition."""

    name: Name
    tasks: dict[str, Object] = {}
    version: str = "2.0.0"
    description: str = ""
    tags: list[str] = []
    start_task: str | None = None
    variables: Object = {}
    default_retry_policy: RetryPolicy | None = None
    deadline_seconds: Seconds | None = None
    timeout_seconds: Seconds | None = None
    deadline_action: Literal["fail", "cancel"] = "fail"
    schedule: str | None = None
    start_date: datetime | None = None
    catchup: bool = False
    is_paused: bool = False
    max_active_runs: Count = 1
    queue: str | None = None
    concurrency: CallLimit | None = None
    rate: CallLimit | None = None
    debounce: DebouncePolicy | None = None
    schema: str | None = msgspec.field(default=None, name="$schema")
