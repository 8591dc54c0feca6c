"""Variables and the counter."""

from typing import Any

from highway_engine.core.limits import check_name
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.builtins.function_tool import interpreted
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.document import Count, Name
from highway_engine.definitions.interpret.task import Task


def _note_name(arguments: JsonObject, site: Site) -> None:
    if "name" in arguments:
        site.unit.written.add(check_name("A variable's name", arguments["name"]))


@interpreted("tools.variables.set", check=_note_name)
async def set_variable(task: Task, name: Name, value: Any) -> Json:
    task.scope.set(name, value)
    return value


@interpreted("tools.variables.append", check=_note_name)
async def append_variable(
    task: Task, name: Name, value: Any, keep_last: Count | None = None
) -> JsonObject:
    length = task.scope.append(name, value)
    if keep_last and length > keep_last:
        task.scope.set(name, task.scope.get(name)[-keep_last:])
    return {"length": min(length, keep_last or length)}


@interpreted("tools.simple_counter.init_counter", writes=("counter",))
async def init_counter(task: Task, start: int = 0, max_value: int | None = None) -> JsonObject:
    task.scope.set_result("$counter_max", max_value)
    return _counted(task, start)


@interpreted("tools.simple_counter.increment_counter", writes=("counter",))
async def increment_counter(task: Task) -> JsonObject:
    count = task.scope.get("counter", 0)
    if isinstance(count, dict):  # `counter` is a result key too
        count = count.get("counter")
    if type(count) is not int:
        raise TaskError("The variable 'counter' does not hold a whole number.")
    return _counted(task, count + 1)


def _counted(task: Task, count: int) -> JsonObject:
    task.scope.set("counter", count)
    limit = task.scope.get("$counter_max", None)
    if limit is None:
        return {"counter": count}
    return {"counter": count, "max_value": limit, "reached_max": count >= limit}
