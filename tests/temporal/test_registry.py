"""On Temporal too, an engine serves the registry that it was given."""

import asyncio
import json

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from highway_engine import Context, Registry, current_step, workflow
from highway_engine.engine import Engine
from highway_engine.runtimes.temporal.entity import Entity, UseRegistry
from highway_engine.runtimes.temporal.runtime import data_converter
from highway_engine.settings import Settings, current_settings
from highway_engine.store.runs.admission import run_id_for
from tests.rig import PATIENCE

registry = Registry()


async def look_around() -> list[object]:
    return [current_step().engine.registry is registry, current_settings().busy_runs]


@workflow(registry=registry)
async def unlisted_child(ctx: Context) -> list[object]:
    return await ctx.step("look", look_around)


@workflow(registry=registry)
async def unlisted_parent(ctx: Context) -> list[object]:
    return await ctx.child(unlisted_child)


@pytest.mark.slow
async def test_a_worker_and_a_replayer_use_a_named_registry(temporal, database_url):
    variables = {"HWE_DATABASE_URL": database_url, "HWE_SECRET_KEY": "key", "HWE_BUSY_RUNS": "77"}
    settings = Settings.from_environment(variables | temporal.env)
    async with Engine.open(settings, registry) as engine, engine.working():
        store, run_id = engine.store, run_id_for("acme", None)
        target = await store.definitions.resolve("acme", "unlisted_parent")
        await store.admission.start(engine.runtime, "acme", target, {}, run_id)
        async with asyncio.timeout(PATIENCE):
            while not (run := await store.runs.describe("acme", run_id)).has_ended:
                await asyncio.sleep(0.05)
        assert run.result == {"output": [True, 77]}

        history = await asyncio.to_thread(temporal.workflow, "show", run_id)
        replayer = Replayer(
            workflows=[Entity],
            interceptors=[UseRegistry(registry)],
            data_converter=data_converter(store),
            debug_mode=True,
        )
        await replayer.replay_workflow(WorkflowHistory.from_json(run_id, json.dumps(history)))
