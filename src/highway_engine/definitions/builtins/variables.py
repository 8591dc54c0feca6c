"""Variables and the counter."""

from typing import Any

from highway_engine.core.limits import check_name
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.builtins.function_tool import function_tool
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.document import Count, Name
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.language.errors import TaskError


def _declare_variable(arguments: JsonObject, context: CompileContext) -> None:
    if "name" in arguments:
        context.symbols.written.add(check_name("A variable's name", arguments["name"]))


@function_tool(check=_declare_variable)
async def set_variable(task: TaskContext, name: Name, value: Any) -> Json:
    task.scope.set(name, value)
    return value


@function_tool(check=_declare_variable)
async def append_variable(
    task: TaskContext, name: Name, value: Any, keep_last: Count | None = None
) -> JsonObject:
    length = task.scope.append(name, value)
    if keep_last and length > keep_last:
        task.scope.set(name, task.scope.get(name)[-keep_last:])
    return {"length": min(length, keep_last or length)}


@function_tool(writes=("counter",))
async def init_counter(
    task: TaskContext, start: int = 0, max_value: int | None = None
) -> JsonObject:
    task.scope.set_result("$counter_max", max_value)
    return _set_counter(task, start)


@function_tool(writes=("counter",))
async def increment_counter(task: TaskContext) -> JsonObject:
    count = task.scope.get("counter", 0)
    if isinstance(count, dict):  # `counter` is a result key too
        count = count.get("counter")
    if type(count) is not int:
        raise TaskError("The variable 'counter' does not hold a whole number.")
    return _set_counter(task, count + 1)


def _set_counter(task: TaskContext, count: int) -> JsonObject:
    task.scope.set("counter", count)
    limit = task.scope.get("$counter_max", None)
    if limit is None:
        return {"counter": count}
    return {"counter": count, "max_value": limit, "reached_max": count >= limit}
