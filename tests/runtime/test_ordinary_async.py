import pytest

from tests.rig import eventually


def wait_until_at(run, step):
    eventually(lambda: run.get()["current_step"] == step)


def test_the_timers_of_asyncio_are_durable(api):
    run = api.start("standard_timers")
    eventually(lambda: "go:1" in [wait["wait_id"] for wait in run.payloads("wait_started")])
    run.signal("go", "in time")
    assert run.output() == [["step", "event"], "in time", True]


def test_anyio_cancels_and_times_out_alike_on_every_replay(api):
    run = api.start("with_anyio")
    run.wait_event("wait_started", 7)  # each branch sleeps, and the group waits for "go"
    run.signal("go")
    wait_until_at(run, "end")
    run.signal("end")
    assert run.output() == [list(range(6)), True]
    undone = {p["step_id"]: p["input"] for p in run.payloads("step_started") if p["name"] == "undo"}
    assert undone == {f"undo:{n + 1}": [n] for n in range(6)}


def test_a_cancel_scope_lets_an_approval_be_withdrawn(api):
    run = api.start("impatient")
    wait_until_at(run, "end")
    assert len(run.approvals("cancelled")) == 1


def test_context_variables_reach_steps_and_do_not_come_back(api):
    assert api.start("with_variables").output() == [[["Ada", 6], ["Bo", 6]], 5]


@pytest.mark.parametrize(
    ("what", "advice"),
    [("context", "current_step()"), ("thread", "ctx.step()"), ("server", "ctx.step()")],
)
def test_what_cannot_work_fails_with_advice(api, what, advice):
    assert advice in api.start("misplaced", what=what).ended()["error"]["message"]
