"""Highway's own driver, and a workflow in the shape of its travel demo."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig import PATIENCE, eventually
from tests.rig.api import Run, data

HERE = Path(__file__).parent


def start_trip(api, service):
    source = (HERE / "trip_desk.py").read_text()
    body = {
        "python_dsl": source,
        "inputs": {"request": "Oslo", "webhook": service.url},
        "execute": True,
    }
    return Run(api, data(api.post("/workflows", json=body))["workflow_run_id"])


def wait_until_it_asks(run):
    """The only sign on which the demo shows its Approve button."""
    eventually(
        lambda: run.get().items() >= {"status": "sleeping", "current_step": "wait_approval"}.items()
    )


def decide(run, verdict):
    (approval,) = run.approvals()
    assert approval["approval_data"] == {"options": "echo: Offer 2 trips: Oslo"}
    decided = data(
        run.api.post(f"/approvals/{approval['approval_key']}/{verdict}", json={"comment": ""})
    )
    assert decided["workflow_run_id"] == run.id


@pytest.mark.parametrize(
    ("verdict", "report", "word"),
    [("approve", "report_booked", "Confirm"), ("reject", "report_declined", "Withdraw")],
)
def test_a_trip_with_a_follow_up_message(api, model, service, verdict, report, word):
    run = start_trip(api, service)
    wait_until_it_asks(run)
    answer = run.update("user_message", {"message": "Is it cold?"}, timeout_seconds=60)
    assert (answer["status"], answer["response"]["response"]) == (
        "success",
        "echo: About Oslo: Is it cold?",
    )
    wait_until_it_asks(run)
    decide(run, verdict)
    run.output()
    assert [call.json["step"] for call in service.calls] == ["report_options", report]
    assert service.calls[1].json["content"]["response"] == f"echo: {word} echo: Offer 2 trips: Oslo"


def test_a_trip_survives_a_restart(cluster, settings, model, service):
    server = cluster.serve(env=settings)
    run = start_trip(cluster.api(), service)
    run.update("user_message", {"message": "before"})
    wait_until_it_asks(run)
    server.kill()
    cluster.serve(env=settings)
    assert run.update("user_message", {"message": "after"})["status"] == "success"
    decide(run, "approve")
    run.output()
    assert [call.json["step"] for call in service.calls] == ["report_options", "report_booked"]
    assert len(model.requests) == 4


def test_highways_driver_runs_against_this_server(engine, service, tmp_path):
    # Both the argument and the variable, since the driver's default is a hosted service.
    endpoint = engine.url.removesuffix("/api/v1")
    env = {
        "HIGHWAY_API_ENDPOINT": endpoint,
        "HIGHWAY_API_KEY": engine.token(),
        "SERVICE": service.url,
    }
    command = [sys.executable, HERE / "with_driver.py"]
    done = subprocess.run(
        command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE * 2
    )
    assert done.stdout.splitlines() == ["completed", "Ada 6", "failed"], done.stderr
    assert [call.json for call in service.calls] == [{"sum": 6, "doubled": [2, 4, 6]}]
