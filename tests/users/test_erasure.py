"""Erasing a user. Every table is searched, so one that is added later is covered too."""

from contextlib import closing

from tests.rig import eventually
from tests.rig.api import data
from tests.rig.model import Call
from tests.users.conftest import WORKFLOWS, sign_in, start

# A `bytea` is shown as hex, and a `tsvector` in lower case.
TRACES = """
select 1 from {table} t, unnest($1::text[]) as mark
where t::text ilike '%' || mark || '%' or strpos(t::text, encode(mark::bytea, 'hex')) > 0
"""


def tables_with(server, *marks):
    names = "select tablename from pg_tables where schemaname = 'public'"
    return {name for (name,) in server.sql(names) if server.sql(TRACES.format(table=name), marks)}


def use_everything(api, model, user_id, words):
    """Leave the user's id and words wherever they can go, with runs in every state."""
    model.script(Call("clerk", {"task": words}), Call("close_account", {"reason": words}))
    data(api.put(f"/users/{user_id}/limits", json={"messages_per_minute": 100}))
    user = sign_in(api, user_id)
    chat = start(user, "desk")
    file = user.post(
        "/files", params={"name": words}, content=words, headers={"Content-Type": "text/plain"}
    )
    chat.update("user_message", {"message": words, "attachments": [data(file)["file_id"]]})
    data(api.put(f"/users/{user_id}/memories/note", json={"value": words}))
    assert data(user.get("/workflows", params={"q": words}))["workflows"]
    assert chat.approvals()
    whose = {"user_id": user_id, "context": {"plan": words}}
    ended = start(api, "who", inputs={"depth": 1}, **whose)
    ended.output()
    ended.do("tokens")
    paused = start(api, "chat", **whose)
    paused.do("pause")
    emit = {
        "task_id": "emit",
        "operator_type": "emit_event",
        "event_name": "e",
        "payload": {"a": words},
    }
    document = {"name": "inline", "tasks": {"emit": emit}}
    data(api.post("/workflows?wait=30", json={"workflow_definition": document, **whose}))
    cron = {"workflow_name": "who", "schedule_cron": "0 0 1 1 *"}
    data(api.post("/schedules", json=cron | whose))
    return user, [chat, ended, paused]


def test_nothing_of_an_erased_user_is_left_and_nothing_of_another_is_lost(server, api, model):
    gus, _ = use_everything(api, model, "gus4711", "kept4711")
    hal, runs = use_everything(api, model, "hal4711", "gone4711")
    kept = tables_with(server, "gus4711", "kept4711")
    marks = "hal4711", "gone4711", *[run.id for run in runs]
    by_user = "select table_name from information_schema.columns where column_name = 'user_id'"
    assert tables_with(server, *marks) >= {name for (name,) in server.sql(by_user)}
    with server.api("rival") as rival:
        data(rival.delete("/users/gus4711"))

    for _ in range(2):
        data(api.delete("/users/hal4711"))
        assert tables_with(server, *marks) <= {"deleted_histories"}  # which holds only ids
    with closing(gus), closing(hal):
        assert hal.get("/workflows").status_code == 401
        assert len(data(gus.get("/approvals"))["approvals"]) == 1
    assert tables_with(server, "gus4711", "kept4711") == kept
    eventually(lambda: not tables_with(server, *marks))


def test_runs_clean_up_and_a_step_that_will_not_end_is_stopped(cluster, tmp_path):
    cluster.serve(worker=False, imports=WORKFLOWS)
    cluster.worker(imports=WORKFLOWS)
    notes = tmp_path / "notes"
    with cluster.api() as api:
        run = start(api, "reserves", user_id="ida4711", inputs={"notes": str(notes)})
        run.wait_status("sleeping")
        data(api.delete("/users/ida4711"))
        assert api.get(run.path).status_code == 404
    eventually(lambda: notes.read_text() == "releasing stopped ")
    assert tables_with(cluster, "ida4711") == set()


def test_a_user_is_erased_while_no_worker_is_up(cluster, runtime, request):
    cluster.serve(worker=False, imports=WORKFLOWS)
    worker = cluster.worker(imports=WORKFLOWS)
    with cluster.api() as api:
        run = start(api, "chat", user_id="jo4711")
        run.wait_status("sleeping")
        worker.stop()
        start(api, "chat", user_id="jo4711")
        data(api.delete("/users/jo4711"))
    assert tables_with(cluster, "jo4711") == set()
    cluster.worker(imports=WORKFLOWS)
    eventually(lambda: not cluster.sql("select from deleted_histories"))
    if runtime:
        temporal = request.getfixturevalue("temporal")
        eventually(lambda: temporal.cli("workflow", "show", "--workflow-id", run.id).returncode)
