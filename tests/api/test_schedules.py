from datetime import datetime

import pytest

from highway_engine.core.cron import next_time
from highway_engine.core.errors import InvalidInput
from tests.rig.api import data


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


@pytest.mark.parametrize("cron", ["0 0 * * *", "@every 24h", "9" * 5000 + " * * * *"], ids=len)
def test_a_time_past_the_calendar_is_refused(cron):
    with pytest.raises(InvalidInput, match="no schedule"):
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
