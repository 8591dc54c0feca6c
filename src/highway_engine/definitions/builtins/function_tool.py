"""Turns an annotated function into a tool that definitions can call."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar, get_type_hints

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action, Keys, Relay
from highway_engine.definitions.language.expressions import Constant, Expression
from highway_engine.definitions.operators.calls import INTERPRETED, Call
from highway_engine.tools.builtin import as_declared

Function: TypeAlias = Callable[..., Awaitable[Json]]
Check: TypeAlias = Callable[[JsonObject, Site], None]
Relays: TypeAlias = Callable[[JsonObject], Relay]
Rejections: TypeAlias = Callable[[Json], Iterable[tuple[Keys, JsonObject]]]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class Traits:
    writes: tuple[str, ...]
    check: Check | None
    relay: Relays | None
    rejections: Rejections | None


def interpreted(
    name: str,
    *,
    writes: tuple[str, ...] = (),
    check: Check | None = None,
    relay: Relays | None = None,
    rejections: Rejections | None = None,
) -> Callable[[F], F]:
    """The function gets the task and then the arguments.

    `check` and `relay` see the arguments that are known at submit. `Action` explains the last two.
    """
    traits = Traits(writes, check, relay, rejections)

    def register(function: F) -> F:
        INTERPRETED[name] = partial(FunctionTool, Signature(function), traits)
        return function

    return register


class Signature:
    def __init__(self, function: Function) -> None:
        self.function = function
        _, *parameters = inspect.signature(function).parameters.values()
        hints = get_type_hints(function, include_extras=True)
        self.types: dict[str, Any] = {p.name: hints[p.name] for p in parameters}
        self.required = [p.name for p in parameters if p.default is p.empty]


class FunctionTool(Action):
    def __init__(self, signature: Signature, traits: Traits, call: Call, site: Site) -> None:
        self._signature = signature
        self._traits = traits
        self._arguments: dict[str, Expression] = {}
        known: JsonObject = {}
        for name, (part, value) in call.bind([*signature.types], signature.required, site).items():
            if value is None and name not in signature.required:
                continue
            template = self._arguments[name] = site.template(part, value)
            if isinstance(template, Constant):
                with site.checking(part):
                    known[name] = as_declared(name, value, signature.types[name])
        site.unit.written.update(traits.writes)
        if traits.relay:
            self.relays = [traits.relay(known)]
        if traits.check:
            with site.checking(call.kwargs_field):
                traits.check(known, site.at(call.kwargs_field))

    async def run(self, task: Task) -> Json:
        types = self._signature.types
        arguments = {
            name: as_declared(name, task.value(t), types[name])
            for name, t in self._arguments.items()
        }
        return await self._signature.function(task, **arguments)

    def rejections(self, result: Json) -> Iterable[tuple[Keys, JsonObject]]:
        return self._traits.rejections(result) if self._traits.rejections else ()
