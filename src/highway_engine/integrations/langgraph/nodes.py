"""Records what each finished node wrote, so that a turn which is run again does not repeat it.

This wraps the one function that runs every task of every graph, and so reaches sub-graphs too.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import greenback
from langgraph._internal._constants import RETURN
from langgraph._internal._runnable import RunnableCallable
from langgraph.constants import START
from langgraph.pregel import _runner
from langgraph.pregel._retry import arun_with_retry, run_with_retry
from langgraph.pregel._write import ChannelWrite
from langgraph.types import PregelExecutableTask

from highway_engine.integrations.bridge.turn import current_scope
from highway_engine.integrations.langgraph.scope import GraphTurn, current_graph, graph_task

_ainvoke = RunnableCallable.ainvoke


async def _run_async(task: PregelExecutableTask, *args: Any, **options: Any) -> Any:
    if (graph := current_graph()) is None or _only_passes_input(task):
        return await arun_with_retry(task, *args, **options)
    with _recording(graph, task) as is_recalled:
        if not is_recalled:
            await graph.turn.on_worker(graph.turn.commit_records())
            await arun_with_retry(task, *args, **options)
    return _returned_by(task)


def _run(task: PregelExecutableTask, *args: Any, **options: Any) -> Any:
    if (graph := current_graph()) is None or _only_passes_input(task):
        return run_with_retry(task, *args, **options)
    with _recording(graph, task) as is_recalled:
        if not is_recalled:
            if graph.can_block():
                graph.block_on(graph.turn.commit_records())
            run_with_retry(task, *args, **options)
    return _returned_by(task)


@contextmanager
def _recording(graph: GraphTurn, task: PregelExecutableTask) -> Iterator[bool]:
    """Yields whether the task had finished before a crash, and has its writes again."""
    outer = current_scope.get()
    assert outer
    place = f"{task.config['metadata'].get('langgraph_step')}:{task.name}{_position(task.path)}"
    earlier = graph.task_ids.setdefault(outer.key + place, [])
    if task.id not in earlier:
        earlier.append(task.id)
    scope = outer.inner(place + "'" * earlier.index(task.id))
    if recorded := graph.turn.recall(scope.key):
        task.writes.clear()
        task.writes.extend(map(tuple, graph.history.load(recorded)))
        yield True
        return
    tokens = current_scope.set(scope), graph_task.set(task)
    try:
        yield False
    finally:
        current_scope.reset(tokens[0])
        graph_task.reset(tokens[1])
    with suppress(TypeError):  # what cannot be stored is made again after a crash
        graph.turn.record(scope.key, graph.history.dump(list(task.writes)))


def _position(path: tuple[Any, ...]) -> str:
    """The numbers that tell the tasks of one `Send` or `@task` apart."""
    return "".join(
        _position(part) if isinstance(part, tuple) else f".{part}" * (type(part) is int)
        for part in path
    )


def _only_passes_input(task: PregelExecutableTask) -> bool:
    return task.name == START and all(isinstance(each, ChannelWrite) for each in task.writers)


def _returned_by(task: PregelExecutableTask) -> Any:
    return next((value for channel, value in task.writes if channel == RETURN), None)


async def _ainvoke_with_portal(runnable: RunnableCallable, *args: Any, **options: Any) -> Any:
    """So that an async node can call `invoke`, which must wait for a step."""
    if current_graph() is None or isinstance(runnable, ChannelWrite):
        return await _ainvoke(runnable, *args, **options)
    return await greenback.with_portal_run(_ainvoke, runnable, *args, **options)


_runner.arun_with_retry = _run_async  # type: ignore[attr-defined]
_runner.run_with_retry = _run  # type: ignore[attr-defined]
RunnableCallable.ainvoke = _ainvoke_with_portal  # type: ignore[method-assign,assignment]
