from datetime import datetime

import pytest

from highway_engine.core.cron import next_time
from highway_engine.core.errors import InvalidInput
from highway_engine.store.store import Store
from tests.rig import eventually
from tests.rig.api import Run, data


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-14T01:00-05:00", "2027-03-14T03:00-04:00"),  # there is no 2:30
        ("30 1 * * *", "2027-11-07T01:30-04:00", "2027-11-08T01:30-05:00"),  # 1:30 comes twice
        ("30 1 * * *", "2027-11-07T01:10-05:00", "2027-11-08T01:30-05:00"),
        ("30 * * * *", "2027-11-07T01:30-04:00", "2027-11-07T01:30-05:00"),
    ],
)
def test_a_change_of_the_clocks_neither_skips_nor_doubles_a_time(cron, after, expected):
    following = next_time(cron, "America/New_York", datetime.fromisoformat(after))
    assert following == datetime.fromisoformat(expected)


@pytest.mark.parametrize("cron", ["0 0 * * *", "@every 24h", "9" * 500 + " * * * *"], ids=len)
def test_a_time_past_the_calendar_is_refused(cron):
    with pytest.raises(InvalidInput, match="not a valid schedule"):
        next_time(cron, "UTC", datetime.fromisoformat("9999-12-31T12:00Z"))


def test_a_name_may_hold_a_slash(api):
    body = {"workflow_name": "chat", "schedule_cron": "0 0 1 1 *", "job_name": "team/yearly"}
    data(api.post("/schedules", json=body))
    assert data(api.get("/schedules/team%2Fyearly/history")) == {"history": []}
    assert data(api.delete("/schedules/team%2Fyearly"))["job_name"] == "team/yearly"
    data(api.put("/secrets/team%2Fkey", json={"value": "x"}))
    assert data(api.delete("/secrets/team%2Fkey")) == {"deleted": "team/key"}


def test_a_resent_submission_moves_neither_the_latest_version_nor_the_schedule(api, definition):
    def submit(key, cron):
        body = {"workflow_definition": definition("resent") | {"schedule": cron}}
        return api.post("/workflows", json=body, headers={"X-Idempotency-Key": key})

    first = data(submit("resent-1", "0 0 1 1 *"))
    second = data(submit("resent-2", "0 0 2 2 *"))
    schedule = data(api.get("/schedules/resent"))
    assert data(submit("resent-1", "0 0 1 1 *"))["workflow_run_id"] == first["workflow_run_id"]
    assert submit("resent-1", "0 0 2 2 *").status_code == 409
    assert submit("resent-1", "0 0 3 3 *").status_code == 409
    assert data(api.get("/schedules/resent")) == schedule
    assert api.start("resent").get()["definition_id"] == second["definition_id"]


def test_setting_a_schedule_again_leaves_it_paused(api, definition):
    document = definition("nightly") | {"schedule": "0 0 1 1 *"}
    stored = {"workflow_definition": document, "execute": False}
    assert data(api.post("/workflows", json=stored))["warnings"] == []
    data(api.patch("/schedules/nightly", json={"is_active": False}))

    (warning,) = data(api.post("/workflows", json=stored))["warnings"]
    assert "stays paused" in warning["message"]
    again = {"workflow_name": "nightly", "job_name": "nightly", "schedule_cron": "0 0 2 2 *"}
    assert data(api.post("/schedules", json=again))["is_active"] is False
    resumed = data(api.patch("/schedules/nightly", json={"is_active": True}))
    assert (resumed["is_active"], resumed["next_run_at"][5:10]) == (True, "02-02")

    document["is_paused"] = True
    data(api.post("/workflows", json=stored))
    assert data(api.get("/schedules/nightly"))["is_active"] is False


def test_resuming_a_schedule_does_not_bring_its_start_date_forward(api, definition):
    later = {"schedule": "0 0 * * *", "start_date": "2099-01-01T00:00:00Z", "is_paused": True}
    stored = {"workflow_definition": definition("later") | later, "execute": False}
    data(api.post("/workflows", json=stored))
    resumed = data(api.patch("/schedules/later", json={"is_active": True}))
    assert resumed["next_run_at"] == later["start_date"]


