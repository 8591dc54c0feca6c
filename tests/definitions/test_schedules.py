"""No schedule that a definition makes takes the place of another."""

from tests.definitions.building import document, flow, register, start, work
from tests.rig.api import data


def listed(api):
    return {
        found["job_name"]: found for found in data(api.get("/workflows/schedules"))["schedules"]
    }


def test_schedules_under_one_job_name_are_all_kept_once(new_tenant):
    api = new_tenant()
    register(api, work(flow("goal"), "step"))

    def schedule(**inputs):
        target = {"workflow_name": "goal", "target_params": {"inputs": inputs}}
        b = flow().task(
            "c", "tools.cron.durable_cron", job_name="job", cron_expression="0 0 1 1 *", **target
        )
        return start(api, b)

    assert schedule(goal="news").output()["job_name"] == "job"
    racing = [schedule(goal="rain", at=9), schedule(at=9, goal="rain"), schedule(goal="news")]
    (second,) = {run.output()["job_name"] for run in racing} - {"job"}
    assert [found["inputs"]["goal"] for found in listed(api).values()] == ["news", "rain"]

    data(api.post("/workflows/schedules/job/cancel"))
    data(api.patch(f"/schedules/{second}", json={"is_active": False}))
    before = listed(api)
    assert schedule(goal="rain", at=9).output()["job_name"] == second
    assert listed(api) == before
    data(api.post(f"/workflows/schedules/{second}/cancel"))
    assert listed(api) == {}


def test_a_definition_has_a_schedule_for_each_set_of_inputs(new_tenant):
    api = new_tenant()

    def store(cron, **inputs):
        definition = document(work(flow("report"), "step")) | {"schedule": cron}
        body = {"workflow_definition": definition, "execute": False, "inputs": inputs}
        return data(api.post("/workflows", json=body))["warnings"]

    assert store("0 0 1 1 *", to="ann") == []
    assert "does not replace 'report'" in store("0 0 1 1 *", to="bob")[0]["message"]
    store("0 0 2 2 *", to="bob")
    assert store("0 0 3 3 *") == []
    crons = [(found["inputs"]["to"], found["schedule_cron"]) for found in listed(api).values()]
    assert crons == [("ann", "0 0 3 3 *"), ("bob", "0 0 2 2 *")]
