"""One agent in each framework: on Highway Engine, on that framework's usual engines, and alone."""

import json
import subprocess
import sys

from benchmarks.compare import run_peer
from benchmarks.framework_agents import QUESTION
from benchmarks.site import ROOT, Highway, Site, cpu_seconds
from benchmarks.workloads import ANSWER, Figures, expect, measure_agent

FRAMEWORKS = ("pydantic_ai", "openai_agents", "langgraph")

_LOG_BYTES = "select sum(length(payload::text)) from events where run_id = $1"


class _Chats:
    def __init__(self, client: Highway, agent: str) -> None:
        self._client, self._agent = client, agent
        self.turns = 0

    async def open_agent(self) -> str:
        return (await self._client.start(self._agent))["workflow_run_id"]

    async def agent_turn(self, run_id: str) -> str:
        self.turns += 1
        return (await self._client.say(run_id, QUESTION))["response"]["response"]


async def adapters(site: Site) -> Figures:
    """Each framework's agent on `hwe serve`."""
    await site.start_model()
    server = await site.serve("--import", "benchmarks.durable_agents")
    client, figures = await site.client(), {}
    for name in FRAMEWORKS:
        chats = _Chats(client, name)
        await chats.agent_turn(await chats.open_agent())  # a framework imports more on first use
        before = cpu_seconds(server.pid)
        measured = await measure_agent(chats)
        measured["cpu_ms"] = (cpu_seconds(server.pid) - before) * 1000 / chats.turns
        figures |= {f"{name} {figure}": value for figure, value in measured.items()}
    return figures


async def long_adapters(site: Site) -> Figures:
    """A chat with each that is resumed cold at every turn: its turns 101 to 200, and 301 to 400."""
    await site.start_model()
    server = await site.serve("--import", "benchmarks.durable_agents", HWE_IDLE_RUNS="0")
    client, figures = await site.client(), {}
    for name in FRAMEWORKS:
        chats = _Chats(client, name)
        run_id, stored = await chats.open_agent(), 0
        for turns in (100, 200, 300, 400):
            before = cpu_seconds(server.pid)
            for _ in range(100):
                await expect(chats.agent_turn(run_id), ANSWER)
            earlier, stored = stored, await site.sql(_LOG_BYTES, run_id)
            if turns in (200, 400):
                figures[f"{name} cpu_ms to {turns}"] = (cpu_seconds(server.pid) - before) * 10
                figures[f"{name} kb to {turns}"] = (stored - earlier) / 100 / 1000
    return figures


async def frameworks_alone(site: Site) -> Figures:
    """The same agents streaming in memory, with no engine: the most that any engine could do."""
    await site.start_model()
    command = [sys.executable, "-m", "benchmarks.peers.alone", site.model_url]
    return json.loads(subprocess.check_output(command, cwd=ROOT).splitlines()[-1])


async def pydantic_ai_on_dbos(site: Site) -> Figures:
    """The Pydantic AI agent with `DBOSDurability`."""
    await site.start_model()
    return run_peer("pydantic_on_dbos", site.database_url, site.model_url)


async def pydantic_ai_on_temporal(site: Site) -> Figures:
    """The Pydantic AI agent with `TemporalDurability`, on the development server."""
    await site.start_model()
    return run_peer("pydantic_on_temporal", await site.start_temporal(), site.model_url)


async def langgraph_on_postgres(site: Site) -> Figures:
    """The graph with LangGraph's PostgreSQL checkpointer."""
    await site.start_model()
    return run_peer("langgraph", site.database_url, site.model_url, "agent")
