"""Time that passes before a question can be seen does not count against its answer."""

import time
from datetime import UTC, datetime, timedelta

from tests.rig import eventually

SECONDS = 30


def asking(kwargs=None, **policies):
    task = {"task_id": "ask", "operator_type": "task", "function": "tools.approval.request"}
    return {"name": "asks", "tasks": {"ask": task | {"kwargs": kwargs or {}} | policies}}


def deadline_of(run):
    waits = eventually(lambda: [w for w in run.payloads("wait_started") if w["deadline"]])
    return datetime.fromisoformat(waits[0]["deadline"])


def test_the_time_counts_from_when_a_worker_asks(stage):
    stage.worker.stop()
    runs = [
        stage.start("asks_to_pay", timeout=SECONDS),
        stage.start(asking({"timeout_seconds": SECONDS})),
        stage.start(asking(timeout_policy={"timeout": SECONDS})),
        stage.start("announces", seconds=SECONDS),
    ]
    time.sleep(0.05)
    earliest = datetime.now(UTC) + timedelta(seconds=SECONDS)
    stage.start_worker()
    for run in runs:
        assert deadline_of(run) > earliest
    for run in runs[:2]:
        assert datetime.fromisoformat(run.pending()[0]["expires_at"]) == deadline_of(run)
