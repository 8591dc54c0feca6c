"""When a task is ready, and whether it then runs, given how the tasks before it ended."""

from functools import reduce
from operator import or_

from highway_engine.definitions.document import Rule
from highway_engine.definitions.interpret.state import TaskOutcome
from highway_engine.definitions.interpret.tree import Block, Node


class Prerequisites:
    """The tasks that one task is still waiting for."""

    def __init__(self, node: Node) -> None:
        self._rule = node.rule
        self._needs = set(node.needs)
        self._gates = set(node.gates)

    @property
    def are_met(self) -> bool:
        return not (self._needs or self._gates)

    def meet(self, task_id: str, outcome: TaskOutcome) -> bool:
        """Note that a task has ended. True if no other is left to wait for."""
        if task_id in self._needs and _is_enough(self._rule, outcome):
            self._needs.clear()
        self._needs.discard(task_id)
        self._gates.discard(task_id)
        return self.are_met


def skip_reason(node: Node, block: Block, outcomes: dict[str, TaskOutcome]) -> TaskOutcome | None:
    """The skip or the failure that a ready task inherits instead of running. None if it runs."""
    unchosen = [_not_chosen(decision, node.id, outcomes) for decision in node.chosen_by]
    if unchosen and all(unchosen):
        return unchosen[0]
    for decision, target in node.arms:
        if outcome := _not_chosen(decision, target, outcomes):
            return outcome
    if node.rule == "all_done":
        return None
    needs = {need: outcomes[need] for need in node.needs if need in outcomes}
    before = [outcomes[task_id] for task_id in node.after]
    if any(_is_enough(node.rule, outcome) for outcome in needs.values()):
        return None if node.rule == "one_done" else _first_failure(before)
    if failure := _first_failure([*needs.values(), *before]):
        return failure
    return None if node.rule == "none_failed" else _inherited_skip(needs, block)


def _is_enough(rule: Rule, need: TaskOutcome) -> bool:
    """True if this one dependency satisfies the trigger rule."""
    if rule == "one_done":
        return need.status != "skipped"
    return rule == "one_success" and need.status == "completed"


def _not_chosen(decision: str, target: str, outcomes: dict[str, TaskOutcome]) -> TaskOutcome | None:
    outcome = outcomes[decision]
    if outcome.status != "completed":
        return outcome
    is_chosen = outcome.result["next_task"] == target
    return None if is_chosen else TaskOutcome("skipped", skipped_by=decision)


def _first_failure(outcomes: list[TaskOutcome]) -> TaskOutcome | None:
    return next((outcome for outcome in outcomes if outcome.status == "failed"), None)


def _inherited_skip(needs: dict[str, TaskOutcome], block: Block) -> TaskOutcome | None:
    """A skipped dependency skips the task too, unless another arm of the same decision ran."""
    ran = {block[i].arm_mask for i, outcome in needs.items() if outcome.status == "completed"}
    any_ran = reduce(or_, ran, 0)
    for task_id, outcome in needs.items():
        if outcome.status == "skipped":
            targets = block[outcome.skipped_by].target_mask if outcome.skipped_by else 0
            own_arm = block[task_id].arm_mask & targets
            if not (any_ran & targets and any(r & targets and not r & own_arm for r in ran)):
                return outcome
    return None