async def test_a_backlog_of_missed_times_does_not_come_before_another_tenant(cluster):
    for tenant, count, age in (("acme", 150, 1000), ("globex", 1, 1)):
        cluster.token(tenant)
        cluster.sql(
            """insert into schedules (
                tenant_id, name, cron, timezone, workflow_name, inputs, catchup, is_active,
                next_run_at
            ) select $1, n, '@every 1s', 'UTC', 'chat', '{}', true, true, now() - $3 * interval '1d'
            from generate_series(1, $2) n""",
            *(tenant, count, age),
        )
    async with Store.open(cluster.database_url, str) as store:
        assert [due.tenant_id for due in await store.schedules.due()][:2] == ["acme", "globex"]


def test_a_key_that_is_used_for_another_schedule_does_not_replace_the_first(api):
    def create(customer):
        body = {"workflow_name": "identity", "schedule_cron": "0 0 1 1 *"}
        headers = {"X-Idempotency-Key": "yearly"}
        return api.post("/schedules", json=body | {"inputs": {"value": customer}}, headers=headers)

    first = data(create("jon"))
    assert create("kim").status_code == 409
    assert data(create("jon")) == first == data(api.get("/schedules/yearly"))


def test_a_schedule_fails_until_one_of_its_runs_completes(server, api):
    def schedule():
        return data(api.get("/schedules/fragile"))

    def history(**query):
        return data(api.get("/schedules/fragile/history", params=query))["history"]

    body = {"workflow_name": "raising", "job_name": "fragile", "schedule_cron": "@every 1s"}
    made = data(api.post("/schedules", json=body | {"inputs": {"message": "no paper"}}))
    assert (made["is_failing"], made["last_run"]) == (False, None)
    eventually(lambda: schedule()["failures_in_a_row"] >= 2)
    assert schedule()["is_failing"]
    *_, second, first = history()
    assert history(before=second["scheduled_for"]) == [first]
    too_early = "0001-01-01T00:00:00+14:00"
    for path, name in {
        "/schedules/fragile/history": "before",
        f"/workflows/{first['workflow_run_id']}/events": "after_at",
    }.items():
        assert f"`{name}` must lie" in api.get(path, params={name: too_early}).json()["message"]
    assert "no paper" in first["error"]["message"]
    assert Run(api, first["workflow_run_id"]).get()["schedule_id"] == made["schedule_id"]
    assert not data(api.patch("/schedules/fragile", json={"is_active": False}))["is_failing"]

    mended = {"workflow_name": "identity", "inputs": {}, "is_active": True}
    data(api.patch("/schedules/fragile", json=mended))
    eventually(lambda: not schedule()["is_failing"])
    assert history()[-1] == first
    data(api.delete("/schedules/fragile"))


def test_an_edit_keeps_what_it_does_not_name(server, api, definition):
    for number in (1, 2):
        stored = {"workflow_definition": definition("edited", n=number), "execute": False}
        data(api.post("/workflows", json=stored))
    body = {"workflow_name": "edited", "job_name": "edited", "schedule_cron": "0 0 1 1 *"}
    body |= {"timezone": "Asia/Tokyo", "version_pin": 1, "max_active_runs": 2, "catchup": True}
    body |= {"inputs": {"n": 5}, "user_id": "ada", "context": {"plan": "gold"}}
    before = data(api.post("/schedules", json=body))
    assert before["version_pin"] == 1

    for wrong in ({"timezone": "Mars"}, {"version_pin": 3}, {"cron": "@daily"}, {"inputs": None}):
        assert api.patch("/schedules/edited", json=wrong | {"is_active": False}).is_client_error
    assert data(api.get("/schedules/edited")) == before

    server.hwe("schedules", "edit", "edited", "--cron", "0 0 2 2 *")
    after = data(api.get("/schedules/edited"))
    assert {name for name in after if after[name] != before[name]} == {
        "schedule_cron",
        "next_run_at",
    }
    assert after["next_run_at"][5:16] == "02-01T15:00"
    cleared = dict.fromkeys(["version_pin", "max_active_runs", "user_id", "context"])
    with server.client() as client:
        changed = client.change_schedule("edited", **cleared)
    assert dict(changed) == after | cleared | {"definition_id": None}
