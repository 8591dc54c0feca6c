"""Named queues, priorities among the runs that wait for a worker, and crashes and deploys."""

import random
import time

import pytest

from tests.flow.conftest import WORKFLOWS, Jobs, shortest_window
from tests.rig import eventually
from tests.rig.api import Run


@pytest.fixture
def jobs(cluster, tmp_path):
    with cluster.api() as api:
        yield Jobs(api, tmp_path)


def queues_of(cluster):
    return {q["name"]: (q["workers"], q["waiting"]) for q in cluster.client().queues()["queues"]}


def test_a_queue_is_served_only_by_its_workers(cluster, jobs):
    server = cluster.serve(imports=WORKFLOWS)
    run = jobs.start("on_gpu", "gpu")
    parent = jobs.api.start("gpu_parent", path=jobs.path)
    paced = [jobs.start("paced_on_gpu", f"p{n}") for n in range(5)]
    assert jobs.start("plain", "plain").output() == "plain"
    assert (run.get()["queue"], run.get()["waiting_for"]["reason"]) == ("gpu", "worker")
    assert "hwe worker --queue gpu" in cluster.hwe("runs", "show", run.id).stdout
    eventually(lambda: queues_of(cluster) == {"default": (1, 0), "gpu": (0, 4)})
    assert "2 in 0.4 s" in cluster.hwe("queues").stdout

    # A child that is cancelled tells its parent, though nobody serves its queue.
    abandoned = jobs.api.start("gpu_parent", path=jobs.path)
    Run(jobs.api, abandoned.wait_event("child_started")["run_id"]).do("cancel")
    assert abandoned.ended()["status"] == "failed"

    gpu = cluster.worker(imports=WORKFLOWS, queues=["gpu"])
    assert (run.output(), parent.output()) == ("gpu", "child")
    for each in paced:
        each.output()
    assert shortest_window(paced, 2) >= 0.399, "the starts that were saved up came at once"
    assert {(n.name == "plain", n.pid) for n in jobs.notes()} == {
        (True, server.pid),
        (False, gpu.pid),
    }


def test_runs_that_are_resumed_before_a_worker_comes_keep_to_their_rate(cluster, jobs):
    cluster.serve(imports=WORKFLOWS)
    paced = [jobs.start("paced_on_gpu", f"p{n}") for n in range(6)]
    for run in paced:
        run.do("pause"), run.do("resume")
        time.sleep(0.25)  # so that several periods pass
    cluster.worker(imports=WORKFLOWS, queues=["gpu"])
    for run in paced:
        run.output()
    assert shortest_window(paced, 2) >= 0.399


def test_a_run_that_cannot_start_keeps_only_its_own_place_in_a_rate(cluster, jobs):
    cluster.serve()
    tasks = {"t": {"operator_type": "terminate"}}
    paced = {"name": "paced", "rate": {"count": 2, "per": 0.05}, "tasks": tasks}
    stuck = jobs.api.start(paced | {"queue": "unserved"})
    runs = [jobs.api.start(paced) for _ in range(20)]  # too many for sweeps to let through in time
    assert [run.ended()["status"] for run in reversed(runs)] == ["completed"] * 20
    assert shortest_window(runs, 1) >= 0.049
    assert stuck.get()["waiting_for"]["reason"] == "worker"


def test_highways_target_queue_sends_a_schedules_runs_there(cluster, jobs):
    cluster.serve()
    client = cluster.client()
    jobs.api.start({"name": "tick", "tasks": {"t": {"operator_type": "terminate"}}}).output()

    def cron(queue):
        job = {"job_name": queue, "cron_expression": "@every 1s", "workflow_name": "tick"}
        task = {"operator_type": "task", "function": "tools.cron.durable_cron"}
        return {"name": "cron", "tasks": {"t": task | {"kwargs": job | {"target_queue": queue}}}}

    def first_run(name):
        return Run(
            jobs.api, eventually(lambda: client.schedule_history(name))[-1]["workflow_run_id"]
        )

    for queue in "highway_default", "reports":
        jobs.api.start(cron(queue)).output()
    assert "queue" not in first_run("highway_default").ended()
    assert first_run("reports").get()["waiting_for"]["queue"] == "reports"
    assert jobs.api.post("/workflows", json={"workflow_definition": cron("a b")}).status_code == 400

    client.delete_schedule("reports")
    cluster.sql("update definitions set flow = null")  # as 0.1.0 stored them
    jobs.api.start("cron").output()
    assert first_run("reports").ended()["status"] == "completed"


def test_a_busy_worker_goes_by_priority_and_starves_nobody(cluster, jobs):
    cluster.serve(imports=WORKFLOWS, env={"HWE_BUSY_RUNS": "1"})
    jobs.occupy("plain")
    runs = [jobs.start("plain", "low", priority=-1), jobs.start("plain", "normal")]
    runs += [jobs.start("plain", f"high{n}", priority=3) for n in range(12)]
    printed = cluster.hwe(
        "submit", "plain", "-i", f"path={jobs.path}", "-i", "name=urgent", "--priority", "50"
    )
    runs.append(Run(jobs.api, printed.stdout.strip()))
    jobs.release()
    for run in runs:
        run.output()
    order = jobs.begun()
    assert (order[1], order[-1]) == ("urgent", "normal")
    assert 8 <= order.index("low") <= 11


def test_a_slot_outlasts_its_workers_death_and_a_deploy_changes_the_limit(cluster, jobs, tmp_path):
    def deploy(flow):
        module = f"limited_{time.monotonic_ns()}"
        (tmp_path / f"{module}.py").write_text(
            "from highway_engine import Limit\n"
            f"from tests.flow.steps import declare\ndeclare('job', {flow})"
        )
        return cluster.worker(imports=[str(tmp_path / f"{module}.py")])

    cluster.serve(worker=False)
    worker = deploy("concurrency=Limit(1)")
    runs = [jobs.occupy("job", "a"), *(jobs.start("job", name, hold=True) for name in "bcd")]
    worker.kill()
    worker = deploy("concurrency=Limit(2)")
    eventually(lambda: sorted(jobs.begun()) == ["a", "a", "b"])
    assert [run.get()["status"] for run in runs[2:]] == ["pending"] * 2
    deploy("")
    eventually(lambda: set(jobs.begun()) == set("abcd"))
    for name in "abcd":
        jobs.release(name)
    eventually(lambda: not cluster.sql("select 1 from tickets union all select 1 from gates"))


@pytest.mark.slow
def test_limits_hold_while_workers_are_killed_and_runs_are_cancelled(cluster, jobs):
    chance = random.Random(1)
    cluster.serve(worker=False)
    workers = [cluster.worker(imports=WORKFLOWS) for _ in range(2)]
    holders = [jobs.occupy("two_each", name) for name in "ab"]
    runs = [jobs.start("two_each", f"r{n}", priority=chance.randint(-2, 2)) for n in range(120)]
    for _ in range(10):
        runs.pop(chance.randrange(len(runs))).do("cancel")
    jobs.release("a"), jobs.release("b")
    for begun in 10, 50:
        eventually(lambda begun=begun: len(jobs.begun()) >= begun)
        workers.pop(0).kill()
        workers.append(cluster.worker(imports=WORKFLOWS))
    assert {run.output() for run in holders + runs} == set(jobs.begun())
    assert jobs.most_at_once() == 2
    eventually(lambda: not cluster.sql("select 1 from tickets union all select 1 from gates"))
