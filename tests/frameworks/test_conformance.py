"""Pydantic AI's own suite for durable engines, on a real engine.

To recover a run, it is forked at a step: the copy goes on from the log in a new execution, in
which the framework starts its turn afresh, as it does after a crash.
"""

from itertools import count

import pytest
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun

from highway_engine import Context, Registry, workflow
from highway_engine.integrations.pydantic_ai import durable
from highway_engine.integrations.pydantic_ai.durability import Durability
from highway_engine.testing import LocalEngine

pytestmark = pytest.mark.slow


class HighwayEngine:
    name = "Highway Engine"

    def __init__(self, local, registry, agents):
        self._local, self._registry, self._agents = local, registry, agents
        self._numbers = count()

    def durability(self):
        return Durability()

    async def run(self, agent, prompt):
        name = f"agent_{next(self._numbers)}"
        self._agents[name] = durable(agent, name=name, registry=self._registry)
        return self._ended(self._local.client.submit("asking", {"name": name, "prompt": prompt}))

    async def recover(self, run, *, after=None):
        """Without `after`, every unit is kept, and only the turn's ending is made again."""
        started = self._steps(run.id, "step_started")
        units = [step for step in started if step["kind"] != "internal"]
        first_lost = started[-1] if after is None else units[after]
        return self._ended(self._local.client.fork(run.id, first_lost["step_id"], force=True))

    def _steps(self, run_id, type):
        events = self._local.client.events(run_id)
        return [event["payload"] for event in events if event["event_type"] == type]

    def _ended(self, run):
        run_id = run["workflow_run_id"]
        try:
            output = self._local.result(run_id)
        except Exception as error:
            output = error
        units = {
            s["step_id"] for s in self._steps(run_id, "step_started") if s["kind"] != "internal"
        }
        done, failed = (
            [step["name"] for step in self._steps(run_id, type) if step["step_id"] in units]
            for type in ("step_completed", "step_failed")
        )
        return EngineRun(run_id, output, done, failed=failed)


@pytest.fixture(scope="module")
def highway():
    registry, agents = Registry(), {}

    @workflow(registry=registry)
    async def asking(ctx: Context, name: str, prompt: str):
        return await agents[name].ask(ctx, prompt)

    with LocalEngine(registry=registry) as local:
        yield HighwayEngine(local, registry, agents)


class TestHighwayEngine(DurableEngineSuite):
    @pytest.fixture
    def engine(self, highway, monkeypatch):
        monkeypatch.setenv("PYDANTIC_AI_REQUIRE_CONFORMANCE_EXTRAS", "1")
        return highway
