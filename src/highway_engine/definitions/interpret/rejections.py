"""A rejection is a result where something can read it. Anywhere else it fails its task."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.compile.decision_readers import Reach
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.interpret.tree import Keys

if TYPE_CHECKING:
    from highway_engine.definitions.interpret.task import Task

_UNHANDLED = "unhandled"
"""Marks a rejection that a child leaves to its parent."""


def check(task: Task, result: Json) -> None:
    for keys, rejection in task.node.action.rejections(result):
        reach = task.run.definition.readers.reach(task.node, keys)
        rejection.pop(_UNHANDLED, None)
        if reach is Reach.CALLER and task.ctx.run.parent_id:
            rejection[_UNHANDLED] = True
        elif reach is Reach.NOBODY and task.run.applies("unread-rejection-fails"):
            comment = f" Their comment: {rejection['comment']}" if rejection.get("comment") else ""
            raise TaskError(
                f"{rejection.get('approver') or 'A person'} rejected the request, and no task "
                f"reads the decision.{comment}",
                "approval_rejected",
            )


def own(decision: JsonObject) -> Iterator[tuple[Keys, JsonObject]]:
    """The rejection that an approval's result is, if it is one."""
    if not decision["approved"]:
        yield (), decision


def from_children(value: Json, keys: Keys = ()) -> Iterator[tuple[Keys, JsonObject]]:
    """The rejections that children have left unhandled in their results."""
    if isinstance(value, dict) and value.get(_UNHANDLED) and "approval_key" in value:
        yield keys, value
    elif isinstance(value, dict | list):
        named = value.items() if isinstance(value, dict) else ((None, item) for item in value)
        for key, item in named:
            if isinstance(item, dict | list):
                yield from from_children(item, (*keys, key))
