"""`ToolContext`: what a tool's code knows beyond the arguments that the model chose."""

from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature, unwrap
from typing import Any, Generic, Self, get_origin, get_type_hints

from typing_extensions import TypeVar

from highway_engine.core.steps import current_step
from highway_engine.core.values import JsonObject

Deps = TypeVar("Deps", default=Any)


@dataclass(frozen=True, kw_only=True)
class ToolContext(Generic[Deps]):
    """A tool gets this in the parameter that has this type. The model never sees that parameter.

    A test can make one and call the tool directly: `refund(ToolContext(user_id="ada"), "A-1")`.
    """

    user_id: str | None = None
    context: JsonObject = field(default_factory=dict)
    deps: Deps = None  # type: ignore[assignment]
    """What the application's `@dependencies` function has opened in this worker."""
    run_id: str = ""
    tenant_id: str = ""
    idempotency_key: str = ""
    """The same on every attempt at this call, and different for every other call."""

    @classmethod
    def current(cls) -> Self:
        """The context of the running step."""
        step = current_step()
        return cls(
            user_id=step.run.user_id,
            context=step.run.identity.context,
            run_id=step.run.id,
            tenant_id=step.run.tenant_id,
            idempotency_key=step.idempotency_key,
        )


def context_parameter(function: Callable[..., Any]) -> str | None:
    """The name of the function's parameter that takes a `ToolContext`, if it has one."""
    hints = get_type_hints(unwrap(function))
    for name in signature(function).parameters:
        if (get_origin(hints.get(name)) or hints.get(name)) is ToolContext:
            return name
    return None
