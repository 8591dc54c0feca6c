"""LangGraph, as a library call with `durability="sync"`. Arguments: the database and model URLs.

With a third argument, `agent`, it measures only the agent.

The state of a turn is one value, not a growing transcript, which is its best case. Eight savers
with a connection each are quicker than one on a pool.
"""

import itertools
import statistics
import sys
from typing import Any, TypedDict
from uuid import uuid4

import uvloop
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from psycopg import AsyncConnection
from psycopg.rows import dict_row

from benchmarks import framework_agents
from benchmarks.workloads import TEXT, measure, measure_agent, milliseconds, report_and_exit


class State(TypedDict):
    text: str


async def echo(state: State) -> State:
    return state


def chain(length: int, saver: AsyncPostgresSaver) -> Any:
    graph = StateGraph(State).add_sequence([(f"step{n}", echo) for n in range(length)])
    return graph.add_edge(START, "step0").compile(checkpointer=saver)


async def invoke(graph: Any, thread: str, state: dict[str, Any]) -> dict[str, Any]:
    return await graph.ainvoke(state, {"configurable": {"thread_id": thread}}, durability="sync")


async def new_saver() -> AsyncPostgresSaver:
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    return AsyncPostgresSaver(await AsyncConnection.connect(sys.argv[1], **options))


class LangGraph:
    def __init__(self, savers: list[AsyncPostgresSaver]) -> None:
        self._chats = itertools.cycle([chain(3, saver) for saver in savers])
        self._jobs = itertools.cycle([chain(10, saver) for saver in savers])
        self._agents = itertools.cycle(
            [framework_agents.graph(sys.argv[2], saver) for saver in savers]
        )

    async def open(self) -> tuple[Any, str]:
        return next(self._chats), str(uuid4())

    async def turn(self, conversation: tuple[Any, str], n: int) -> str:
        return (await invoke(*conversation, {"text": TEXT}))["text"]

    async def job(self) -> str:
        return (await invoke(next(self._jobs), str(uuid4()), {"text": TEXT}))["text"]

    async def open_agent(self) -> tuple[Any, str]:
        return next(self._agents), str(uuid4())

    async def agent_turn(self, conversation: tuple[Any, str]) -> str:
        state = await invoke(*conversation, {"messages": [("user", "Weather in Oslo?")]})
        return state["messages"][-1].content


async def cold_agent_turn(engine: LangGraph) -> float:
    """Earlier turns are put into its state at once. It has no window, so the model gets all."""
    agent, thread = old = await engine.open_agent()
    await engine.agent_turn(old)
    config = {"configurable": {"thread_id": thread}}
    turn = (await agent.aget_state(config)).values["messages"]
    earlier = [message.model_copy(update={"id": None}) for _ in range(494) for message in turn]
    await agent.aupdate_state(config, {"messages": earlier})
    return statistics.median([await milliseconds(engine.agent_turn(old)) for _ in range(9)])


async def main() -> None:
    savers = [await new_saver() for _ in range(8)]
    await savers[0].setup()
    engine = LangGraph(savers)
    if "agent" in sys.argv[3:]:
        report_and_exit(await measure_agent(engine))
    figures = await measure(engine) | await measure_agent(engine)

    # It keeps nothing in memory, so a cold turn is a turn with a new graph and connection.
    _, thread = old = await engine.open()
    for n in range(500):
        await engine.turn(old, n)
    graphs = [chain(3, await new_saver()) for _ in range(9)]
    times = [await milliseconds(engine.turn((graph, thread), 500)) for graph in graphs]
    figures["cold_turn_500_ms"] = statistics.median(times)
    report_and_exit(figures | {"cold_agent_turn_500_ms": await cold_agent_turn(engine)})


uvloop.run(main())
