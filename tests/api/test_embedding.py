"""The engine inside a FastAPI application that uvicorn serves, with the application's sign-in."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount

from highway_engine import EngineApp, Registry, User
from highway_engine.settings import Settings
from tests.rig import PATIENCE, eventually
from tests.rig.api import Api, data
from tests.rig.cluster import ROOT
from tests.rig.model import Call, ModelServer

API = "/agents/api/v1"


@pytest.fixture(scope="module")
def model():
    with ModelServer() as model:
        yield model


@contextmanager
def serving(cluster, model):
    command = ["-m", "uvicorn", "examples.embedded_app:app", f"--port={cluster.port}"]
    with subprocess.Popen([sys.executable, *command], cwd=ROOT, env=cluster.env | model.env()) as p:

        def is_up():
            with suppress(httpx2.TransportError):
                return httpx2.get(f"http://127.0.0.1:{cluster.port}/agents/ping").is_success

        try:
            eventually(is_up)
            yield p
        finally:
            p.kill()


@pytest.fixture(scope="module")
def host(new_cluster, model):
    with new_cluster() as cluster, serving(cluster, model):
        yield cluster


def browser(cluster):
    client = httpx2.Client(base_url=f"http://127.0.0.1:{cluster.port}", timeout=PATIENCE)
    return client, client.post("/login").json()


def start(client, **options):
    return client.post(f"{API}/workflows", json={"workflow_name": "account"}, **options)


def test_the_signed_in_user_reaches_the_tools_and_only_their_own_chats(host, model):
    (first, user_id), (second, _) = browser(host), browser(host)
    model.script(Call("my_plan", {}), "You pay nothing.")
    run = f"{API}/workflows/{data(start(first))['workflow_run_id']}"
    message = {"update_name": "user_message", "update_payload": {"message": "My plan?"}}
    reply = data(first.post(f"{run}/updates", json=message))["result"]["response"]
    assert reply == {"response": "You pay nothing."}
    assert f"{user_id} is on the free plan." in first.get(f"{run}/events").text
    assert second.get(run).status_code == 404
    assert first.get(f"{API}/tokens").status_code == 403
    assert first.post(f"{API}/workflows", json={"workflow_name": "other"}).status_code == 403
    first.post("/logout")
    assert first.get(run).status_code == 401


def test_the_sign_in_serves_the_ai_sdk_and_mcp_too(host, model):
    (first, _), (second, _) = browser(host), browser(host)
    model.script("Hello, page.", "Hello, assistant.")
    message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    reply = first.post(f"{API}/ai-sdk/account", json={"id": "t", "messages": [message]})
    assert '"finish"' in reply.text
    assert len(data(first.get(f"{API}/ai-sdk/account/t/messages"))["messages"]) == 2
    assert data(second.get(f"{API}/ai-sdk/account/t/messages"))["messages"] == []
    params = {"name": "account", "arguments": {"message": "Hi"}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"accept": "application/json, text/event-stream"}
    assert "Hello, assistant." in first.post(f"{API}/mcp", json=call, headers=headers).text


def test_the_engines_tokens_work_and_its_paths_include_the_mount(host):
    with Api(f"http://127.0.0.1:{host.port}{API}", host.token("shop")) as api:
        assert data(api.get("/tokens"))["tokens"]
        assert api.get("/openapi.json").json()["servers"] == [{"url": API}]
        assert api.get("/absent").json()["code"] == "not_found"
        assert api.get("/console/console.js").is_success


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://other.example", "sec-fetch-site": "cross-site"}, 403),
        ({"origin": "http://127.0.0.1:1", "sec-fetch-site": "same-site"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "https://behind-a-proxy.example", "sec-fetch-site": "same-origin"}, 201),
        ({"origin": "https://shop.example", "host": "shop.example"}, 201),
    ],
)
def test_another_sites_page_cannot_act_with_the_users_cookie(host, headers, status):
    assert start(browser(host)[0], headers=headers).status_code == status


def test_an_open_stream_does_not_hold_up_the_servers_shutdown(cluster, model):
    with serving(cluster, model) as server:
        client, _ = browser(cluster)
        run_id = data(start(client))["workflow_run_id"]
        with client.stream("GET", f"{API}/workflows/{run_id}/events/stream") as stream:
            lines = stream.iter_lines()
            next(lines)
            server.terminate()
            server.wait(PATIENCE)
    assert cluster.sql("select owner from runs") == [(None,)]


async def test_a_plain_sign_in_may_refuse_and_must_name_somebody(database_url):
    def sign_in(request):
        if (name := request.headers["authorization"].removeprefix("Bearer ")) == "banned":
            raise HTTPException(403, "Banned.")
        return User(request.app.state.users.get(name), workflows=[])

    settings = Settings(database_url=database_url)
    engine = EngineApp(
        tenant_id="shop", sign_in=sign_in, worker=False, settings=settings, registry=Registry()
    )
    app = Starlette(routes=[Mount("/agents", engine)])
    app.state.users = {"known": "u1"}
    client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://shop")

    async def status(name):
        headers = {"authorization": f"Bearer {name}"}
        return (await client.get(f"{API}/workflows", headers=headers)).status_code

    assert await status("known") == 503
    async with engine.lifespan():
        found = await asyncio.gather(*map(status, ["known", "banned", "unknown"]))
    assert found == [200, 403, 400]
