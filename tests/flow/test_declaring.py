"""What may be declared, and limits whose times a test skips."""

import pytest

from highway_engine import Agent, Context, Debounce, InvalidInput, Limit, workflow
from highway_engine.core.registry import Registry
from highway_engine.definitions import compile_definition
from highway_engine.testing import LocalEngine
from tests.flow.conftest import Jobs
from tests.flow.steps import declare
from tests.rig.api import Api


@pytest.mark.parametrize(
    ("flow", "words"),
    [
        ({"queue": "a b"}, "queue's name"),
        ({"queue": "*"}, "queue's name"),
        ({"queue": ""}, "queue's name"),
        ({"concurrency": 2}, r"like Limit\(2\)"),
        ({"concurrency": Limit(2, per=1)}, r"like Limit\(2\)"),
        ({"rate": Limit(2)}, "per=60"),
        ({"debounce": 5}, r"like Debounce\(5\)"),
        ({"rate": Limit(2, per=1, key="custmer")}, "not one of its inputs.*customer"),
        ({"debounce": Debounce(1, key="ctx")}, "not one of its inputs"),
    ],
)
def test_a_wrong_declaration_is_refused_at_import(flow, words):
    async def export(ctx: Context, customer: str): ...

    with pytest.raises(InvalidInput, match=words):
        workflow(registry=Registry(), **flow)(export)
    if "inputs" not in words:
        with pytest.raises(InvalidInput, match=words):
            Agent("support", registry=Registry(), **flow)


@pytest.mark.parametrize(
    "flow",
    [
        {"queue": "a b"},
        {"concurrency": 2},
        {"concurrency": {"count": 0}},
        {"concurrency": {"count": 1, "per": 5}},
        {"rate": {"count": 1}},
        {"rate": {"count": 1, "per": 0}},
        {"debounce": {"seconds": 5, "max_wait": 1}},
        {"debounce": {"seconds": 5, "key": "inputs.page"}},
        {"concurrency": {"count": 1, "key": "{{customer}}"}},
        {"rate": {"count": 1, "per": 1, "key": "order.customer"}},
    ],
)
def test_a_wrong_definition_names_its_field(flow):
    with pytest.raises(InvalidInput) as refusal:
        compile_definition({"name": "x", "tasks": {"t": {"operator_type": "terminate"}}, **flow})
    assert refusal.value.details[0]["field"].startswith(*flow)


def test_debounce_and_rate_go_by_a_tests_clock(tmp_path):
    registry = Registry()
    declare("settled", registry=registry, debounce=Debounce(6000, key="customer", max_wait=15000))
    declare("hourly", registry=registry, rate=Limit(1, per=3600))
    declare("on_gpu", registry=registry, queue="gpu")

    @workflow(registry=registry, rate=Limit(1, per=3600))
    async def napper(ctx: Context):
        await ctx.sleep(600)

    with LocalEngine(registry=registry) as engine, Api(engine.client.url, engine.token) as api:
        jobs = Jobs(api, tmp_path)
        jobs.start("settled", "other", customer="other")
        jobs.start("settled", "ada", user_id="ada")
        for name in "abc":  # each within the pause of 6,000 s, until `max_wait` has passed
            jobs.start("settled", name)
            engine.skip(4900)
        assert sorted(jobs.begun()) == ["ada", "other"]
        engine.skip(600)
        assert jobs.begun()[2:] == ["c"]

        runs = [jobs.start("hourly", name) for name in "xyz"]
        engine.skip(3500)
        assert jobs.begun()[3:] == ["x"]
        engine.skip(200)
        assert jobs.begun()[3:] == ["x", "y"]
        assert engine.result(runs[2].id) == "z"

        api.start("napper")
        late = api.start("napper")
        engine.skip(3700)
        assert late.get()["status"] == "sleeping", "its wait to start used up its sleep"
        assert engine.result(jobs.start("on_gpu", "anywhere").id) == "anywhere"
