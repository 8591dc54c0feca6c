from datetime import timedelta

import pytest

from highway_engine import Context, EngineError, ReplayMismatch
from highway_engine.testing import LocalEngine, replay
from tests.runtime import careless, workflows

DAY = 86400


@pytest.fixture(scope="module")
def engine():
    with LocalEngine() as engine:
        yield engine


def start(engine, name, **inputs):
    return engine.client.submit(name, inputs)["workflow_run_id"]


def test_days_pass_at_once(engine):
    output = engine.result(start(engine, "timed", seconds=3 * DAY))
    assert output == {"got": "timeout", "elapsed": pytest.approx(6 * DAY, abs=60)}


def test_time_can_be_skipped_part_of_the_way(engine):
    run_id = start(engine, "timed", seconds=3 * DAY)
    engine.skip(timedelta(days=5))
    engine.client.signal(run_id, "go", "in time")
    output = engine.result(run_id)
    assert output == {"got": "in time", "elapsed": pytest.approx(5 * DAY, abs=60)}


def test_pauses_between_retries_are_skipped(engine, notes):
    run_id = start(engine, "flaky", path=notes.path, succeeds_on=3, attempts=3, delay=DAY)
    assert engine.result(run_id) == 3


def test_a_run_that_time_cannot_end_is_reported(engine):
    with pytest.raises(EngineError, match=r"sleeping: at 'say\|end'"):
        engine.result(start(engine, "chat"))


def test_replay_accepts_the_same_code_and_names_a_change(engine):
    run_id = start(engine, "chat", snapshot_every=2)
    for n in range(5):
        engine.client.update(run_id, "say", n)
    events = list(engine.client.events(run_id))
    replay(workflows.chat, events)

    async def renamed_after_a_snapshot(ctx: Context, snapshot_every):
        for _ in range(snapshot_every):
            await ctx.wait_for_event("say", "end")
            await ctx.step("repeat" if ctx.restored == 2 else "echo", workflows.echo, None)
        await ctx.snapshot()

    with pytest.raises(ReplayMismatch, match=r"step 'echo:6', but the code now reaches 'repeat:6'"):
        replay(renamed_after_a_snapshot, events)


def test_replay_covers_children_and_approvals(engine):
    run_id = start(engine, "parent", child="asks", inputs={"timeout": DAY})
    assert engine.result(run_id)["status"] == "expired"
    replay(workflows.parent, engine.client.events(run_id))
    (child,) = engine.client.runs(parent_run_id=run_id)
    replay(workflows.asks, engine.client.events(child["workflow_run_id"]))


def test_an_approval_has_the_same_times_in_its_own_log_and_its_roots(engine):
    def times(run_id):
        events = engine.client.events(run_id)
        return [e["timestamp"] for e in events if e["event_type"].startswith("approval_")]

    run_id = start(engine, "parent", child="asks", inputs={"timeout": DAY})
    engine.result(run_id)
    (child,) = engine.client.runs(parent_run_id=run_id)
    requested, resolved = times(child["workflow_run_id"])
    assert times(run_id) == [requested, resolved]


def test_replay_finds_a_mistake_after_the_last_wait(engine):
    run_id = start(engine, "postponing")
    engine.result(run_id)

    async def mistaken(ctx: Context):
        return (await careless.postponing(ctx)).no_such_field

    with pytest.raises(ReplayMismatch, match="no_such_field"):
        replay(mistaken, engine.client.events(run_id))


@pytest.mark.parametrize(("how", "said"), [("wait_for", "SystemExit"), ("to_thread", "StopIter")])
def test_careless_code_fails_its_own_run_alone(engine, how, said):
    run_id = start(engine, "careless", how=how)
    with pytest.raises(EngineError):
        engine.result(run_id)
    *_, failed = engine.client.events(run_id)
    assert said in str(failed["payload"])


def test_clean_up_waits_for_a_thread_and_replays(engine, notes):
    run_id = start(engine, "holding", path=notes.path, how="to_thread")
    notes.wait_for("holding")
    engine.client.cancel(run_id)
    notes.release("held")
    engine.skip(0)
    assert notes.calls() == ["holding", "held", "released"]
    replay(careless.holding, engine.client.events(run_id))
