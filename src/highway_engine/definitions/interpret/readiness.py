"""Whether a task runs, given how the tasks before it ended."""

from functools import reduce
from operator import or_

from highway_engine.definitions.interpret.state import Outcome
from highway_engine.definitions.interpret.tree import Block, Node


def starts_early(node: Node, need: Outcome) -> bool:
    """True if this one dependency is enough for the node's trigger rule."""
    if node.rule == "one_done":
        return need.status != "skipped"
    return node.rule == "one_success" and need.status == "completed"


def hindrance(node: Node, block: Block, outcomes: dict[str, Outcome]) -> Outcome | None:
    """The outcome that a task gets in place of running, or None if it runs."""
    refusals = [_refusal(decision, node.id, outcomes) for decision in node.chosen_by]
    if refusals and all(refusals):
        return refusals[0]
    for decision, target in node.arms:
        if refusal := _refusal(decision, target, outcomes):
            return refusal
    needs = {need: outcomes[need] for need in node.needs if need in outcomes}
    if node.rule == "all_done":
        return None
    before = [outcomes[task_id] for task_id in node.after]
    if any(starts_early(node, outcome) for outcome in needs.values()):
        return None if node.rule == "one_done" else _first_failure(before)
    if failure := _first_failure([*needs.values(), *before]):
        return failure
    return None if node.rule == "none_failed" else _binding_skip(needs, block)


def _refusal(decision: str, target: str, outcomes: dict[str, Outcome]) -> Outcome | None:
    outcome = outcomes[decision]
    if outcome.status != "completed":
        return outcome
    return (
        None if outcome.result["next_task"] == target else Outcome("skipped", skipped_by=decision)
    )


def _first_failure(outcomes: list[Outcome]) -> Outcome | None:
    return next((outcome for outcome in outcomes if outcome.status == "failed"), None)


def _binding_skip(needs: dict[str, Outcome], block: Block) -> Outcome | None:
    """A skip spreads, except where arms meet: there the arm that ran stands in for the others."""
    ran = {
        block[i].upstream_targets for i, outcome in needs.items() if outcome.status == "completed"
    }
    anywhere = reduce(or_, ran, 0)
    for task_id, outcome in needs.items():
        if outcome.status == "skipped":
            targets = block[outcome.skipped_by].own_targets if outcome.skipped_by else 0
            own_arm = block[task_id].upstream_targets & targets
            if not (anywhere & targets and any(r & targets and not r & own_arm for r in ran)):
                return outcome
    return None
