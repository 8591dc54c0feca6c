"""The fields that every operator has, checked and in one form."""

from dataclasses import dataclass, field

from highway_engine.core.breakers import BreakerRules
from highway_engine.core.steps import Retry
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.guards import Guard
from highway_engine.definitions.interpret.tree import Action, Reference
from highway_engine.definitions.language.expressions import Expression
from highway_engine.definitions.limits import MAX_SECONDS

_HAVE_EFFECTS = (model.Task, model.Reflexive, model.ChildWorkflow, model.EmitEvent)
_OWN_TIMEOUT = (model.WaitForEvent, model.ChildWorkflow)


@dataclass
class Policies:
    retry: Retry | None = None
    timeout: float | None = None
    kill_on_timeout: bool = True
    breaker: BreakerRules | None = None
    idempotency_key: Expression | None = None
    preconditions: list[Guard] = field(default_factory=list)
    postconditions: list[Guard] = field(default_factory=list)
    hooks: dict[str, Reference] = field(default_factory=dict)
    """By the status that fires them."""
    hook_levels: int = 0
    """How many blocks deeper than it was written the task runs."""

    def pause_after(self, failures: int) -> float | None:
        return self.retry.pause_after(failures, Exception()) if self.retry else None


def compile_policies(spec: model.Operator, action: Action, site: Site) -> Policies:
    policies = Policies(
        retry=compile_retry(spec.retry_policy, site.at("retry_policy")),
        breaker=_breaker(spec.circuit_breaker_policy, site.at("circuit_breaker_policy")),
        preconditions=_guards(spec.preconditions, "precondition", site),
        postconditions=_guards(spec.postconditions, "postcondition", site),
    )
    if action.calls_tools:
        policies.retry = policies.retry or site.unit.default_retry
    if spec.timeout_seconds and not isinstance(spec, _OWN_TIMEOUT):
        policies.timeout = spec.timeout_seconds
        if spec.timeout_policy:
            site.error("timeout_seconds", "Give this or timeout_policy, not both.")
    if spec.timeout_policy:
        policies.timeout = site.seconds("timeout_policy.timeout", spec.timeout_policy.timeout)
        policies.kill_on_timeout = spec.timeout_policy.kill_on_timeout
    if spec.idempotency_key is not None:
        policies.idempotency_key = site.template("idempotency_key", spec.idempotency_key)
        if not isinstance(spec, _HAVE_EFFECTS):
            site.error("idempotency_key", "Only a task that has an effect of its own can have one.")
    if not action.calls_tools:
        if policies.breaker:
            site.error("circuit_breaker_policy", "Only a task that calls an outside tool has one.")
        if not policies.kill_on_timeout:
            site.error(
                "timeout_policy.kill_on_timeout", "Only an outside tool can be left running."
            )
    if spec.on_success_task_id:
        policies.hooks["completed"] = site.hook("on_success_task_id", spec.on_success_task_id)
    if spec.on_failure_task_id:
        policies.hooks["failed"] = site.hook(
            "on_failure_task_id", spec.on_failure_task_id, on_failure=True
        )
    return policies


def compile_retry(spec: model.RetryPolicy | None, site: Site) -> Retry | None:
    if spec is None:
        return None
    attempts = None if spec.max_retries is None else spec.max_retries + 1
    delay = None if spec.delay is None else site.seconds("delay", spec.delay)

    def either(name: str, one: float | None, other: float | None, default: float) -> float:
        if one is not None and other is not None:
            site.error(name, "Another field of this policy says the same. Keep one of them.")
        return next(value for value in (one, other, default) if value is not None)

    return Retry(
        attempts=int(either("max_attempts", attempts, spec.max_attempts, 4)),
        delay=either("initial_interval_seconds", delay, spec.initial_interval_seconds, 5),
        backoff=either("backoff_coefficient", spec.backoff_factor, spec.backoff_coefficient, 2),
        max_delay=MAX_SECONDS,
    )


def _breaker(spec: model.CircuitBreakerPolicy | None, site: Site) -> BreakerRules | None:
    if spec is None:
        return None
    given = [d for d in (spec.isolation_duration, spec.isolation_duration_seconds) if d is not None]
    if len(given) > 1:
        site.error("isolation_duration_seconds", "Give this or isolation_duration, not both.")
    return BreakerRules(
        spec.failure_threshold,
        spec.success_threshold,
        site.seconds("isolation_duration", given[0] if given else 30),
        spec.catch_exceptions,
        spec.ignore_exceptions,
    )


def _guards(specs: list[model.Guard], kind: str, site: Site) -> list[Guard]:
    return [Guard.compile(spec, kind, site.at(f"{kind}s[{i}]")) for i, spec in enumerate(specs)]
