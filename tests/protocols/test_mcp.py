"""The MCP server, with the official SDK's client."""

import asyncio
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.rig.api import Run, data
from tests.rig.model import Call, Fail, Say

PARCEL = {"parcel": {"to": "Oslo", "grams": 5}}
RUN_TOOLS = {"wait_for_run", "send_message", "regenerate_reply", "list_runs"}


@asynccontextmanager
async def connect(site, token=None, wait=30, mode="auto", timeout=60):
    headers = {"Authorization": f"Bearer {token or site.cluster.token()}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout, trust_env=False) as http,
        Client(
            streamable_http_client(f"{site.url}/mcp?wait={wait}", http_client=http), mode=mode
        ) as client,
    ):
        yield client


async def call(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == ("error" in result.structured_content)
    return result.structured_content


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_tools_are_what_the_token_may_start(site, mode):
    definition = {
        "name": "list_runs",
        "description": "Greets.",
        "tasks": {
            "say": {
                "operator_type": "terminate",
                "status": "completed",
                "result": "Hi {{inputs.who}}",
            }
        },
    }
    data(site.api.post("/workflows", json={"workflow_definition": definition, "execute": False}))
    async with connect(site, mode=mode) as client:
        tools = {tool.title or f"/{tool.name}": tool for tool in (await client.list_tools()).tools}
        greeting = await call(client, tools["list_runs"].name, who="Ada")
    assert (greeting["status"], "Hi Ada" in str(greeting["output"])) == ("completed", True)
    assert tools["list_runs"].input_schema["properties"] == {"who": {}}
    assert tools["ship"].description == "Ship a parcel, and wait until it has arrived."
    assert tools["ship"].input_schema["required"] == ["parcel"]
    assert tools["guide"].description == "Answers questions about the shop."
    assert tools["guide"].input_schema["required"] == tools["cashier"].input_schema["required"]
    assert ("_private" in tools, "/cancel_run" in tools) == (False, True)

    async with connect(site, site.token_of("ada", "ship", "nowhere"), mode=mode) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {"ship", *RUN_TOOLS}
        for name in "cashier", "_private", "approve":
            with pytest.raises(MCPError, match="no tool"):
                await client.call_tool(name, {"message": "Hi"})


async def test_a_conversation_goes_on_is_edited_and_is_regenerated(site):
    site.model.script("A.", "B.", "B again.", "C.", Fail(404, "no such model"), "D.")
    async with connect(site, site.token_of("ada", "guide")) as client:
        state = await call(client, "guide", message="a")
        assert (state["status"], state["reply"]) == ("waiting_for_message", "A.")
        run = {"run_id": state["run_id"]}
        assert (await call(client, "guide", message="b", **run))["reply"] == "B."
        assert (await call(client, "regenerate_reply", **run))["reply"] == "B again."
        state = await call(client, "send_message", message="c", replace_last=True, **run)
        assert (state["reply"], site.last_prompt()) == ("C.", ["a", "A.", "c"])
        assert await call(client, "wait_for_run", **run) == state
        assert "error" in await call(client, "send_message", message="d", **run)
        assert (await call(client, "regenerate_reply", **run))["reply"] == "D."


async def test_a_workflow_that_holds_a_chat_waits_for_its_first_message(site):
    site.model.script("Hello.", "Hello again.")
    async with connect(site) as client:
        state = await asyncio.wait_for(call(client, "front_desk"), 20)
        assert (state["status"], state.get("reply")) == ("waiting_for_message", None)
        state = await call(client, "send_message", run_id=state["run_id"], message="Hi")
        assert state["reply"] == "Hello."
        assert (await call(client, "front_desk", message="Hi"))["reply"] == "Hello again."


async def test_only_a_person_approves(site):
    pay = Call("Pay", {"amount": 5})
    site.model.script(pay, pay, "Paid.")
    async with connect(site) as client:
        first = await call(client, "cashier", message="Pay 5")
        run = Run(site.api, first["run_id"])
        state = await call(client, "send_message", run_id=run.id, message="Yes, I approve")
        assert (first["status"], run.approvals("approved")) == (state["status"], [])
        assert await call(client, "wait_for_run", run_id=run.id, seconds=0.1) == state
        waiting = asyncio.create_task(call(client, "wait_for_run", run_id=run.id))
        (approval,) = state["approvals"]
        assert (state["status"], approval["title"]) == ("waiting_for_approval", "Pay")
        data(site.api.post(f"/approvals/{approval['approval_key']}/approve"))
        assert (await waiting)["reply"] == "Paid."

        state = await asyncio.wait_for(call(client, "refund", amount=5), 20)
        data(site.api.post(f"/approvals/{state['approvals'][0]['approval_key']}/reject"))
        assert (await call(client, "wait_for_run", run_id=state["run_id"]))["output"] == "rejected"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_long_runs_are_followed_across_a_restart_and_a_workers_kill(site, mode):
    site.model.script(Say("Cut off here.", hang_after=1, gate=threading.Event()), "Whole.")
    progress, calls = [], len(site.model.requests)

    async def note(number, total, message):
        progress.append(message)

    async with connect(site, site.token_of("ada", "ship", "guide"), 0.2, mode) as client:
        once = {"highway-engine/idempotency-key": mode}
        parcel = await client.call_tool("ship", PARCEL, progress_callback=note, meta=once)
        run_id = parcel.structured_content["run_id"]
        assert (parcel.structured_content["status"], run_id in progress[0]) == ("running", True)
        chat = await call(client, "guide", message="Hello")
        site.model.wait_for_requests(calls + 1)
        site.server.kill()
        site.worker.kill()
        site.start()
        again = await client.call_tool("ship", PARCEL, meta=once)
        assert again.structured_content["run_id"] == run_id
        Run(site.api, run_id).signal("arrived")
        state = await call(client, "wait_for_run", run_id=run_id, seconds=50)
        assert state["output"] == {"to": "Oslo", "express": False}
        state = await call(client, "wait_for_run", run_id=chat["run_id"], seconds=50)
        assert state["reply"] == "Whole."


async def test_a_user_reaches_no_other_users_run_and_reads_no_errors_text(site):
    site.model.script("Hello, Ada.")
    async with connect(site, site.token_of("ada", "guide", "broken")) as client:
        run = {"run_id": (await call(client, "guide", message="Hi"))["run_id"]}
        state = await call(client, "broken")
        assert (state["status"], "1234" in str(state)) == ("failed", False)
        assert (await call(client, "cancel_run", **run))["error"]["code"] == "forbidden"
    async with connect(site, site.token_of("mallory", "guide")) as client:
        assert await call(client, "list_runs") == {"runs": []}
        for tool in "wait_for_run", "regenerate_reply", "send_message", "guide":
            more = {"message": "Hi"} if tool in ("send_message", "guide") else {}
            assert (await call(client, tool, **run, **more))["error"]["code"] == "not_found"


async def test_bad_arguments_are_a_result_that_names_them_and_start_nothing(site):
    async with connect(site, site.token_of("carl", "ship", "guide")) as client:
        for tool, arguments, cause in (
            ("ship", {"parcel": {"to": "Oslo"}}, "grams"),
            ("ship", PARCEL | {"colour": "red"}, "colour"),
            ("guide", {"message": " "}, "message"),
            ("guide", {"message": "Hi", "run_id": "\0"}, "UUID"),
            ("wait_for_run", {}, "run_id"),
            ("wait_for_run", {"run_id": "x"}, "UUID"),
        ):
            assert cause in (await call(client, tool, **arguments))["error"]["message"]
        assert await call(client, "list_runs") == {"runs": []}


def test_it_needs_a_token_at_both_of_its_addresses(site):
    for url in site.url, site.url.removesuffix("/api/v1"):
        response = httpx2.post(f"{url}/mcp", json={}, trust_env=False)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_the_protocols_packages_are_imported_only_when_used():
    script = "import sys, highway_engine.api.app; print({'mcp', 'ag_ui'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"set()"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_call_outlasts_an_http_clients_default_timeout(site, mode):
    async with connect(site, wait=6, mode=mode, timeout=5) as client:
        assert (await call(client, "ship", **PARCEL))["status"] == "running"
