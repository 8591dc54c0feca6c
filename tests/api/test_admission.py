"""Every way of starting a run makes the same checks."""

import pytest

from highway_engine.core.events import LogEvent, SignalReceived
from highway_engine.core.runs import RunInfo
from highway_engine.schemas.schedules import ScheduleSpec
from highway_engine.schemas.webhooks import WebhookSpec
from highway_engine.store.runs.admission import run_id_for
from highway_engine.store.store import Store
from highway_engine.store.tenants.webhooks import WebhookSecrets
from tests.rig.api import Run, data


@pytest.mark.parametrize(
    ("action", "body"),
    [("retry", {}), ("retry", {"from_start": True}), ("fork", {"step_id": "refuse"})],
)
def test_a_client_cannot_start_a_private_workflow_from_a_child(api, action, body):
    parent = api.start("with_private_child")
    assert parent.ended()["status"] == "failed"
    child = Run(api, parent.wait_event("child_started")["run_id"])
    refused = child.post(f"/{action}", **body)
    assert refused.status_code == 403
    assert "only as a child" in refused.text


def test_the_key_of_a_fork_does_not_serve_a_retry(api):
    failed = api.start("raising", message="no")
    failed.ended()
    fork = data(failed.post("/fork", key="once", step_id="refuse"))["workflow_run_id"]
    refused = failed.post("/retry", key="once", from_start=True)
    assert refused.status_code == 409
    assert refused.json()["details"] == {"existing_run_id": fork}


@pytest.mark.parametrize("field", ["definition_id", "definition_hash", "version"])
def test_a_key_does_not_serve_another_version(api, definition, field):
    name = f"versioned_by_{field}"

    def store(number):
        body = {"workflow_definition": definition(name, number=number), "execute": False}
        chosen = {field: data(api.post("/workflows", json=body))[field]}
        return chosen | {"workflow_name": name} if field == "version" else chosen

    def submit(body):
        return api.post("/workflows", json=body, headers={"X-Idempotency-Key": name})

    first = store(1)
    run_id = data(submit(first))["workflow_run_id"]
    assert submit(store(2)).status_code == 409
    for same in first, {"workflow_name": name}:  # the latest may change between two tries
        assert data(submit(same))["workflow_run_id"] == run_id


async def test_a_restored_database_starts_and_sends_nothing_even_before_its_hold(database_url):
    async with Store.open(database_url, str) as store:
        await store.db.fetch("insert into tenants values ('acme')")
        await store.schedules.put("acme", ScheduleSpec("daily", "0 0 * * *", "job", None, {}))
        await store.db.fetch("update schedules set next_run_at = now() - interval '1 hour'")
        hook = WebhookSpec("hook", "https://crm.example", [SignalReceived.type], None, None, None)
        await store.webhooks.put("acme", hook, WebhookSecrets([], ""))
        run = RunInfo(run_id_for("acme", None), "acme", "job")
        await store.creator.create(run, {}, "native")
        await store.control.send("acme", run.id, LogEvent.new(SignalReceived("go", None)), None)

        async def due():
            deliveries = await store.deliveries.claim({}, 8, 8, lease_seconds=0)
            return len(await store.schedules.due()), len(deliveries)

        assert await due() == (1, 1)
        await store.db.fetch("update origin set fingerprint = 'another database'")
        assert await due() == (0, 0)
