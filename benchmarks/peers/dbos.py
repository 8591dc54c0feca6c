"""DBOS, with client and worker in one process. Argument: the database's URL."""

import sys

import uvloop
from dbos import DBOS

from benchmarks.workloads import TEXT, measure, report_and_exit

config = {"system_database_url": sys.argv[1], "log_level": "ERROR", "sys_db_pool_size": 32}
DBOS(config={"name": "benchmark", **config})


@DBOS.step()
async def echo(text: str) -> str:
    return text


@DBOS.workflow()
async def chat() -> None:
    turns = 0
    while True:
        text = await DBOS.recv_async("user", timeout_seconds=600)
        for _ in range(3):
            text = await echo(text)
        await DBOS.set_event_async(f"reply{turns}", text)
        turns += 1


@DBOS.workflow()
async def job() -> str:
    for _ in range(10):
        text = await echo(TEXT)
    return text


class Dbos:
    async def open(self) -> str:
        return (await DBOS.start_workflow_async(chat)).workflow_id

    async def turn(self, run: str, n: int) -> str:
        await DBOS.send_async(run, TEXT, "user")
        return await DBOS.get_event_async(run, f"reply{n}", 60)

    async def job(self) -> str:
        return await job()


async def main() -> None:
    DBOS.launch()
    report_and_exit(await measure(Dbos()))


uvloop.run(main())
