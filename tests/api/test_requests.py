import json
from uuid import UUID, uuid4

import pytest

from tests.rig import eventually
from tests.rig.api import Run, data


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"workflow_name": ', 400, "not valid JSON"),
        (b'{"workflow_name": "\xff"}', 400, "UTF-8"),
        (b'{"workflow_name": "chat", "inputs": {"a": "\\ud83d"}}', 400, "not valid JSON"),
        (b'{"workflow_name": "chat", "inputs": {"a": 1e999}}', 400, "out of range"),
        (b'{"workflow_name": "chat", "inputs": []}', 400, "`inputs`"),
        (b'{"workflow_name": "a\\u0000"}', 400, "NUL"),
        (b"[]", 400, "Expected `object`"),
        (b"", 400, "exactly one of"),
        (b'{"workflow_name": "nope"}', 404, "--import"),
        (b'{"workflow_name": "_sub_agent"}', 404, "no workflow"),
        (b'{"workflow_definition": {"name": "x", "tasks": {"a": {}}}}', 400, "operator_type"),
        (b'{"inputs": ' + b"[" * 101 + b"]" * 101 + b"}", 400, "100 levels"),
        (b"[" * 100_000, 400, "100 levels"),
        (b" " * (8 * 2**20 + 1), 413, "8,388,608 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_submission_is_refused_with_its_cause(api, body, status, cause):
    response = api.post("/workflows", content=body)
    assert (response.status_code, response.json()["status"]) == (status, "error")
    assert cause in response.json()["message"]


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", "/workflows/123", 400, "UUID"),
        ("GET", f"/workflows/{UUID(int=7)}", 404, "no run"),
        ("GET", "/workflows?page_size=0", 400, "page_size"),
        ("GET", "/workflows?status=done", 400, "'done'"),
        ("GET", "/workflows?cursor=x", 400, "cursor"),
        ("GET", f"/workflows?cursor=9999-12-31T23:00:00-23:00_{UUID(int=7)}", 400, "cursor"),
        ("GET", "/nowhere", 404, "openapi.json"),
        ("PUT", "/workflows", 405, "PUT"),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(api, method, path, status, cause):
    response = api.request(method, path)
    assert response.status_code == status
    assert cause in response.json()["message"]


@pytest.mark.parametrize("name", ["", "a\nb", "x" * 256, "$approval_resolved:1"])
def test_a_signal_needs_a_plain_name(api, name):
    assert api.start("chat").post("/signals", signal_name=name).status_code == 400


def test_a_definition_file_can_be_posted_as_windows_saved_it(api, definition):
    file = json.dumps(definition("posted"), indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert data(api.post("/workflows?wait=30", content=file))["status"] == "completed"


def test_a_repeated_submission_gives_the_first_run(api):
    def submit(value):
        body = {"workflow_name": "identity", "inputs": {"value": value}}
        return api.post("/workflows?wait=30", json=body, headers={"X-Idempotency-Key": "order-1"})

    first = data(submit(1))
    assert first["result"] == {"output": 1}
    assert data(submit(1)) == first
    other = submit(2)
    assert (other.status_code, other.json()["existing_run_id"]) == (409, first["workflow_run_id"])


def test_definitions_are_versioned_by_content_and_a_name_means_the_latest(api, definition):
    def register(n):
        body = {"workflow_definition": definition("versioned", n=n), "execute": False}
        return data(api.post("/workflows", json=body))

    one, two, one_again = register(1), register(2), register(1)
    assert [stored["version"] for stored in (one, two, one_again)] == [1, 2, 1]
    assert api.start("versioned").get()["definition_id"] == one["definition_id"]
    for version in 2, "2":
        run = data(api.post("/workflows", json={"workflow_name": "versioned", "version": version}))
        assert run["definition_id"] == two["definition_id"]
    stored = data(api.get("/workflows/versioned/versions/2"))
    assert stored["definition_json"] == definition("versioned", n=2)
    assert data(api.get(f"/workflows/by-hash/{two['definition_hash']}")) == stored


def test_another_order_of_keys_is_another_version_but_the_same_resend(api):
    def submit(value, key=""):
        end = {"operator_type": "terminate", "result": "{{json(v)}}"}
        document = {"name": "ordered", "variables": {"v": value}, "tasks": {"end": end}}
        return data(
            api.post("/workflows?wait=30", json=document, headers={"X-Idempotency-Key": key})
        )

    first, second = submit({"a": 1, "b": 2}, "ordered"), submit({"b": 2, "a": 1})
    assert [run["result"]["output"] for run in (first, second)] == [
        '{"a":1,"b":2}',
        '{"b":2,"a":1}',
    ]
    assert submit({"b": 2, "a": 1}, "ordered")["workflow_run_id"] == first["workflow_run_id"]


@pytest.mark.parametrize(
    ("path", "body", "slip"),
    [
        ("/workflows", {"workflow_name": "chat"}, "input"),
        ("/workflows/{}/signals", {"signal_name": "say"}, "payload"),
        ("/workflows/{}/updates", {"update_name": "say"}, "payload"),
        ("/workflows/{}/tokens", {}, "permission"),
        ("/workflows/{}/steps/a/resolve", {"outcome": "completed"}, "result"),
        ("/approvals/{}/approve", {}, "args"),
        ("/schedules", {"workflow_name": "chat", "schedule_cron": "0 0 1 1 *"}, "time_zone"),
    ],
)
def test_a_mistyped_field_is_refused_and_not_dropped(api, path, body, slip):
    response = api.post(path.format(uuid4()), json=body | {slip: "meant"})
    assert (response.status_code, slip in response.json()["message"]) == (400, True)


NOWHERE = {"workflow_name": "nope", "inputs": {}}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (
            "/workflows",
            NOWHERE | {"execute": True, "python_dsl": None, "workflow_definition": None},
        ),
        ("/workflows/{}/signals", {"signal_name": "say", "signal_payload": {}}),
        (
            "/workflows/{}/updates",
            {"update_name": "a", "update_payload": {}, "timeout_seconds": 60},
        ),
        ("/workflows/{}/cancel", {"reason": "Done"}),
        ("/approvals/{}/approve", {"comment": ""}),
        ("/approvals/{}/reject", {"comment": ""}),
        (
            "/schedules",
            NOWHERE | {"schedule_cron": "0 0 1 1 *", "timezone": "UTC", "version_pin": 1},
        ),
    ],
)
def test_the_fields_that_highways_clients_send_are_known(api, path, body):
    assert api.post(path.format(uuid4()), json=body).status_code == 404


