"""Compiles the fields that every operator has: retries, time-outs, guards, hooks and so on."""

from highway_engine.core.breakers import BreakerRules
from highway_engine.core.errors import InvalidInput
from highway_engine.core.regex_cost import compiled_size
from highway_engine.core.steps import Retry
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import Compilation, CompileContext
from highway_engine.definitions.interpret.guards import CompiledGuard, guard_test
from highway_engine.definitions.interpret.task import Policies
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.limits import MAX_PATTERNS_SIZE
from highway_engine.language.expressions import Constant
from highway_engine.language.limits import MAX_SECONDS
from highway_engine.language.operations import as_text

_HAVE_EFFECTS = (
    document.TaskOperator,
    document.ReflexiveOperator,
    document.ChildWorkflowOperator,
    document.EmitEventOperator,
)
_OWN_TIMEOUT = (document.WaitForEventOperator, document.ChildWorkflowOperator)


def compile_policies(spec: document.Operator, action: Action, context: CompileContext) -> Policies:
    policies = Policies(
        result_key=spec.result_key,
        result_names=(context.task_id, spec.result_key) if spec.result_key else (context.task_id,),
        retry=compile_retry(spec.retry_policy, context.at("retry_policy")),
        breaker=_breaker(spec.circuit_breaker_policy, context.at("circuit_breaker_policy")),
        preconditions=_guards(spec.preconditions, "precondition", context),
        postconditions=_guards(spec.postconditions, "postcondition", context),
    )
    if action.calls_tools:
        policies.retry = policies.retry or context.compilation.default_retry
    if spec.timeout_seconds and not isinstance(spec, _OWN_TIMEOUT):
        policies.timeout = spec.timeout_seconds
        if spec.timeout_policy:
            context.error("timeout_seconds", "Give this or timeout_policy, not both.")
    if spec.timeout_policy:
        policies.timeout = context.seconds("timeout_policy.timeout", spec.timeout_policy.timeout)
        policies.kill_on_timeout = spec.timeout_policy.kill_on_timeout
    if spec.idempotency_key is not None:
        policies.idempotency_key = context.template("idempotency_key", spec.idempotency_key)
        if not isinstance(spec, _HAVE_EFFECTS):
            context.error(
                "idempotency_key", "Only a task that has an effect of its own can have one."
            )
    if policies.breaker and not action.calls_tools:
        context.error("circuit_breaker_policy", "Only a task that calls an outside tool has one.")
    if not (policies.kill_on_timeout or action.calls_tools):
        context.error("timeout_policy.kill_on_timeout", "Only an outside tool can be left running.")
    if hook := spec.on_success_task_id:
        policies.hooks["completed"] = context.refer("on_success", "on_success_task_id", hook)
    if hook := spec.on_failure_task_id:
        policies.hooks["failed"] = context.refer("on_failure", "on_failure_task_id", hook)
    return policies


def compile_retry(spec: document.RetryPolicy | None, context: CompileContext) -> Retry | None:
    if spec is None:
        return None
    attempts = None if spec.max_retries is None else spec.max_retries + 1
    delay = None if spec.delay is None else context.seconds("delay", spec.delay)

    def either(name: str, one: float | None, other: float | None, default: float) -> float:
        if one is not None and other is not None:
            context.error(name, "Another field of this policy says the same. Keep one of them.")
        return next(value for value in (one, other, default) if value is not None)

    return Retry(
        attempts=int(either("max_attempts", attempts, spec.max_attempts, 4)),
        delay=either("initial_interval_seconds", delay, spec.initial_interval_seconds, 5),
        backoff=either("backoff_coefficient", spec.backoff_factor, spec.backoff_coefficient, 2),
        max_delay=MAX_SECONDS,
    )


def _breaker(
    spec: document.CircuitBreakerPolicy | None, context: CompileContext
) -> BreakerRules | None:
    if spec is None:
        return None
    given = [d for d in (spec.isolation_duration, spec.isolation_duration_seconds) if d is not None]
    if len(given) > 1:
        context.error("isolation_duration_seconds", "Give this or isolation_duration, not both.")
    return BreakerRules(
        spec.failure_threshold,
        spec.success_threshold,
        context.seconds("isolation_duration", given[0] if given else 30),
        spec.catch_exceptions,
        spec.ignore_exceptions,
    )


def _guards(specs: list[document.Guard], kind: str, context: CompileContext) -> list[CompiledGuard]:
    return [_guard(spec, kind, context.at(f"{kind}s[{i}]")) for i, spec in enumerate(specs)]


def _guard(spec: document.Guard, kind: str, context: CompileContext) -> CompiledGuard:
    is_pattern = spec.check == "matches_regex"
    expected = Constant(spec.value) if is_pattern else context.template("value", spec.value)
    test = None
    if isinstance(expected, Constant):
        with context.checking("value"):
            if is_pattern:
                _count_pattern(as_text(spec.value), context.compilation)
            test = guard_test(spec.check, expected.value)
    return CompiledGuard(spec, kind, context.condition("variable", spec.variable), expected, test)


def _count_pattern(pattern: str, compilation: Compilation) -> None:
    compilation.patterns_size += compiled_size(pattern)
    if compilation.patterns_size > MAX_PATTERNS_SIZE:
        raise InvalidInput(
            f"With repetitions spelt out, a definition's patterns may have {MAX_PATTERNS_SIZE:,} "
            "characters in all. Use + or * in place of large counts."
        )
