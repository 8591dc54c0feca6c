"""A rejected approval fails its task, unless something in the definition can read the decision."""

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Node, ReadBy, Rejections
from highway_engine.language.errors import TaskError
from highway_engine.language.expressions import Keys

_UNHANDLED = "unhandled"
"""The key that marks a rejection which a child workflow leaves to its parent."""


def check_rejections(node: Node, task: TaskContext, result: Json) -> None:
    if not node.action.find_rejections:
        return
    for keys, rejection in node.action.find_rejections(result):
        reader = node.read_by(keys)
        rejection.pop(_UNHANDLED, None)
        if reader is ReadBy.CALLER and task.ctx.run.parent_id:
            rejection[_UNHANDLED] = True
        elif reader is ReadBy.NOBODY and task.run.applies("unread-rejection-fails"):
            comment = f" Their comment: {rejection['comment']}" if rejection.get("comment") else ""
            raise TaskError(
                f"{rejection.get('approver') or 'A person'} rejected the request, and no task "
                f"reads the decision.{comment}",
                "approval_rejected",
            )


def rejections_in_decision(decision: JsonObject) -> Rejections:
    return [] if decision["approved"] else [((), decision)]


def rejections_from_children(value: Json, keys: Keys = ()) -> Rejections:
    """The rejections that child workflows have left unhandled in their results."""
    if isinstance(value, dict) and value.get(_UNHANDLED) and "approval_key" in value:
        yield keys, value
    elif isinstance(value, dict | list):
        named = value.items() if isinstance(value, dict) else ((None, item) for item in value)
        for key, item in named:
            if isinstance(item, dict | list):
                yield from rejections_from_children(item, (*keys, key))
