"""The names that a task's templates can read, and where its results go."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.interpret.memory_budget import Holding
from highway_engine.definitions.interpret.state import Memory
from highway_engine.definitions.language.expressions import (
    MAX_HINTED_NAMES,
    Secret,
    Unresolved,
    hint_among,
)
from highway_engine.definitions.language.operations import kind_of, size_of

if TYPE_CHECKING:
    from highway_engine.definitions.interpret.run import Run

ABSENT: Json = object()


@dataclass(frozen=True, slots=True)
class Scope:
    """Implements `language.expressions.Names`."""

    run: Run
    memory: Memory
    holding: Holding
    """Of the block that `memory` belongs to."""
    outer: Scope | None = None
    """What a branch can read but not write. The run's own scope has none."""
    given: JsonObject = field(default_factory=dict)
    """Names that the engine provides just here, such as a loop's `item`."""
    firing: tuple[str, ...] = ()
    """The hooks that this is inside of."""
    unshared: set[str] = field(default_factory=set)
    """Lists in `memory` that nothing has read since they last grew, so they can grow in place."""

    def having(self, **given: Json) -> Scope:
        return replace(self, given=self.given | given)

    def private(self, memory: Memory, holding: Holding) -> Scope:
        return replace(self, memory=memory, holding=holding, outer=self, unshared=set())

    def set(self, name: str, value: Json) -> None:
        self.memory.adopted.pop(name, None)
        self.memory.secrets.pop(name, None)
        self.unshared.discard(name)
        if isinstance(value, Secret):
            self.memory.secrets[name] = value.name
        elif self.outer:
            self.holding.keep(name, size_of(value))
            self.memory.variables[name] = value
        else:
            self.run.set_variable(name, value)

    def append(self, name: str, item: Json) -> int:
        """Returns the list's new length."""
        own = self._own_variable(name)
        items = self.get(name, []) if own is ABSENT else own
        if not isinstance(items, list):
            raise TaskError(
                f"Variable '{name}' is {kind_of(items)}, so nothing can be added to it."
            )
        if not (name in self.unshared and self.run.ctx.patched("append-in-place")):
            self.run.pace.note(len(items))
            items = items.copy()
        self.memory.adopted.pop(name, None)
        if own is ABSENT:
            self.set(name, items := [*items, item])
        elif self.outer:
            self.holding.extend(name, size_of(item))
            items.append(item)
            self.memory.variables[name] = items
        else:
            self.run.append_variable(name, items, item)
        self.unshared.add(name)
        return len(items)

    def set_result(self, task_id: str, value: Json) -> None:
        self.memory.adopted_results.pop(task_id, None)
        if isinstance(value, Secret):
            self.memory.secrets[task_id] = value.name
        else:
            self.memory.results[task_id] = value

    def adopt(self, branch: Memory) -> None:
        """Show what an ended branch wrote, wherever this scope has nothing of its own."""
        memory = self.memory
        secrets = {name: Secret(secret) for name, secret in branch.secrets.items()}
        for name, value in (branch.variables | secrets).items():
            if name in memory.adopted or self._own_variable(name) is ABSENT:
                self.set(name, value)
                memory.adopted[name] = True
        for task_id, value in branch.results.items():
            if task_id in memory.adopted_results or task_id not in memory.results:
                memory.results[task_id] = value
                memory.adopted_results[task_id] = True

    def get(self, name: str, default: Json = ABSENT) -> Json:
        """What the run has made comes before its inputs, so no caller can forge a result."""
        if name in self.given:
            return self.given[name]
        for scope in self._outward():
            if (value := scope._own_variable(name)) is not ABSENT:
                scope.unshared.discard(name)
                return value
            if name in scope.memory.results:
                return scope.memory.results[name]
        return self.run.provided.get(name, default)

    def resolve(self, name: str, keys: list[Json]) -> tuple[Json, list[Json]]:
        value = self.get(name)
        if value is not ABSENT and not self._is_forged(name, value, keys):
            for wrapper in self.run.definition.wrappers.get(name, ()):
                if keys[:1] == [wrapper] and not (isinstance(value, dict) and wrapper in value):
                    keys = keys[1:]
            return value, keys
        if keys and isinstance(keys[0], str):
            if name == "secrets":
                return Secret(keys[0]), keys[1:]
            if name == "workflow" and keys[0] == "run_id":
                return self.run.ctx.run_id, keys[1:]
            if name == "workflow":
                return self.resolve(keys[0], keys[1:])
        hint = hint_among(name, self._names())
        raise Unresolved(f"no input, variable or result is named '{name}' here.{hint}")

    def _is_forged(self, name: str, value: Json, keys: list[Json]) -> bool:
        """An input stands neither for a secret, nor for a decision that was never made."""
        run = self.run
        is_decision = name in run.definition.approvals and keys[-1:] in (["status"], ["approved"])
        return (
            (is_decision or name == "secrets")
            and value is run.inputs.get(name, ABSENT)
            and name not in run.definition.variables
            and run.applies("no-forged-names")
        )

    def _own_variable(self, name: str) -> Json:
        if name in self.memory.secrets:
            return Secret(self.memory.secrets[name])
        return (
            self.memory.variables.get(name, ABSENT) if self.outer else self.run.get_variable(name)
        )

    def _outward(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def _names(self) -> list[str]:
        """The same before and after a snapshot, or an error's text would differ."""
        known = self.given, self.run.provided, self.run.definition.written
        if sum(map(len, known)) > MAX_HINTED_NAMES:
            return []
        return [name for names in known for name in names if self.get(name) is not ABSENT]
