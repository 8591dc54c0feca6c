"""From a flat map of tasks to a block. Loops and forks come back here for their own blocks."""

from __future__ import annotations

from highway_engine.core.hints import did_you_mean
from highway_engine.core.limits import check_name
from highway_engine.definitions.compile import graph
from highway_engine.definitions.compile.context import Site, Source, Unit
from highway_engine.definitions.compile.copies import find_listed
from highway_engine.definitions.compile.validation import read_operator
from highway_engine.definitions.interpret.tree import Block, Reference, Route
from highway_engine.definitions.limits import MAX_BLOCK_DEPTH, MAX_TASKS
from highway_engine.definitions.operators import compile_node


class BlockBuilder:
    """References that a block cannot resolve go to the task that holds it, one level out."""

    def __init__(self, unit: Unit, outer: BlockBuilder | None = None, holder: str = "") -> None:
        self._unit = unit
        self._outer = outer
        self._holder = holder
        self._depth: int = outer._depth + 1 if outer else 0
        self.sources: dict[str, Source] = {}
        self.hooks: list[tuple[str, Reference]] = []
        self.watched: list[tuple[str, Reference]] = []
        self.needed: list[tuple[str, Reference]] = []
        self.listed_in: dict[str, str] = {}
        """Tasks that the map lists although they belong to a loop or a fork in it."""
        self.entered: set[str] = set()
        """The loops and forks that hold a task on which one outside them depends."""
        self._nodes: Block = {}
        self._routes: dict[str, list[Route]] = {}

    def inner(self, site: Site, sources: dict[str, Source], branch: str | None = None) -> Block:
        """Compile a loop's body or, if it has a name, a branch."""
        if self._depth >= MAX_BLOCK_DEPTH:
            site.error("", f"Loops and branches may nest at most {MAX_BLOCK_DEPTH} deep.")
            self._unit.problems.raise_errors()
        builder = BlockBuilder(self._unit, self, site.task_id)
        block = builder.build(sources)
        if branch is not None:
            for task_id, routes in builder._routes.items():
                longer = [((site.task_id, branch), *route) for route in routes]
                self._routes.setdefault(task_id, []).extend(longer)
        return block

    def build(self, sources: dict[str, Source]) -> Block:
        problems = self._unit.problems
        errors_before = len(problems.errors)
        self.sources = sources
        self.listed_in = find_listed(sources, problems)
        own = dict.fromkeys(sorted(sources.keys() - self.listed_in.keys()))
        self._unit.task_count += len(own)
        if self._unit.task_count > MAX_TASKS:
            problems.error("tasks", f"A definition may have at most {MAX_TASKS:,} tasks.")
            problems.raise_errors()
        for task_id in own:
            self._add(task_id)
        self._routes |= {task_id: [()] for task_id in own}
        self._resolve_needs(own)
        self._resolve_watched()
        hooks = self._resolve_hooks(own)
        if len(problems.errors) > errors_before:
            return self._nodes
        return graph.plan(self._nodes, hooks, problems)

    def check_target(self, site: Site, part: str, task_id: str) -> None:
        if task_id == site.task_id:
            site.error(part, "A task cannot choose itself. To repeat tasks, use a while loop.")
        elif task_id not in self.sources or task_id in self.listed_in:
            hint = did_you_mean(task_id, self.sources.keys() - {task_id})
            site.error(part, f"No task beside this one is named '{task_id}'.{hint}")

    def _add(self, task_id: str) -> None:
        source = self.sources[task_id]
        site = Site(self._unit, source.field, task_id, self)
        with site.checking(""):
            check_name("A task's id", task_id)
        spec = read_operator(source.data, source.field, self._unit.problems)
        if spec is None:
            return
        if spec.task_id not in (None, task_id):
            site.error("task_id", f"It must equal the task's key, '{task_id}'.")
        if spec.is_internal_loop_task and not self._outer:
            site.error("is_internal_loop_task", "No loop has this task in its loop_body.")
        self.needed += [
            (task_id, Reference(need, f"{source.field}.dependencies")) for need in spec.dependencies
        ]
        self._nodes[task_id] = compile_node(spec, site)

    def _resolve_needs(self, own: dict[str, None]) -> None:
        needs: dict[str, dict[str, None]] = {task_id: {} for task_id in own}
        for task_id, reference in self.needed:
            need = self.listed_in.get(reference.task_id, reference.task_id)
            if need == task_id and (reference.levels_up or need != reference.task_id):
                continue  # for a loop's first task, the edge to the loop means "a pass begins"
            if need in own:
                needs[task_id][need] = None
                self.entered.update({need} - {reference.task_id})
            elif self._outer:
                self._outer.needed.append(self._outward(reference))
            else:
                self._not_found(reference)
        for node in self._nodes.values():
            node.needs = list(needs[node.id])

    def _resolve_watched(self) -> None:
        for task_id, reference in self.watched:
            if reference.task_id in self._routes:
                reference.routes = self._routes[reference.task_id]
                self._unit.read.setdefault(reference.task_id, reference.field)
                if not reference.levels_up and task_id in self._nodes:
                    self._nodes[task_id].watches += [
                        route[0][0] if route else reference.task_id for route in reference.routes
                    ]
            elif self._outer:
                self._outer.watched.append(self._outward(reference))
            elif reference.required:
                self._not_found(reference)

    def _resolve_hooks(self, own: dict[str, None]) -> dict[str, list[str]]:
        hooks: dict[str, list[str]] = {}
        for task_id, reference in self.hooks:
            if reference.task_id == task_id:
                self._unit.problems.error(reference.field, "A task cannot be its own hook.")
            elif reference.task_id in own:
                hooks.setdefault(reference.task_id, []).append(task_id)
                if reference.on_failure and reference.task_id in self._nodes:
                    self._nodes[reference.task_id].mends = True
            elif self._outer:
                self._outer.hooks.append(self._outward(reference))
            else:
                self._not_found(reference)
        return hooks

    def _outward(self, reference: Reference) -> tuple[str, Reference]:
        reference.levels_up += 1
        return self._holder, reference

    def _not_found(self, reference: Reference) -> None:
        name, known = reference.task_id, self._unit.task_ids
        if name in known:
            message = f"The task '{name}' lies in a loop or a branch that is out of reach here."
        else:
            message = f"No task is named '{name}'.{did_you_mean(name, known)}"
        self._unit.problems.error(reference.field, message)
