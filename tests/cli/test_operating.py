import json
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from highway_engine.cli import COMMANDS, main
from highway_engine.cli.output import plain
from tests.rig import eventually


def start(client, name, /, **inputs):
    return client.submit(name, inputs)["workflow_run_id"]


def test_every_command_loads():
    assert all(main.get_command(None, name).help for name in COMMANDS)


def test_help_loads_no_command():
    script = (
        "import sys; from highway_engine.cli import main; main(['--help'], standalone_mode=False);"
        "sys.exit(bool({'asyncio', 'httpx2', 'msgspec'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@given(st.text())
def test_neutralised_json_keeps_its_meaning(text):
    shown = plain(json.dumps(text, ensure_ascii=False))
    assert json.loads(shown) == text
    assert not any(ord(letter) < 32 or 127 <= ord(letter) < 160 for letter in shown)


def test_runs_are_listed_shown_and_watched(hwe, client):
    waiting, done = start(client, "collect"), start(client, "greet", name="\x9b2j\u202e")
    assert "workflow_completed" in hwe("runs", "watch", done).stdout.splitlines()[-1]
    assert [run["workflow_run_id"] for run in hwe.json("runs", "list")] == [done, waiting]
    assert waiting not in hwe("runs", "list", "--status", "completed").stdout
    assert "more" in hwe("runs", "list", "--limit", 1).stderr
    for command in ["show", done], ["steps", done], ["steps", done, "shout"]:
        assert "\\u009b2J\\u202e" in hwe("runs", *command).stdout


def test_a_run_is_paused_signalled_cancelled_and_deleted(hwe, client):
    run_id = start(client, "collect")
    hwe("runs", "pause", run_id)
    assert hwe.json("runs", "show", run_id)["status"] == "paused"
    hwe("runs", "signal", run_id, "user_message", '{"message": "hi"}')
    hwe("runs", "signal", run_id, "user_message", "{oops", status=2)
    hwe("runs", "resume", run_id)
    assert eventually(lambda: client.query(run_id, "heard")) == ["hi"]
    hwe("runs", "cancel", run_id, "--reason", "enough")
    assert "cancelled" in hwe("runs", "watch", run_id, status=1).stderr
    hwe("runs", "delete", run_id, input="n\n", status=1)
    hwe("runs", "delete", run_id, "--yes")
    assert run_id in hwe("runs", "show", run_id, status=1).stderr


def test_a_failed_run_is_retried_and_forked(hwe, client, tmp_path):
    run_id = start(client, "needs_file", path=str(tmp_path / "late"))
    assert "not there yet" in hwe("runs", "watch", run_id, status=1).stderr
    (tmp_path / "late").write_text("here")
    step_id = hwe.json("runs", "steps", run_id)[1]["step_id"]
    for command in ["retry", run_id], ["fork", run_id, step_id]:
        assert client.result(hwe.json("runs", *command)["workflow_run_id"]) == "here"


def test_an_unknown_outcome_is_resolved(hwe, client):
    run_id = start(client, "charge")
    (step,) = eventually(lambda: [s for s in client.steps(run_id) if s["error"]])
    hwe("runs", "resolve", run_id, step["step_id"], "completed", "--output", '"receipt"')
    assert client.result(run_id) == "receipt"


def test_approvals_are_listed_and_decided(hwe, client):
    first = start(client, "ask", title="Pay\nKEY  forged row")
    key = eventually(client.approvals)[0]["approval_key"]
    assert len(hwe("approvals", "list").stdout.splitlines()) == 2
    hwe("approvals", "approve", key, "--arguments", '{"amount": 5}')
    assert client.result(first) == ["approved", {"amount": 5}, ""]
    assert "ops@" in hwe("approvals", "show", key).stdout
    hwe("approvals", "reject", key, status=1)

    second = start(client, "ask")
    hwe("approvals", "reject", eventually(client.approvals)[0]["approval_key"], "--comment", "No")
    assert client.result(second) == ["rejected", None, "No"]
    assert len(hwe.json("approvals", "list", "--status", "all")) == 2


def test_a_schedule_fires_and_is_paused_and_deleted(hwe, client):
    hwe("schedules", "set", "tick", "greet", "--cron", "@every 1s", "--inputs", '{"name": "a"}')
    run_id = eventually(lambda: hwe.json("schedules", "history", "tick"))[0]["workflow_run_id"]
    assert client.result(run_id) == "A"
    assert run_id in hwe("schedules", "history", "tick").stdout
    hwe("schedules", "pause", "tick")
    assert "paused" in hwe("schedules", "list").stdout
    hwe("schedules", "resume", "tick")
    assert hwe.json("schedules", "list")[0]["is_active"]
    hwe("schedules", "delete", "tick")
    hwe("schedules", "set", "bad", "greet", "--cron", "often", status=1)
    assert hwe.json("schedules", "list") == []


def test_secrets_are_set_and_deleted(hwe):
    hwe("secrets", "set", "KEY", input="hunter2\n")
    assert hwe("secrets", "list").stdout == "KEY\n"
    hwe("secrets", "delete", "KEY")
    assert hwe.json("secrets", "list") == []
