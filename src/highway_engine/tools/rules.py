"""A tool's `confirm`, as it is declared. `approvers.py` applies it to a call."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from highway_engine.core.limits import check_name
from highway_engine.core.registry import Registry
from highway_engine.tools.agent_code import FunctionRef


@dataclass(frozen=True)
class Approver:
    """Only a token that has this role can approve the call."""

    role: str

    def __post_init__(self) -> None:
        check_name("A role", self.role)


class ConfirmRule(FunctionRef, frozen=True):
    """Whom to ask before a call: a role, or else the user."""

    when: str | None = None
    """A condition on `arguments`, `context` and `user_id`. Without it, the rule always applies."""
    role: str | None = None


Policy: TypeAlias = bool | ConfirmRule | list[ConfirmRule]
"""Of a list, the first rule that applies counts. If none does, nobody is asked."""


def as_policy(confirm: Any, name: str, registry: Registry | None = None) -> Any:
    """Turn Python's own forms of `confirm` into rules. A function is registered under `name`."""
    if isinstance(confirm, Approver):
        return ConfirmRule(role=confirm.role)
    return ConfirmRule.of(confirm, name, registry) if callable(confirm) else confirm


def rules_of(policy: Policy) -> list[ConfirmRule]:
    if isinstance(policy, bool):
        return [ConfirmRule()] * policy
    return policy if isinstance(policy, list) else [policy]
