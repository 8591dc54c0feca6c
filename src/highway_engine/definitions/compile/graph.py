"""Works out what the edges of one block mean.

Highway's builder makes each task depend on the one declared before it, and lists arms, switch
targets and hooks among the ordinary tasks. Run as a plain graph, that is wrong in several ways.
Sets of tasks are bit masks here, which keeps large blocks quick.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_

from highway_engine.definitions.compile.problems import Problems
from highway_engine.definitions.interpret.tree import Block, Node

MAX_EFFORT = 500_000


def plan(nodes: Block, hooks: dict[str, list[str]], problems: Problems) -> Block:
    """Turn declared dependencies, in `needs`, into the edges that the interpreter follows.

    `hooks` maps each task that is named as a hook to the tasks that name it.
    """
    return _Planner(nodes, problems).plan(hooks)


class _Planner:
    def __init__(self, nodes: Block, problems: Problems) -> None:
        self._nodes = nodes
        self._problems = problems
        self._by_bit = list(nodes.values())
        self._bit = {task_id: 1 << index for index, task_id in enumerate(nodes)}
        self._decisions = [node for node in nodes.values() if node.action.targets]
        self._above: dict[str, int] = {}
        """Each task, with all that come before it."""
        self._below: dict[str, int] = {}
        self._effort = 0

    def plan(self, hooks: dict[str, list[str]]) -> Block:
        for decision in self._decisions:
            decision.own_targets = self._mask(decision.action.targets)
        self._measure()
        self._detach_hooks(hooks)
        self._attach_targets()
        self._measure()
        for decision in self._decisions:
            self._find_arms(decision)
        targets = _union(decision.own_targets for decision in self._decisions)
        for node in self._nodes.values():
            node.upstream_targets = self._above[node.id] & targets
            watched = set(node.watches if node.forgives else ())
            node.needs = [need for need in node.needs if need not in watched]
        order = self._sort()
        if hooks:  # a hook comes after what fires it, so that can close a cycle too
            self._sorter({n.id: [*n.inputs, *(s.id for s in n.fired_by)] for n in order})
        for rank, node in enumerate(order):
            node.rank = rank
            node.mends = (node.mends and node.is_hook) or any(
                self._nodes[i].mends for i in node.inputs
            )
        for node in reversed(order):
            node.fired_by.sort(key=lambda source: -source.rank)
            node.may_fail = node.is_hook or any(d.forgives or d.may_fail for d in node.dependents)
        return {node.id: node for node in order}

    def _detach_hooks(self, hooks: dict[str, list[str]]) -> None:
        for hook_id, sources in hooks.items():
            hook = self._nodes[hook_id]
            if hook.watches:
                self._refuse(hook, "A hook cannot wait for other tasks. Let a later task do that.")
            if self._below[hook_id] & self._mask(sources):
                self._problems.warn(
                    hook.field,
                    "This hook comes before a task that names it, so it also runs as an ordinary "
                    "task. Declare it after that task.",
                )
                continue
            hook.needs = []
            hook.fired_by = [self._nodes[source] for source in dict.fromkeys(sources)]
            if hook.dependents:
                self._problems.warn(
                    hook.dependents[0].field,
                    f"This task depends on the hook '{hook_id}', so it runs only if that fires.",
                )

    def _attach_targets(self) -> None:
        """A target depends on its decision, and not on the other targets or what follows them."""
        declared = {node.id: node.needs for node in self._nodes.values()}
        chosen_later: dict[str, int] = {}
        for node in reversed(self._sort()):
            later = (chosen_later[dependent.id] for dependent in node.dependents)
            chosen_later[node.id] = node.own_targets | _union(later)
        for decision in self._decisions:
            if early := chosen_later[decision.id] & self._above[decision.id]:
                decision.needs = self._needs_above(decision, early, declared)
            for target in decision.action.targets:
                self._nodes[target].chosen_by.append(decision.id)
        for node in self._nodes.values():
            if node.chosen_by:
                siblings = _union(self._nodes[decision].own_targets for decision in node.chosen_by)
                node.after = [need for need in node.needs if not self._above[need] & siblings]
                node.needs, node.fired_by = [], []

    def _needs_above(self, decision: Node, early: int, declared: dict[str, list[str]]) -> list[str]:
        """What a decision depends on once the targets declared before it are out of the way."""
        seen, needs = dict.fromkeys(decision.needs), []
        queue = list(seen)
        for task_id in queue:
            if not self._above[task_id] & early:
                needs.append(task_id)
                continue
            if not self._bit[task_id] & early:
                self._problems.warn(
                    self._nodes[task_id].field,
                    f"This task follows a target of '{decision.id}', so it runs after that "
                    "decision, and only if the target is chosen.",
                )
            self._spend(decision, len(declared[task_id]))
            queue += [need for need in declared[task_id] if need not in seen]
            seen.update(dict.fromkeys(declared[task_id]))
        return needs

    def _find_arms(self, decision: Node) -> None:
        """Tell the rest of each arm from the tasks that come after the whole decision."""
        followers = []
        for node in decision.dependents:
            if decision.id in node.needs:
                heads = _union(self._above[need] for need in node.needs) & decision.own_targets
                if not heads:
                    followers.append(node)
                elif heads.bit_count() == 1:
                    node.needs.remove(decision.id)
                    node.arms.append((decision.id, next(self._members(heads)).id))
        if followers:
            arms = _union(self._below[target] for target in decision.action.targets)
            arms &= ~_union(self._below[follower.id] for follower in followers)
            ends = [
                n.id for n in self._members(arms) if self._below[n.id] & arms == self._bit[n.id]
            ]
            self._spend(decision, arms.bit_count() + len(ends) * len(followers))
            for follower in followers:
                follower.after += ends

    def _measure(self) -> None:
        order = self._sort()
        for node in order:
            self._above[node.id] = self._bit[node.id] | _union(self._above[i] for i in node.inputs)
        for node in reversed(order):
            below = (self._below[dependent.id] for dependent in node.dependents)
            self._below[node.id] = self._bit[node.id] | _union(below)

    def _sort(self) -> list[Node]:
        """By depth and then by id, since the order of keys in a document means nothing."""
        inputs = {node.id: node.inputs for node in self._nodes.values()}
        sorter, order = self._sorter(inputs), []
        while ready := sorted(sorter.get_ready()):
            order += [self._nodes[task_id] for task_id in ready]
            sorter.done(*ready)
        for node in order:
            node.dependents = []
            for task_id in inputs[node.id]:
                self._nodes[task_id].dependents.append(node)
        return order

    def _sorter(self, inputs: dict[str, list[str]]) -> "TopologicalSorter[str]":
        sorter = TopologicalSorter(inputs)
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1]
            shown = " -> ".join(cycle if len(cycle) < 12 else [*cycle[:10], "...", cycle[-1]])
            self._refuse(self._nodes[cycle[0]], f"These tasks wait for each other: {shown}.")
        return sorter

    def _spend(self, decision: Node, effort: int) -> None:
        self._effort += effort
        if self._effort > MAX_EFFORT:
            self._refuse(decision, "Too many arms overlap. Move some into child workflows.")

    def _refuse(self, node: Node, message: str) -> None:
        self._problems.error(f"{node.field}.dependencies", message)
        self._problems.raise_errors()

    def _mask(self, task_ids: Iterable[str]) -> int:
        return _union(self._bit[task_id] for task_id in task_ids)

    def _members(self, mask: int) -> Iterator[Node]:
        while mask:
            index = mask.bit_length() - 1
            yield self._by_bit[index]
            mask ^= 1 << index


def _union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
