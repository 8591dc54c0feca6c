"""Finds the tasks of a map that are only copies of those in one of its loops or forks.

Highway's builder writes a loop's body into the loop and again beside it. Its older versions did
the same with branches.
"""

from collections.abc import Iterator

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.compile.context import Problems, TaskSource
from highway_engine.definitions.limits import MAX_BLOCK_DEPTH

_PLACEMENT = ("dependencies", "is_internal_parallel_task", "is_internal_loop_task")


def find_copies(sources: dict[str, TaskSource], problems: Problems) -> dict[str, str]:
    """Each copy, with the outermost loop or fork that contains the original."""
    parents: dict[str, list[str]] = {}
    identical: set[str] = set()
    for parent, source in sources.items():
        for task_id, is_same in _copies_from(source.data, sources):
            if task_id != parent:
                parents.setdefault(task_id, []).append(parent)
                identical.update([task_id] if is_same else [])
    copies = {}
    for task_id, candidates in sorted(parents.items()):
        field = sources[task_id].field
        copies[task_id] = min(candidates, key=lambda parent: (parent in parents, parent))
        if copies[task_id] in parents:
            problems.error(field, "This task lies inside a task that lies inside it.")
        elif task_id not in identical:
            problems.warn(field, f"This differs from its copy in '{copies[task_id]}', which runs.")
    return copies


def _copies_from(parent: JsonObject, sources: dict[str, TaskSource]) -> Iterator[tuple[str, bool]]:
    """The parent's tasks that `sources` has a copy of, and whether that copy is identical."""
    for task_id, inner in _in_body(parent, MAX_BLOCK_DEPTH):
        if task_id in sources:
            is_same = _same(sources[task_id].data, inner)
            if is_same or sources[task_id].data.get("is_internal_loop_task"):
                yield task_id, is_same
    # Ids are local to a branch, so an equal task outside it is a copy only if all of them are.
    in_branches = list(_in_branches(parent))
    is_listed_whole = all(task_id in sources for task_id, _ in in_branches)
    for task_id, inner in in_branches:
        if task_id in sources:
            is_same = not inner or _same(sources[task_id].data, inner)
            is_marked = sources[task_id].data.get("is_internal_parallel_task")
            if not inner or is_marked or (is_same and is_listed_whole):
                yield task_id, is_same


def _in_body(loop: JsonObject, depth: int) -> Iterator[tuple[str, JsonObject]]:
    for inner in _part(loop, "loop_body", list) if depth else ():
        if isinstance(inner, dict) and isinstance(inner.get("task_id"), str):
            yield inner["task_id"], inner
            yield from _in_body(inner, depth - 1)


def _in_branches(fork: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    """A task is an empty object if the fork gives only its id."""
    branches, workflows = _part(fork, "branches", dict), _part(fork, "branch_workflows", dict)
    for name in branches:
        written = _part(_part(workflows, name, dict), "tasks", dict)
        for task_id in _part(branches, name, list):
            if isinstance(task_id, str):
                yield task_id, _part(written, task_id, dict)


def _part(parent: JsonObject, key: str, kind: type) -> Json:
    """Nothing has been checked yet, so a part of the wrong kind counts as empty here."""
    value = parent.get(key)
    return value if isinstance(value, kind) else kind()


def _same(one: JsonObject, other: JsonObject) -> bool:
    def content(task: JsonObject) -> JsonObject:
        return {key: v for key, v in task.items() if key not in _PLACEMENT and v is not None}

    return content(one) == content(other)
