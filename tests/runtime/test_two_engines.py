"""Two engines in one process, each with its own settings, registry, model and clock."""

import os
from datetime import timedelta
from pathlib import Path

import pytest

import highway_engine
from highway_engine import Agent, Context, EngineError, Registry, call_llm, tool, workflow
from highway_engine.core.registry import default_registry
from highway_engine.settings import Settings
from highway_engine.testing import Call, LocalEngine, ScriptedModel, replay
from tests.rig import free_port
from tests.rig.bookings import Bookings

DAY = 86400


async def ask_model() -> str:
    return (await call_llm("Who are you?")).text


def registry_of(side):
    """Both sides use the same names."""
    registry = Registry()

    @tool(registry=registry)
    def which_side() -> str:
        return side

    @workflow(registry=registry)
    async def side_child(ctx: Context) -> str:
        return side

    @workflow(registry=registry)
    async def side_parent(ctx: Context) -> str:
        return await ctx.child(side_child)

    @workflow(registry=registry)
    async def side_sleeper(ctx: Context, seconds: int) -> None:
        await ctx.sleep(seconds)

    @workflow(registry=registry)
    async def side_asker(ctx: Context) -> str:
        return await ctx.step("ask", ask_model)

    helper = Agent("side_helper", tools=[which_side], registry=registry)
    Agent("side_agent", tools=[helper], registry=registry)
    return registry


class Side:
    def __init__(self, name, **variables):
        self.registry, self.model = registry_of(name), ScriptedModel()
        settings = Settings.from_environment(variables)
        self.engine = LocalEngine(settings, self.registry, model=self.model)

    def start(self, name, **inputs):
        return self.engine.client.submit(name, inputs)["workflow_run_id"]

    def output(self, name, **inputs):
        return self.engine.result(self.start(name, **inputs))

    def call(self, function, *args):
        """Run a definition whose one task calls this built-in tool."""
        task = {"operator_type": "task", "function": function, "args": args}
        return self.output({"name": "calling", "tasks": {"only": task}})


@pytest.fixture(scope="module")
def left():
    side = Side("left", HWE_ALLOW_HOSTS="127.0.0.1")
    with side.engine:
        yield side


@pytest.fixture(scope="module")
def right():
    grants = "test:side_*, test:which_side"
    side = Side("right", HWE_SANDBOX="off", HWE_PYTHON_TENANTS=grants)

    @workflow(registry=side.registry)
    async def not_granted(ctx: Context) -> None: ...

    with side.engine:
        yield side


def test_a_name_means_what_the_engines_own_registry_says(left, right):
    assert (left.output("side_parent"), right.output("side_parent")) == ("left", "right")
    assert "left" in str(left.call("tools.python.run", "which_side"))
    assert "right" in str(right.call("tools.python.run", "which_side"))
    assert "side_parent" not in default_registry.workflows
    assert default_registry.tools["which_side"] == []


def test_a_sub_agent_finds_its_tools_in_the_engines_registry(right):
    right.model.script(Call("side_helper", {"task": "Look."}), Call("which_side"))
    right.model.script(*[lambda request: request.last["content"]] * 2)
    answer = right.engine.client.update(right.start("side_agent"), "user_message", {"message": "?"})
    assert "right" in answer["response"]["response"]


def test_replay_takes_a_registry(left):
    left.engine.result(run_id := left.start("side_parent"))
    events = list(left.engine.client.events(run_id))
    replay(left.registry.workflows["side_parent"], events, registry=left.registry)


def test_one_function_may_be_a_different_tool_in_each_registry():
    def pay() -> None: ...

    strict, lax = Registry(), Registry()
    tool(confirm=True, registry=strict)(pay)
    tool(registry=lax)(pay)
    for registry, confirm in (strict, True), (lax, False):
        agent = Agent("payer", tools=registry.tools["pay"], registry=registry)
        assert agent.as_tool()["agent"]["tools"][0].get("confirm", False) is confirm


def test_each_has_its_own_settings(left, right):
    assert "42" in str(left.call("tools.code.exec", "print(6 * 7)"))
    with pytest.raises(EngineError, match="HWE_SANDBOX"):
        right.call("tools.code.exec", "print(6 * 7)")
    with Bookings() as shop:
        left.call("tools.http.request", shop.url)
        with pytest.raises(EngineError, match="HWE_ALLOW_HOSTS"):
            right.call("tools.http.request", shop.url)
        assert shop.count == 1
    with pytest.raises(EngineError, match="not_granted"):
        right.start("not_granted")


def test_each_has_its_own_model(left, right):
    left.model.script("The left one.")
    right.model.script("The right one.")
    assert right.output("side_asker") == "The right one."
    assert left.output("side_asker") == "The left one."


def test_time_skips_for_one_engine_and_expires_no_token(left, right):
    here, there = (side.start("side_sleeper", seconds=DAY) for side in (left, right))
    left.engine.skip(timedelta(days=30))  # its token lasts one day
    right.engine.skip(0)
    assert left.engine.client.run(here)["status"] == "completed"
    assert right.engine.client.run(there)["status"] == "sleeping"


def test_by_default_the_environment_sets_tools_but_not_the_database_or_temporal(monkeypatch):
    monkeypatch.setenv("HWE_SANDBOX", "off")
    monkeypatch.setenv("HWE_DATABASE_URL", "not even a URL")
    monkeypatch.setenv("HWE_TEMPORAL_ADDRESS", f"127.0.0.1:{free_port()}")
    before = dict(os.environ)
    task = {"operator_type": "task", "function": "tools.code.exec", "args": ["1"]}
    with ScriptedModel(), LocalEngine() as engine:
        assert os.environ == before
        run = engine.client.submit({"name": "calling", "tasks": {"only": task}})
        with pytest.raises(EngineError, match="HWE_SANDBOX"):
            engine.result(run["workflow_run_id"])


def test_the_testing_package_patches_nothing():
    sources = list((Path(highway_engine.__file__).parent / "testing").glob("*.py"))
    assert sources
    assert [path.name for path in sources if "unittest" in path.read_text()] == []
