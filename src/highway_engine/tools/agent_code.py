"""An agent's functions that are no tools: its instructions, and its rules for approvals."""

from collections.abc import Callable
from typing import Any, Self
from uuid import uuid4

import msgspec

from highway_engine.core.errors import Forbidden, NotFound
from highway_engine.core.grants import is_python_workflow
from highway_engine.core.registry import Registry, is_importing
from highway_engine.core.steps import current_step
from highway_engine.core.workflows import is_inside_run


class FunctionRef(
    msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True, omit_defaults=True
):
    """Names a Python function. Only an `Agent` in Python writes this."""

    function: str = ""

    @classmethod
    def of(cls, function: Callable[..., Any], name: str, registry: Registry | None = None) -> Self:
        """A sub-agent, and any step on Temporal, gets only the name, and asks the registry."""
        if registry and is_inside_run():
            table = registry.agent_code
            name = next((each for each in table if table[each] == [function]), "a closure")
        elif registry:
            if not is_importing() and registry.agent_code[name] not in ([], [function]):
                name += f" {uuid4()}"  # as in a test, where the earlier agent may still be in use
            registry.agent_code.add(name, function)
        ref = cls(name)
        vars(ref)["target"] = function
        return ref

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and vars(self) == vars(other)

    __hash__ = None  # type: ignore[assignment]

    async def call(self, *args: object) -> Any:
        """In a step: call the function, which may be plain or async."""
        return await current_step().invoke(vars(self).get("target") or await self._find(), *args)

    async def _find(self) -> Callable[..., Any]:
        step = current_step()
        if not (is_python_workflow(step.run) or await step.services.may_name_tools()):
            raise Forbidden(f"Tenant '{step.run.tenant_id}' may not call '{self.function}'.")
        if len(found := step.engine.registry.agent_code[self.function]) != 1:
            raise NotFound(
                f"This worker cannot find the function '{self.function}'. Define the agent at the "
                "top of a module that it imports, under a name of its own."
            )
        return found[0]
