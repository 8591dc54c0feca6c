"""Pydantic AI on DBOS, in one process and not streaming. Arguments: the database and model URLs."""

import itertools
import sys
from typing import Any

import uvloop
from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability

from benchmarks.framework_agents import QUESTION, pydantic_agent
from benchmarks.workloads import measure_agent, report_and_exit

config = {"system_database_url": sys.argv[1], "log_level": "ERROR", "sys_db_pool_size": 32}
DBOS(config={"name": "benchmark", **config})
AGENT = pydantic_agent(sys.argv[2], DBOSDurability())


@DBOS.workflow()
async def chat() -> None:
    history: list[Any] = []
    for turn in itertools.count():
        text = await DBOS.recv_async("user", timeout_seconds=600)
        result = await AGENT.run(text, message_history=history)
        history = result.all_messages()
        await DBOS.set_event_async(f"reply{turn}", result.output)


class Dbos:
    async def open_agent(self) -> tuple[str, Any]:
        return (await DBOS.start_workflow_async(chat)).workflow_id, itertools.count()

    async def agent_turn(self, conversation: tuple[str, Any]) -> str:
        run, turns = conversation
        await DBOS.send_async(run, QUESTION, "user")
        return await DBOS.get_event_async(run, f"reply{next(turns)}", 60)


async def main() -> None:
    DBOS.launch()
    report_and_exit(await measure_agent(Dbos()))


uvloop.run(main())
