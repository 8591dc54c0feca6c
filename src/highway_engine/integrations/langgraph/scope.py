"""Where in a graph a call is made, and how it gets from there to the worker's event loop."""

import asyncio
from collections.abc import Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import greenback
from langgraph.types import PregelExecutableTask

from highway_engine.integrations.bridge.turn import FrameworkTurn, current_turn
from highway_engine.integrations.langgraph.messages import History

T = TypeVar("T")


@dataclass
class GraphTurn:
    turn: FrameworkTurn
    history: History
    last_nodes: set[str]
    """The nodes that lead only to the graph's end."""
    task_ids: dict[str, list[str]] = field(default_factory=dict)
    """The tasks that have run at each place. A node may run a sub-graph more than once."""

    def can_block(self) -> bool:
        """Whether code that is not async can wait here for a step."""
        return asyncio._get_running_loop() is not self.turn.loop or greenback.has_portal()

    def block_on(self, call: Coroutine[Any, Any, T]) -> T:
        """In a thread, or in an async node that calls `invoke` where it should await `ainvoke`."""
        if asyncio._get_running_loop() is self.turn.loop:
            return greenback.await_(call)
        return asyncio.run_coroutine_threadsafe(call, self.turn.loop).result()


graph_turn: ContextVar[GraphTurn | None] = ContextVar("graph_turn", default=None)
graph_task: ContextVar[PregelExecutableTask | None] = ContextVar("graph_task", default=None)


def current_graph() -> GraphTurn | None:
    return graph_turn.get() if current_turn() else None
