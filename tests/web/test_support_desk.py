"""The tutorial's site, as its customers and its supervisor use it."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx2
import pytest

from tests.agents.stage import Chat
from tests.rig import PATIENCE, eventually
from tests.rig.api import data
from tests.rig.cluster import ROOT
from tests.rig.model import Call, ModelServer
from tests.users.conftest import start

LARGE_REFUND = Call("refund", {"order_id": "A18", "amount": 240})


@contextmanager
def serving(cluster):
    command = [sys.executable, "-m", "uvicorn", "examples.support_desk.web:app"]
    command += ["--port", str(cluster.port), "--no-access-log"]
    with subprocess.Popen(command, env=cluster.env, cwd=ROOT, stderr=subprocess.PIPE) as site:
        try:
            assert any(b"Uvicorn running" in line for line in site.stderr)
            yield
        finally:
            site.terminate()
            log = site.communicate(timeout=PATIENCE)[1]
    assert b"Traceback" not in log


@pytest.fixture
def desk(cluster, tmp_path):
    url = f"http://127.0.0.1:{cluster.port}"
    cluster.url = f"{url}/agents/api/v1"

    def sign_in(name, password="tutorial"):
        options = {"base_url": cluster.url, "timeout": PATIENCE, "trust_env": False}
        client = stack.enter_context(httpx2.Client(**options))
        client.put(f"{url}/session/{name}", content=password)
        return client

    def supervise(*arguments):
        who = "--tenant-id", "shop", "--email", "you@example.com", "--role", "supervisor"
        token = cluster.hwe("rbac", "generate-token", *who).stdout.strip()
        done = cluster.hwe("approvals", *arguments, env={"API_TOKEN": token})
        assert done.returncode == 0, done.stderr
        return done.stdout

    with ExitStack() as stack, ModelServer() as model:
        cluster.env |= model.env("openai") | {"SHOP_DATABASE": str(tmp_path / "shop.db")}
        yield SimpleNamespace(url=url, model=model, sign_in=sign_in, supervise=supervise)


def new_chat(client):
    return Chat(client, start(client, "support_desk").id)


def test_customers_are_helped_remembered_and_kept_apart(desk, cluster):
    model = desk.model
    with serving(cluster):
        assert desk.sign_in("ada", "wrong").get("/workflows").status_code == 401
        ada, bob = desk.sign_in("ada"), desk.sign_in("bob")
        note = {"action": "remember", "key": "contact", "value": "by email"}
        model.script(Call("search_help", {"question": "returning?"}), Call("memory", note), "60.")
        assert new_chat(ada).say("How long can I return it? Write by email.") == "60."
        assert "60 on the gold plan" in model.requests[1].last["content"]

        model.script(LARGE_REFUND, "I have asked.", "Not yet.")
        chat = new_chat(ada)
        chat.say("Refund my espresso machine")
        assert all(w in model.requests[-1].messages[0]["content"] for w in ("Ada", "by email"))
        assert chat.say("Any news?") == "Not yet."
        key = chat.wait_event("approval_requested")["approval_key"]
        assert ada.post(f"/approvals/{key}/approve").status_code in (403, 404)

        assert bob.get(chat.path).status_code == 404
        model.script(Call("refund", {"order_id": "A17", "amount": 35}), "It is not yours.")
        theft = new_chat(bob)
        theft.say("Refund A17")
        theft.approve()
        assert theft.turn(2) == "answered"
        assert "no order A17" in model.requests[-1].last["content"]
        assert "by email" not in json.dumps(model.requests[-1].messages)

    with serving(cluster):
        model.script(Call("my_orders", {}), "You get $200.")
        desk.supervise("approve", key, "--arguments", '{"amount": 200}')
        eventually(lambda: chat.messages("assistant")[-1]["content"] == "You get $200.")
        refunds = [order["refunded"] for order in json.loads(model.requests[-1].last["content"])]
        assert refunds == [None, 200]
        (found,) = data(ada.get("/workflows?q=espresso"))["workflows"]
        assert found["workflow_run_id"] == chat.id
        ada.delete(f"{desk.url}/session")
        assert ada.get("/workflows").status_code == 401


@pytest.mark.slow
def test_the_page_takes_a_photo_and_both_kinds_of_refund(desk, cluster, visit):
    from playwright.sync_api import expect

    from tests.web.browser import accessibility_faults, button

    def say(text):
        page.get_by_label("Message").fill(text)
        button(page, "Send").click()

    with serving(cluster):
        page = visit(desk.url)
        page.get_by_label("Name").fill("ada")
        page.get_by_label("Password").fill("tutorial")
        button(page, "Sign in").click()
        expect(page.get_by_label("Message")).to_be_visible()  # the reload would drop a chosen file
        thread = page.get_by_role("log")

        desk.model.script(Call("refund", {"order_id": "A17", "amount": 35}), "It is refunded.")
        photo = {"name": "kettle.png", "mimeType": "image/png", "buffer": page.screenshot()}
        page.get_by_label("Files").set_input_files(photo)
        say("My <b>kettle</b> came broken")
        button(page, "Yes").click()
        expect(thread).to_contain_text("It is refunded.")
        assert "data:image/png" in json.dumps(desk.model.requests[0].body)

        desk.model.script(LARGE_REFUND, "I have asked my supervisor.", "They said no.")
        say("And the espresso machine")
        expect(thread).to_contain_text("I have asked my supervisor.")
        expect(thread).to_contain_text("Waiting for a supervisor")
        (approval,) = json.loads(desk.supervise("list", "--json"))
        desk.supervise("reject", approval["approval_key"])
        expect(thread).to_contain_text("They said no.")

        before = thread.inner_text()
        page.get_by_role("link", name="New conversation").click()
        page.get_by_role("link", name="My <b>kettle</b> came broken").click()
        expect(thread).to_have_text(before, use_inner_text=True)
        assert accessibility_faults(page) == []
