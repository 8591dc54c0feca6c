"""Works out what the edges of one block mean.

Highway's builder makes each task depend on the one declared before it, and lists arms, switch
targets and hooks among the ordinary tasks. Run as a plain graph, every arm and hook would run.
A decision is a condition or a switch; an arm is one of its targets with all that depends on that.
Sets of tasks are bit masks here, which keeps large blocks quick.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_

from highway_engine.definitions.compile.context import Problems
from highway_engine.definitions.interpret.tree import Block, Node

MAX_EFFORT = 500_000


def plan_edges(nodes: Block, hooks: dict[str, list[str]], problems: Problems) -> Block:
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
        self._ancestors: dict[str, int] = {}
        self._descendants: dict[str, int] = {}
        """These two are masks by task id, and each includes the task itself."""
        self._effort = 0

    def plan(self, hooks: dict[str, list[str]]) -> Block:
        for decision in self._decisions:
            decision.target_mask = self._mask(decision.action.targets)
        self._compute_closures()
        self._detach_hooks(hooks)
        self._attach_targets()
        self._compute_closures()
        for decision in self._decisions:
            self._find_arms(decision)
        targets = _union(decision.target_mask for decision in self._decisions)
        for node in self._nodes.values():
            node.arm_mask = self._ancestors[node.id] & targets
            watched = set(node.watches if node.tolerates_failure else ())
            node.needs = [need for need in node.needs if need not in watched]
        order = self._sort()
        if hooks:  # a hook comes after what fires it, so that can close a cycle too
            self._sorter({n.id: [*n.predecessors, *(s.id for s in n.fired_by)] for n in order})
        for rank, node in enumerate(order):
            node.rank = rank
            follows_handler = any(self._nodes[i].handles_failure for i in node.predecessors)
            node.handles_failure = follows_handler or (node.handles_failure and node.is_hook)
        for node in reversed(order):
            node.fired_by.sort(key=lambda source: -source.rank)
            is_tolerated = any(d.tolerates_failure or d.may_fail for d in node.dependents)
            node.may_fail = is_tolerated or node.is_hook
        return {node.id: node for node in order}

    def _detach_hooks(self, hooks: dict[str, list[str]]) -> None:
        """A hook runs when it is fired, so its declared dependencies are dropped."""
        for hook_id, sources in hooks.items():
            hook = self._nodes[hook_id]
            if hook.watches:
                self._abort(hook, "A hook cannot wait for other tasks. Let a later task do that.")
            if self._descendants[hook_id] & self._mask(sources):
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
            chosen_later[node.id] = node.target_mask | _union(later)
        for decision in self._decisions:
            if early := chosen_later[decision.id] & self._ancestors[decision.id]:
                decision.needs = self._outer_needs(decision, early, declared)
            for target in decision.action.targets:
                self._nodes[target].chosen_by.append(decision.id)
        for node in self._nodes.values():
            if node.chosen_by:
                siblings = _union(self._nodes[decision].target_mask for decision in node.chosen_by)
                node.after = [need for need in node.needs if not self._ancestors[need] & siblings]
                node.needs, node.fired_by = [], []

    def _outer_needs(self, decision: Node, early: int, declared: dict[str, list[str]]) -> list[str]:
        """What a decision depends on without the `early` targets, declared before it."""
        seen, needs = dict.fromkeys(decision.needs), []
        queue = list(seen)
        for task_id in queue:
            if not self._ancestors[task_id] & early:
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
        """Sort a decision's dependents: those in one arm, and those that follow all its arms."""
        followers = []
        for node in decision.dependents:
            if decision.id in node.needs:
                heads = _union(self._ancestors[need] for need in node.needs) & decision.target_mask
                if not heads:
                    followers.append(node)
                elif heads.bit_count() == 1:
                    node.needs.remove(decision.id)
                    node.arms.append((decision.id, next(self._members(heads)).id))
        if followers:
            arms = _union(self._descendants[target] for target in decision.action.targets)
            arms &= ~_union(self._descendants[follower.id] for follower in followers)
            members = (node.id for node in self._members(arms))
            ends = [i for i in members if self._descendants[i] & arms == self._bit[i]]
            self._spend(decision, arms.bit_count() + len(ends) * len(followers))
            for follower in followers:
                follower.after += ends

    def _compute_closures(self) -> None:
        order = self._sort()
        for node in order:
            above = (self._ancestors[task_id] for task_id in node.predecessors)
            self._ancestors[node.id] = self._bit[node.id] | _union(above)
        for node in reversed(order):
            below = (self._descendants[dependent.id] for dependent in node.dependents)
            self._descendants[node.id] = self._bit[node.id] | _union(below)

    def _sort(self) -> list[Node]:
        """By depth and then by id, since the order of keys in a document means nothing."""
        edges = {node.id: node.predecessors for node in self._nodes.values()}
        sorter, order = self._sorter(edges), []
        while ready := sorted(sorter.get_ready()):
            order += [self._nodes[task_id] for task_id in ready]
            sorter.done(*ready)
        for node in order:
            node.dependents = []
            for task_id in edges[node.id]:
                self._nodes[task_id].dependents.append(node)
        return order

    def _sorter(self, edges: dict[str, list[str]]) -> "TopologicalSorter[str]":
        sorter = TopologicalSorter(edges)
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1]
            shown = " -> ".join(cycle if len(cycle) < 12 else [*cycle[:10], "...", cycle[-1]])
            self._abort(self._nodes[cycle[0]], f"These tasks wait for each other: {shown}.")
        return sorter

    def _spend(self, decision: Node, effort: int) -> None:
        self._effort += effort
        if self._effort > MAX_EFFORT:
            self._abort(decision, "Too many arms overlap. Move some into child workflows.")

    def _abort(self, node: Node, message: str) -> None:
        self._problems.abort(f"{node.field}.dependencies", message)

    def _mask(self, task_ids: Iterable[str]) -> int:
        return _union(self._bit[task_id] for task_id in task_ids)

    def _members(self, mask: int) -> Iterator[Node]:
        while mask:
            index = mask.bit_length() - 1
            yield self._by_bit[index]
            mask ^= 1 << index


def _union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
