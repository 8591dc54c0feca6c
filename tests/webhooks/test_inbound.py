import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx2
import pytest
from click.testing import CliRunner
from standardwebhooks import Webhook

from highway_engine.cli import main
from highway_engine.core.access import Permission
from highway_engine.core.errors import Conflict
from highway_engine.store.tenants.webhooks import MAX_WEBHOOKS
from highway_engine.webhooks.signatures import new_secret
from tests.rig.api import Api, Run, data


@pytest.fixture
def send(server):
    """Signs as the official library does. It has no token."""

    def send(hook, message, id="msg_1", age=0, secret=None, tail=""):
        at, body = datetime.now(UTC) - timedelta(seconds=age), json.dumps(message)
        headers = {
            "webhook-id": id,
            "webhook-timestamp": str(int(at.timestamp())),
            "webhook-signature": "v1a,x "
            + Webhook(secret or hook["secrets"][0]).sign(id, at, body),
        }
        return sender.post(hook["path"], content=body + tail, headers=headers)

    with httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False) as sender:
        yield send


def test_each_message_starts_one_run(client, api, send):
    hook = client.set_webhook("orders", workflow="on_event")
    first, again, second = (data(send(hook, {"n": 1}, id)) for id in ("a", "a", "b"))
    assert first == again != second
    assert Run(api, first["workflow_run_id"]).output() == {"n": 1}
    assert len(list(client.runs())) == 2


def test_a_message_signals_the_run_that_it_names_once(server, client, api, send):
    hook = client.set_webhook("paid", signal="say", workflow="chat", run_id_field="meta.run")
    run = api.start("chat")
    message = {"meta": {"run": run.id}}
    assert [send(hook, message).status_code for _ in range(2)] == [202, 202]
    run.signal("end")
    assert run.output() == [message]
    assert send(hook, message, "late").status_code == 409
    assert "`meta.run`" in send(hook, {"meta": []}).json()["message"]
    with server.api("somebody else") as other:
        for stranger in (other.start("chat"), api.start("stubborn")):
            assert send(hook, {"meta": {"run": stranger.id}}).status_code == 404


def test_a_users_message_brings_its_files(client, api, send):
    hook = client.set_webhook("mail", signal="user_message", run_id_field="run")
    run = api.start("chat")
    ours, kims = (client.upload(b"Hi", "text/plain", user_id=who) for who in (None, "kim"))
    assert send(hook, {"run": run.id, "attachments": [kims.file_id]}).status_code == 404
    data(send(hook, {"run": run.id, "attachments": [ours.file_id]}))
    (file,) = run.wait_event("signal_received")["payload"]["$attachments"]
    assert file["file_id"] == ours.file_id


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"secret": new_secret()}, "does not match"),
        ({"tail": " "}, "does not match"),
        ({"age": 400}, "300 s"),
        ({"age": -400}, "300 s"),
        ({"id": ""}, "needs the headers"),
    ],
)
def test_a_badly_signed_message_starts_nothing(client, send, fault, cause):
    response = send(client.set_webhook("orders", workflow="on_event"), {}, **fault)
    assert response.status_code == 401
    assert cause in response.json()["message"]
    assert list(client.runs()) == []


def test_secrets_last_until_they_are_replaced(client, send):
    hook = client.set_webhook("orders", workflow="on_event")
    assert client.set_webhook("orders", workflow="on_event") == hook
    assert hook["secrets"][0] not in json.dumps(client.webhooks())
    with pytest.raises(Conflict, match="another kind"):
        client.set_webhook("orders", signal="say")
    fresh = new_secret()
    client.set_webhook("orders", workflow="on_event", secrets=[fresh, *hook["secrets"]])
    assert send(hook, {}).status_code == send(hook, {}, secret=fresh).status_code == 202
    client.set_webhook("orders", workflow="on_event", secrets=[fresh])
    assert send(hook, {}).status_code == 401


def test_only_an_active_inbound_webhook_takes_messages(client, send, receiver):
    hook = client.set_webhook("orders", workflow="on_event")
    client.pause_webhook("orders")
    assert client.set_webhook("orders", workflow="on_event")["is_active"] is False
    assert send(hook, {}).status_code == 503
    outbound = client.set_webhook("out", url=receiver.url)
    for webhook_id in (outbound["webhook_id"], uuid4()):
        assert send(outbound | {"path": f"/api/v1/hooks/{webhook_id}"}, {}).status_code == 404


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "Give `url`"),
        ({"url": "shop.test"}, "http://"),
        ({"url": "http://shop.test", "signal_name": "a"}, "not both"),
        ({"url": "http://shop.test", "events": ["a"]}, "unknown field"),
        ({"signal_name": "$approval_resolved:1"}, "engine's own"),
        ({"signal_name": "a", "secrets": ["hunter2"]}, "base64"),
        ({"workflow_name": "nope"}, "no workflow"),
    ],
)
def test_a_bad_webhook_is_refused(api, body, cause):
    assert cause in api.put("/webhooks/bad", json=body).json()["message"]


def test_a_webhook_grants_nothing_that_its_maker_lacks(server, receiver):
    with Api(server.url, server.new_token("weak", [Permission.MANAGE_WORKFLOWS])) as api:
        for body in ({"url": receiver.url}, {"signal_name": "a"}, {"workflow_name": "chat"}):
            assert api.put("/webhooks/sly", json=body).status_code == 403


def test_webhooks_are_limited_in_number(api):
    answers = [
        api.put(f"/webhooks/{n}", json={"signal_name": "a"}) for n in range(MAX_WEBHOOKS + 1)
    ]
    assert [answer.status_code for answer in answers] == [200] * MAX_WEBHOOKS + [429]
    data(api.put("/webhooks/0", json={"signal_name": "b"}))


def test_the_command(server, receiver):
    def hwe(*arguments, input=None):
        env = {"API_URL": server.url, "API_TOKEN": server.token("terminal")}
        result = CliRunner().invoke(main, ["webhooks", *arguments], input, env)
        assert result.exit_code == 0, result.output
        return result.output

    secret = new_secret()
    shown = hwe("set", "in", "--workflow", "on_event", "--secret-stdin", input=f"{secret}\r\n")
    assert f"{server.url}/hooks/" in shown
    assert secret in shown
    hwe("set", "out", "--url", f"{receiver.url}/private", "--event", "workflow_started")
    hwe("pause", "out")
    with server.api("terminal") as api:
        assert api.start("identity").id in hwe("deliveries", "out", "--status", "pending")
    assert f"paused  sends workflow_started to {receiver.url}\n" in hwe("list")
    hwe("resume", "out")
    receiver.wait_for_calls()
    assert hwe("retry", "out") == "Queued 0 again.\n"
    hwe("delete", "out")
    assert [webhook["name"] for webhook in json.loads(hwe("list", "--json"))] == ["in"]
