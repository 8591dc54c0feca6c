"""A thousand replies stream at once, with default settings."""

import asyncio
import json
import resource

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.agents.stage import definition
from tests.rig.model_wires import OpenAI

REPLIES = 1000
WORDS = [f"{number} " for number in range(20)]


@pytest.fixture
def many_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 4 * REPLIES), limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.slow
async def test_a_thousand_replies_are_open_at_once_and_each_arrives_whole(cluster, many_files):
    wire, everyone = OpenAI(), asyncio.Barrier(REPLIES)
    all_have_begun = asyncio.Event()

    async def model(request):
        """No reply goes on until every client has seen the beginning of its own."""
        name = (await request.json())["messages"][-1]["content"]
        await (response := web.StreamResponse()).prepare(request)
        for word in [name, *WORDS]:
            chunk = {"choices": [{"delta": {"content": word}}]}
            await response.write(wire.frame(chunk).encode())
            await all_have_begun.wait()
            await asyncio.sleep(0.02)
        await response.write(wire.frame({"choices": [{"finish_reason": "stop"}]}).encode())
        return response

    async def chat(http, url, name):
        async with http.post(f"{url}/workflows", json={"workflow_name": agent["name"]}) as started:
            path = f"{url}/workflows/{(await started.json())['data']['workflow_run_id']}"
        update = {"update_name": "user_message", "update_payload": {"message": name}}
        text = ""
        async with http.post(f"{path}/updates/stream", json=update) as stream:
            async for line in stream.content:
                if not (line.startswith(b"data:") and b'"event_type":"message_delta"' in line):
                    continue
                text += json.loads(line[5:])["payload"]["text"]
                if text == name:
                    await everyone.wait()
                    all_have_begun.set()
        assert text == name + "".join(WORDS)

    agent, app = definition(), web.Application()
    app.router.add_post("/chat/completions", model)
    async with Server(app, backlog=REPLIES) as server:
        cluster.serve(env={"HWE_MODEL": "openai/any", "OPENAI_BASE_URL": str(server.make_url(""))})
        with cluster.api("acme") as api:
            api.start(agent)
        connector = aiohttp.TCPConnector(limit=0)
        login = {"Authorization": api.headers["Authorization"]}
        async with aiohttp.ClientSession(connector=connector, headers=login) as http:
            url = str(api.base_url).rstrip("/")
            await asyncio.gather(*(chat(http, url, f"Chat{number}:") for number in range(REPLIES)))
