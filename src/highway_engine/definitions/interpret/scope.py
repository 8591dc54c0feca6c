"""The names that a task's templates can read, and where its results go."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.interpret.memory_budget import MemoryBudget
from highway_engine.definitions.interpret.run import ABSENT, DefinitionRun
from highway_engine.definitions.interpret.state import Namespace
from highway_engine.language.errors import TaskError, Unresolved
from highway_engine.language.expressions import MAX_HINTED_NAMES, hint_among
from highway_engine.language.operations import SecretRef, kind_of, size_of


@dataclass(frozen=True, slots=True)
class Scope:
    """Implements `language.expressions.Resolver`."""

    run: DefinitionRun
    namespace: Namespace
    budget: MemoryBudget
    """Of the block that `namespace` belongs to."""
    outer: Scope | None = None
    """What a branch can read but not write. The run's own scope has none."""
    extra: JsonObject = field(default_factory=dict)
    """Names that the engine provides just here, such as a loop's `item`."""
    hook_stack: tuple[str, ...] = ()
    """The hooks that are running, from the outermost to this task."""
    unshared: set[str] = field(default_factory=set)
    """The lists that nothing has read since they last grew, so they can grow in place."""

    def with_names(self, **extra: Json) -> Scope:
        return replace(self, extra=self.extra | extra)

    def nested(self, namespace: Namespace, budget: MemoryBudget) -> Scope:
        """For a branch or a parallel pass, which reads this scope and writes to its own."""
        return replace(self, namespace=namespace, budget=budget, outer=self, unshared=set())

    def set(self, name: str, value: Json) -> None:
        self.namespace.merged.pop(name, None)
        self.namespace.secrets.pop(name, None)
        self.unshared.discard(name)
        if isinstance(value, SecretRef):
            self.namespace.secrets[name] = value.name
        elif self.outer:
            self.budget.set(name, size_of(value))
            self.namespace.variables[name] = value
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
            self.run.throttle.add_overhead(len(items))
            items = items.copy()
        self.namespace.merged.pop(name, None)
        if own is ABSENT:
            self.set(name, items := [*items, item])
        elif self.outer:
            self.budget.add(name, size_of(item))
            items.append(item)
            self.namespace.variables[name] = items
        else:
            self.run.append_variable(name, items, item)
        self.unshared.add(name)
        return len(items)

    def set_result(self, task_id: str, value: Json) -> None:
        self.namespace.merged_results.pop(task_id, None)
        if isinstance(value, SecretRef):
            self.namespace.secrets[task_id] = value.name
        else:
            self.namespace.results[task_id] = value

    def merge(self, branch: Namespace) -> None:
        """Take over what an ended branch wrote, except for names that this scope wrote itself."""
        namespace = self.namespace
        secrets = {name: SecretRef(secret) for name, secret in branch.secrets.items()}
        for name, value in (branch.variables | secrets).items():
            if name in namespace.merged or self._own_variable(name) is ABSENT:
                self.set(name, value)
                namespace.merged[name] = True
        for task_id, value in branch.results.items():
            if task_id in namespace.merged_results or task_id not in namespace.results:
                namespace.results[task_id] = value
                namespace.merged_results[task_id] = True

    def get(self, name: str, default: Json = ABSENT) -> Json:
        """Variables and results come before inputs, so no caller can forge a result."""
        if name in self.extra:
            return self.extra[name]
        scope: Scope | None = self
        while scope:
            if (value := scope._own_variable(name)) is not ABSENT:
                scope.unshared.discard(name)
                return value
            if name in scope.namespace.results:
                return scope.namespace.results[name]
            scope = scope.outer
        return self.run.provided.get(name, default)

    def resolve(self, name: str, keys: list[Json]) -> tuple[Json, list[Json]]:
        value = self.get(name)
        if value is not ABSENT and not self._is_forged(name, value, keys):
            for alias in self.run.symbols.aliases.get(name, ()):
                if keys[:1] == [alias] and not (isinstance(value, dict) and alias in value):
                    keys = keys[1:]
            return value, keys
        if keys and isinstance(keys[0], str):
            if name == "secrets":
                return SecretRef(keys[0]), keys[1:]
            if name == "workflow" and keys[0] == "run_id":
                return self.run.ctx.run_id, keys[1:]
            if name == "workflow":
                return self.resolve(keys[0], keys[1:])
        hint = hint_among(name, self._known_names())
        raise Unresolved(f"no input, variable or result is named '{name}' here.{hint}")

    def _is_forged(self, name: str, value: Json, keys: list[Json]) -> bool:
        """True if an input would pass for a secret, or for an approval that was never decided."""
        run = self.run
        is_decision = name in run.symbols.approvals and keys[-1:] in (["status"], ["approved"])
        return (
            (is_decision or name == "secrets")
            and value is run.inputs.get(name, ABSENT)
            and name not in run.symbols.variables
            and run.applies("no-forged-names")
        )

    def _own_variable(self, name: str) -> Json:
        if name in self.namespace.secrets:
            return SecretRef(self.namespace.secrets[name])
        if self.outer:
            return self.namespace.variables.get(name, ABSENT)
        return self.run.get_variable(name)

    def _known_names(self) -> list[str]:
        """The names to suggest. A snapshot must not change them, or replay's error would differ."""
        known = self.extra, self.run.provided, self.run.symbols.written
        if sum(map(len, known)) > MAX_HINTED_NAMES:
            return []
        return [name for names in known for name in names if self.get(name) is not ABSENT]
