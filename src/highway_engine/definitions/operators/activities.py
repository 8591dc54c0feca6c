"""`activity`: a fork with one branch, which holds the call."""

from highway_engine.core.values import JsonObject
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.policies import Policies
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.interpret.scheduler import TaskFailed
from highway_engine.definitions.interpret.state import ForkState, FrameState, Outcome
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action, Node, Reference
from highway_engine.definitions.operators.forks import frame_at


class Activity(Action):
    has_result = False
    is_activity = True

    def __init__(self, call: Node) -> None:
        self.branches = {call.id: {call.id: call}}

    async def run(self, task: Task) -> JsonObject:
        task.frame.fork(task.node, ForkState({task.id: FrameState()}), task.scope)
        return {"completion_event": f"activity_{task.id}_completed"}


def in_background(call: Node, site: Site) -> Node:
    """The node that queues a call. All policies but the preconditions stay with the call."""
    site.unit.activities.add(call.id)
    queue = Policies(preconditions=call.policies.preconditions)
    call.policies.preconditions = []
    call.policies.hook_levels = 1

    def warn_if_unawaited() -> None:
        if call.id not in site.unit.read and call.result_key not in site.unit.read:
            site.warn(
                "",
                "An activity only queues its call, so the next task starts at once. To wait, add "
                f"a wait_for_event on 'activity_{call.id}_completed'.",
            )

    site.unit.last_checks.append(warn_if_unawaited)
    return Node(
        call.id,
        call.field,
        Activity(call),
        queue,
        call.result_key,
        call.rule,
        call.reads,
        forgives=call.forgives,
    )


async def completion(task: Task, reference: Reference) -> JsonObject:
    """What the event `activity_<id>_completed` carries. A failed call fails whoever waits."""
    frame = await frame_at(task, reference, (*reference.routes[0], (reference.task_id,) * 2))
    ending = frame if isinstance(frame, Outcome) else await frame.ending()
    if ending.error:
        raise TaskFailed(ending.error)
    if ending.status != "completed":
        raise TaskError(f"The activity '{reference.task_id}' was {ending.status}.")
    return {"status": "completed", "result": ending.result}