def test_runs_are_listed_newest_first_by_filter_and_page(server):
    with server.api("lister") as api:
        done = [api.start("identity", value=n) for n in range(5)]
        chat = api.start("chat")
        for run in done:
            run.output()
        chat.wait_status("sleeping")

        def listed(**query):
            page = data(api.get("/workflows", params=query))
            return [run["workflow_run_id"] for run in page["workflows"]], page["next_cursor"]

        newest_first = [run.id for run in reversed([*done, chat])]
        first, cursor = listed(page_size=4)
        assert first == newest_first[:4]
        assert listed(page_size=4, cursor=cursor) == (newest_first[4:], None)
        assert listed(page_size=4, page=2)[0] == newest_first[4:]
        assert listed(status="sleeping,failed")[0] == listed(workflow_name="chat")[0] == [chat.id]
        assert listed(status="running")[0] == []


def test_a_schedule_fires_until_it_is_paused(api):
    body = {"workflow_name": "identity", "inputs": {"value": 1}, "schedule_cron": "@every 1s"}
    path = f"/schedules/{data(api.post('/schedules', json=body))['schedule_id']}"
    firing = eventually(lambda: data(api.get(f"{path}/history"))["history"])[0]
    assert Run(api, firing["workflow_run_id"]).output() == 1
    assert not data(api.patch(path, json={"is_active": False}))["is_active"]
    data(api.delete(path))
    assert api.get(path).status_code == 404


@pytest.mark.parametrize(
    ("cron", "zone", "cause"),
    [("61 * * * *", "UTC", "valid schedule"), ("0 9 * * *", "Paris", "not a time zone")],
)
def test_a_bad_schedule_is_refused(api, cron, zone, cause):
    body = {"workflow_name": "chat", "schedule_cron": cron, "timezone": zone}
    assert cause in api.post("/schedules", json=body).json()["message"]
