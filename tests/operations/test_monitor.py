from tests.operations.conftest import PRIVATE, Monitored, chat_with
from tests.rig import eventually
from tests.rig.cluster import sql
from tests.rig.model import Call, ModelServer


def test_metrics_count_the_work_and_name_no_tenant(cluster):
    server = Monitored(cluster, "serve", "--no-worker", "--port", str(cluster.port))
    with cluster.api() as api, ModelServer() as model:
        early = api.start("choking", words=PRIVATE, attempts=2)
        assert (server.metric("hwe_runs_due"), server.metric("hwe_workers")) == (1, 0)
        assert server.metric("hwe_runs_due_age_seconds") > 0

        worker = Monitored(cluster, "worker", env=model.env())
        early.ended()
        model.script(Call("look_up", {"words": PRIVATE}), "Found.")
        chat = api.start(chat_with({"name": "look_up", "function": "look_up"}))
        chat.update("user_message", {"message": PRIVATE})
        used = chat.get("/trace")["totals"]
        api.get(f"/{PRIVATE}")

    def attempts(kind, outcome):
        return worker.metric("hwe_step_seconds_count", kind=kind, outcome=outcome)

    assert (attempts("step", "failed"), attempts("tool", "completed")) == (2, 1)
    assert attempts("model", "completed") == 2
    assert worker.metric("hwe_runs_ended_total", status="failed") == 1
    assert worker.metric("hwe_model_tokens_total", direction="input") == used["input_tokens"] > 0
    assert [worker.metric(f"hwe_{n}") for n in ("runs_active", "runs_due", "workers")] == [1, 0, 1]
    assert worker.metric("hwe_event_loop_lag_seconds_count") > 0
    route = {"method": "POST", "route": "/workflows/{run_id}/updates", "status": "200"}
    assert server.metric("hwe_request_seconds_count", **route) == 1
    for text in (server.get("/metrics").text, worker.get("/metrics").text):
        assert not [word for word in (PRIVATE, "acme", "helpdesk", chat.id) if word in text]


def test_a_process_without_its_database_is_alive_but_not_ready(cluster):
    server = Monitored(cluster, "serve", "--port", str(cluster.port))
    assert server.get("/readyz").status_code == 200
    ((name,),) = cluster.sql("select current_database()")
    admin = cluster.database_url.replace(f"@/{name}?", "@/postgres?")
    with cluster.api() as api:
        sql(admin, f"alter database {name} allow_connections false")
        sql(
            admin, "select pg_terminate_backend(pid) from pg_stat_activity where datname = $1", name
        )
        eventually(lambda: server.get("/readyz").status_code == 503)
        assert server.get("/livez").status_code == 200
        assert server.metric("hwe_database_up") == 0
        health = api.get("/health")
        assert (health.status_code, health.json()["data"]["status"]) == (503, "unhealthy")
    sql(admin, f"alter database {name} allow_connections true")
    eventually(lambda: server.get("/readyz").status_code == 200)


def test_a_draining_worker_is_alive_but_not_ready(cluster, tmp_path):
    cluster.serve(worker=False)
    worker = Monitored(cluster, "worker")
    notes = tmp_path / "notes"
    with cluster.api() as api:
        api.start("gated", path=str(notes))
    eventually(lambda: notes.exists() and "second" in notes.read_text())
    worker.process.popen.terminate()
    eventually(lambda: worker.get("/readyz").text == "stopping")
    assert (worker.get("/readyz").status_code, worker.get("/livez").status_code) == (503, 200)
    notes.with_suffix(".second").touch()
    assert worker.process.popen.wait(30) == 0
