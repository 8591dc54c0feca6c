"""`ctx.deps`: opened once by each worker, and replaced in tests."""

from contextlib import asynccontextmanager

import pytest

from highway_engine import Agent, InvalidInput, Registry, ToolContext, dependencies, tool
from highway_engine.core.dependencies import WorkerDeps
from highway_engine.testing import LocalEngine, ScriptedModel
from tests.rig.model import Call
from tests.users.conftest import WORKFLOWS, start


def test_a_worker_opens_them_once_and_closes_them_and_an_api_does_not(cluster, model, tmp_path):
    notes = tmp_path / "notes"
    env = model.env() | {"DESK_NOTES": str(notes)}
    cluster.serve(worker=False, imports=WORKFLOWS, env=env)
    assert not notes.exists()
    worker = cluster.worker(imports=WORKFLOWS, env=env)
    with cluster.api() as api:
        for count in "12":
            model.script(Call("count_visit", {}), "Counted.")
            start(api, "desk").update("user_message", {"message": "Count me"})
            assert model.requests[-1].last["content"] == count
    worker.stop()
    assert notes.read_text() == "opened closed "


def test_a_test_replaces_them():
    registry = Registry()

    @dependencies(registry=registry)
    def connect():
        raise ConnectionError

    @tool(registry=registry)
    def look_up(ctx: ToolContext[dict], name: str) -> str:
        return ctx.deps[name]

    Agent("book", tools=[look_up], registry=registry)
    model = ScriptedModel(Call("look_up", {"name": "ada"}), "Found.")
    with LocalEngine(registry=registry, model=model, deps={"ada": "555"}) as engine:
        chat = engine.client.start_chat("book")
        chat.send("Look up ada")
        assert chat.history()[2].content == '"555"'
    assert look_up(ToolContext(deps={"bea": "777"}), "bea") == "777"


def plain():
    return "pool"


async def awaited():
    return "pool"


def yielded():
    yield "pool"


@asynccontextmanager
async def managed():
    yield "pool"


@pytest.mark.parametrize("function", [plain, awaited, yielded, managed])
async def test_any_kind_of_function_opens_them(function):
    registry, deps = Registry(), WorkerDeps()
    dependencies(function, registry=registry)
    async with deps.opened(registry):
        assert deps.value == "pool"
    with pytest.raises(AttributeError, match="@dependencies"):
        _ = deps.value.shop
    with pytest.raises(InvalidInput, match="Both"):
        dependencies(asynccontextmanager, registry=registry)


def test_a_worker_whose_dependencies_fail_does_not_start(cluster, tmp_path):
    env = {"DESK_NOTES": str(tmp_path / "missing" / "notes")}
    done = cluster.hwe("worker", "--import", "tests.users.desk", env=env)
    assert (done.returncode, "missing/notes" in done.stderr) == (1, True)
