from collections import Counter

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from highway_engine.webhooks.sender import MAX_IN_FLIGHT_PER_WEBHOOK, RETRY_SECONDS, pause_after
from highway_engine.webhooks.signatures import new_secret
from tests.rig import eventually
from tests.rig.api import Run, data
from tests.rig.bookings import Answer, Bookings
from tests.webhooks.conftest import ALLOWED, WORKFLOWS


def latest(client, name="hook", **wanted):
    def probe():
        return [d for d in client.deliveries(name)[:1] if wanted.items() <= d.items()]

    return eventually(probe)[0]


def failed_attempt(client):
    return eventually(lambda: [d for d in client.deliveries("hook") if d["last_error"]])[0]


def hurry(cluster, delivery, attempts=None):
    cluster.sql(
        "update deliveries set due_at = now(), attempts = coalesce($2, attempts) where id = $1",
        delivery["delivery_id"],
        attempts,
    )


def ids(receiver):
    return [call.headers["webhook-id"] for call in receiver.calls]


def test_the_official_library_verifies_a_delivery_with_each_secret(client, api, receiver):
    secrets = [new_secret(), new_secret()]
    client.set_webhook("hook", url=f"{receiver.url}/in?key=1", secrets=secrets)
    run = api.start("identity", value="naïve \x00 ✓")
    receiver.wait_for_calls()
    (call,) = receiver.calls
    (final,) = run.events("workflow_completed")
    assert call.path == "/in?key=1"
    for secret in secrets:
        assert Webhook(secret).verify(call.body, dict(call.headers)) == {
            "type": "workflow_completed",
            "timestamp": final["timestamp"],
            "data": {
                "workflow_run_id": run.id,
                "workflow_name": "identity",
                "parent_run_id": None,
                "seq": final["seq"],
                "payload": {"output": "naïve \x00 ✓"},
                "payload_omitted": False,
            },
        }
    with pytest.raises(WebhookVerificationError):
        Webhook(new_secret()).verify(call.body, dict(call.headers))
    assert latest(client, status="delivered")["delivery_id"] == call.headers["webhook-id"]


def test_only_the_chosen_events_of_the_tenants_chosen_workflow_go(server, client, api, receiver):
    types = ["news", "workflow_started"]
    client.set_webhook("hook", url=receiver.url, event_types=types, workflow="announce")
    with server.api("somebody else") as other:
        other.start("announce", count=1).output()
    api.start("identity").output()
    api.start("announce", count=1, size=2**20).output()
    assert sorted(d["event_type"] for d in client.deliveries("hook")) == types
    receiver.wait_for_calls(2)
    (large,) = [call.json["data"] for call in receiver.calls if call.json["type"] == "news"]
    assert (large["payload"], large["payload_omitted"]) == (None, True)


def test_a_fork_does_not_send_its_copied_events_again(client, api, receiver):
    client.set_webhook("hook", url=receiver.url, event_types=["answered"])
    run = api.start("chat")
    run.update("say", "one"), run.update("say", "two")
    fork = Run(
        api, run.do("fork", step_id=run.payloads("step_started")[1]["step_id"])["new_run_id"]
    )
    fork.wait_event("answered", 2)
    assert Counter(d["workflow_run_id"] for d in client.deliveries("hook")) == {
        run.id: 2,
        fork.id: 1,
    }


@pytest.mark.parametrize("status", [302, 400, 500])
def test_a_refused_delivery_is_retried_under_its_id(server, client, api, receiver, status):
    receiver.respond = lambda call: Answer(b"an echo", status, {"Location": "/elsewhere"})
    client.set_webhook("hook", url=receiver.url)
    api.start("identity")
    delivery = failed_attempt(client)
    assert delivery["last_error"] == f"127.0.0.1 answered {status}."
    hurry(server, delivery, attempts=len(RETRY_SECONDS))
    assert latest(client, status="failed")["next_attempt_at"] is None
    receiver.respond = lambda call: Answer(status=204)
    assert client.retry_deliveries("hook") == 1
    latest(client, status="delivered", last_error=None)
    assert set(ids(receiver)) == {delivery["delivery_id"]}
    assert {call.path for call in receiver.calls} == {"/"}


def test_pauses_grow_and_honour_retry_after():
    assert 5 <= pause_after(1, None) <= 5.5
    assert pause_after(1, 120) == 120
    assert pause_after(1, float("inf")) == 24 * 3600
    assert 300 <= pause_after(3, 10) <= 330


def test_gone_pauses_the_webhook_and_nothing_is_lost(server, client, api, receiver):
    receiver.respond = lambda call: Answer(status=410)
    client.set_webhook("hook", url=receiver.url)
    api.start("identity")
    hurry(server, failed_attempt(client))
    assert not client.webhooks()[0]["is_active"]
    api.start("identity").output()
    assert client.deliveries("hook")[0]["attempts"] == 0
    receiver.respond = lambda call: Answer()
    client.resume_webhook("hook")
    eventually(lambda: len(client.deliveries("hook", status="delivered")) == 2)


def test_a_private_address_is_not_called(client, api, receiver):
    client.set_webhook("hook", url=f"http://localhost:{receiver.port}")
    api.start("identity")
    assert "HWE_ALLOW_HOSTS" in failed_attempt(client)["last_error"]
    assert receiver.count == 0


def test_a_receiver_that_hangs_delays_no_other(client, api, receiver):
    with Bookings() as stuck:
        stuck.hang()
        client.set_webhook("stuck", url=stuck.url, event_types=["news"])
        client.set_webhook("hook", url=receiver.url)
        api.start("announce", count=300)
        stuck.wait_for_calls(MAX_IN_FLIGHT_PER_WEBHOOK)
        api.start("identity")
        receiver.wait_for_calls(2, timeout=10)
        assert stuck.count == MAX_IN_FLIGHT_PER_WEBHOOK
        client.delete_webhook("stuck")


def test_deleting_a_run_or_a_webhook_leaves_no_delivery(server, client, api, receiver):
    webhook_id = client.set_webhook("hook", url=receiver.url)["webhook_id"]
    first, second = api.start("identity"), api.start("identity")
    first.output(), second.output()
    data(api.delete(first.path))
    assert [d["workflow_run_id"] for d in client.deliveries("hook")] == [second.id]
    client.delete_webhook("hook")
    assert not server.sql("select from deliveries where webhook_id = $1", webhook_id)


def test_workers_share_deliveries_and_a_killed_ones_are_sent_again(cluster, receiver):
    cluster.serve(worker=False, imports=WORKFLOWS)
    doomed = cluster.worker(imports=WORKFLOWS, env=ALLOWED)
    with cluster.client() as client:
        receiver.hang()
        client.set_webhook("hook", url=receiver.url, event_types=["news"])
        client.result(client.submit("announce", {"count": 100})["workflow_run_id"])
        receiver.wait_for_calls(MAX_IN_FLIGHT_PER_WEBHOOK)
        doomed.kill()
        cut_off = ids(receiver)
        for _ in range(2):
            cluster.worker(env=ALLOWED)
        receiver.wait_for_calls(3 * MAX_IN_FLIGHT_PER_WEBHOOK)
        receiver.release()
        eventually(lambda: len(client.deliveries("hook", status="pending")) <= len(cut_off))
        cluster.sql("update deliveries set due_at = now() where status = 'pending'")  # the lease
        eventually(lambda: len(client.deliveries("hook", status="delivered")) == 100)
    assert {call.json["data"]["payload"]["number"] for call in receiver.calls} == set(range(100))
    assert Counter(ids(receiver)) - Counter(set(ids(receiver))) == Counter(cut_off)
