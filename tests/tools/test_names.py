"""Which function a name means, after a reload, a test or a run has defined it again."""

import asyncio
import gc
import importlib
import sys
from collections.abc import Iterable

import pytest

from highway_engine import Agent, tool, workflow
from highway_engine.core import workflows
from highway_engine.core.registry import default_registry
from highway_engine.tools import functions, spec_of

MODULE = """
from highway_engine import Agent, tool

@tool
def reloaded_tool() -> int:
    return {}

agent = Agent("reloaded_agent", tools=[reloaded_tool])
"""


@pytest.fixture
def module_path(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (path := tmp_path / "reloaded.py").write_text(MODULE.format(1))
    yield path
    del sys.modules["reloaded"]


async def test_a_reload_takes_its_names_over(call, module_path):
    module = importlib.import_module("reloaded")
    module_path.write_text(MODULE.format(2))
    importlib.reload(module)
    assert await call({"function": "reloaded_tool"}) == 2
    assert not hasattr(default_registry.workflows["reloaded_agent"], "__wrapped__")


async def test_a_module_that_a_step_imports_is_registered(call, in_step, module_path):
    await in_step(importlib.import_module, "reloaded")
    assert await call({"function": "reloaded_tool"}) == 1


async def test_a_test_takes_a_name_over_but_not_from_a_sub_agent(call):
    def clerk(answer):
        return Agent("clerk_of_test", tools=[tool(name="answer")(lambda: answer)]).as_tool()

    for answer, declared in [(n, clerk(n)) for n in range(3)]:
        assert await call({"function": declared["agent"]["tools"][0]["function"]}) == answer
    assert await call({"function": "answer"}) == 2


async def test_runs_leave_nothing_behind():
    async def define(ctx, number):
        workflows.running_workflow.set(object())

        @workflow
        async def inner(ctx): ...

        Agent(f"agent_{number}", tools=[tool(name=f"tool_{number}")(lambda: number)])

    def held():
        gc.collect()
        tables = *vars(default_registry).values(), functions._declared
        return [len(list(table)) for table in tables if isinstance(table, Iterable)]

    before = held()
    for number in range(3):
        await asyncio.create_task(define(None, number))
    assert held() == before


async def test_a_runs_terms_for_a_shared_function_are_its_own(in_step):
    shared = tool(name="shared", confirm=True)(lambda: None)
    waived = await in_step(tool(name="shared"), shared)
    assert (spec_of(shared).confirm, spec_of(waived).confirm) == (True, False)
