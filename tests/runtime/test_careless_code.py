import re
import time

import pytest

from highway_engine.core.clock import Clock
from highway_engine.core.context import Context
from highway_engine.core.events import SnapshotTaken
from highway_engine.core.registry import Registry
from highway_engine.core.runs import RunInfo


@pytest.fixture(scope="module")
def server(new_cluster):
    with new_cluster() as cluster:
        cluster.serve(imports=["tests.runtime.careless"], env={"HWE_IDLE_RUNS": "0"})
        yield cluster


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("wait_for", "SystemExit"),
        ("gather", "SystemExit"),
        ("exit_in_workflow", "SystemExit"),
        ("next", "StopIteration"),
        ("to_thread", "StopIteration"),
        ("unprintable", "Unprintable"),
        ("unprintable_in_workflow", "Unprintable"),
    ],
)
def test_careless_code_fails_its_own_run_alone(server, api, how, said):
    run = api.start("careless", how=how).ended()
    assert run["status"] == "failed"
    assert said in run["error"]["type"] + run["error"]["message"]
    assert server.processes[0].alive


def test_a_callable_dataclass_is_a_step(api):
    assert api.start("postponing").output() == 2033


def test_an_unrepeatable_step_whose_result_cannot_be_stored_is_not_called_failed(api, notes):
    run = api.start("loses_its_receipt", path=notes.path)
    error = run.wait_event("step_failed")["error"]
    assert error["code"] == "outcome_unknown"
    assert "ran, but" in error["message"]
    run.do("steps/pay:1/resolve", outcome="completed", output="receipt")
    assert (run.output(), notes.calls()) == ("receipt", ["paid"])


@pytest.mark.parametrize("how", ["plain", "unrepeatable", "to_thread", "gather", "child"])
def test_clean_up_starts_once_the_cancelled_step_has_ended(api, notes, how):
    run = api.start("holding", path=notes.path, how=how)
    notes.wait_for("holding")
    run.do("cancel")  # this waits a second for the end
    assert notes.calls() == ["holding"]
    notes.release("held")
    notes.wait_for("released")
    run.wait_status("sleeping")
    run.signal("end")  # so that the cancellation is replayed too
    assert run.ended()["status"] == "cancelled"
    assert notes.calls() == ["holding", "held", "released"]
    assert run.get("/steps")["outcome_unknown"] == 0


@pytest.mark.parametrize(
    "how", ["remote", "remote_gathered", pytest.param("plain", marks=pytest.mark.slow)]
)
def test_clean_up_is_told_of_an_unknown_outcome(api, notes, how):
    run = api.start("holding", path=notes.path, how=how)
    notes.wait_for("holding")
    run.signal("end")
    run.do("cancel")
    assert run.ended()["status"] == "cancelled"
    assert notes.calls() == ["holding", "unsure"]
    assert run.get("/steps")["outcome_unknown"] == (how != "remote_gathered")
    notes.release("held")


@pytest.mark.slow
def test_hanging_threads_stop_no_other_step_and_are_reported(server, api, notes):
    assert api.start("leaving_threads", path=notes.path, count=1200).output() == 1200
    assert api.start("postponing").output() == 2033
    assert re.search(r"has \d{4} such hanging threads", server.processes[0].log)
    notes.release("blocked")


def test_appending_to_a_variable_takes_linear_time():
    class Recorder:
        now = staticmethod(Clock().now)

        def record(self, event):
            pass

    def seconds_for(count):
        ctx = Context(
            Recorder(), RunInfo("run", "tenant", "list"), "seed", SnapshotTaken(), Registry()
        )
        began = time.process_time()
        for _ in range(count):
            ctx.append_variable("items", "x" * 200)
        assert len(ctx.get_variable("items")) == count
        return time.process_time() - began

    assert seconds_for(40_000) < 30 * seconds_for(4000)
