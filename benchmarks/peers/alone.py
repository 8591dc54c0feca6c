"""Each framework's agent with its history in memory and no engine. Argument: the model's URL."""

import sys
import time
from typing import Any

import uvloop
from agents import RunConfig, Runner

from benchmarks.framework_agents import QUESTION, graph, openai_agent, pydantic_agent
from benchmarks.workloads import measure_agent, report_and_exit

PYDANTIC, OPENAI, GRAPH = (make(sys.argv[1]) for make in (pydantic_agent, openai_agent, graph))
CONFIG = RunConfig()


async def drain(ctx: Any, events: Any) -> None:
    async for _ in events:
        pass


async def pydantic_ai(history: list[Any]) -> str:
    result = await PYDANTIC.run(QUESTION, message_history=history, event_stream_handler=drain)
    history += result.new_messages()
    return result.output


async def openai_agents(history: list[Any]) -> str:
    asked = [*history, {"role": "user", "content": QUESTION}]
    result = Runner.run_streamed(OPENAI, asked, run_config=CONFIG)
    await drain(None, result.stream_events())
    history[:] = result.to_input_list()
    return result.final_output


async def langgraph(history: list[Any]) -> str:
    asked = {"messages": [*history, ("user", QUESTION)]}
    async for mode, chunk in GRAPH.astream(asked, stream_mode=["messages", "values"]):
        if mode == "values":
            history[:] = chunk["messages"]
    return history[-1].content


class Alone:
    def __init__(self, take_turn: Any) -> None:
        self._take_turn = take_turn
        self.turns = 0

    async def open_agent(self) -> list[Any]:
        return []

    async def agent_turn(self, history: list[Any]) -> str:
        self.turns += 1
        return await self._take_turn(history)


async def main() -> None:
    figures = {}
    for take_turn in (pydantic_ai, openai_agents, langgraph):
        await take_turn([])
        before, engine = time.process_time(), Alone(take_turn)
        measured = await measure_agent(engine)
        measured["cpu_ms"] = (time.process_time() - before) * 1000 / engine.turns
        figures |= {f"{take_turn.__name__} {name}": value for name, value in measured.items()}
    report_and_exit(figures)


uvloop.run(main())
