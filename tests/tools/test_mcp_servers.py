"""Naming a server: its list, its hints, OAuth and stdio."""

import os
import signal
import sys
from contextlib import ExitStack

import pytest

from highway_engine.agents import parse_agent
from highway_engine.core.errors import Forbidden, InvalidInput
from highway_engine.core.registry import default_registry
from highway_engine.core.runs import RunInfo
from highway_engine.tools import McpServer, ToolInvocation, parse_tool_specs, run_tool
from highway_engine.tools.mcp import list_servers, with_listed
from highway_engine.tools.spec import ToolError
from tests.rig import mcp_servers
from tests.rig.mcp_servers import Bank, Library, serving


@pytest.fixture
def start(network, configure):
    """Serve on a loopback port, which is then the one private address that is allowed."""
    with ExitStack() as stack:

        def serve(server):
            served = stack.enter_context(serving(server.app))
            network.add("127.0.0.1", served, "127.0.0.1", served.port)
            configure(HWE_ALLOW_HOSTS=f"127.0.0.1:{served.port}")
            return served

        yield serve


@pytest.fixture
def tools_of(in_step):
    async def discover(*servers):
        declared = parse_tool_specs([server.declare(default_registry) for server in servers])
        listed = with_listed(declared, await in_step(list_servers, declared))
        return {tool.name: tool for tool in listed}

    return discover


@pytest.fixture
def use(in_step):
    return lambda tool, **arguments: in_step(run_tool, ToolInvocation(tool, arguments))


async def test_every_page_is_read_and_hints_say_what_may_be_repeated(start, tools_of):
    tools = await tools_of(McpServer(start(Library()).url, exclude=["admin_*"]))
    assert {name: tool.is_repeatable for name, tool in tools.items()} == {
        "search": True,
        "version": True,
        "books_reserve": True,
        "borrow": False,
    }
    assert tools["search"].parameters["properties"] == {"words": {"type": "string"}}
    assert "(?!" in tools["borrow"].parameters["properties"]["email"]["description"]


async def test_a_hint_waives_confirmation_only_if_asked_to(start, tools_of):
    url, include = start(Library()).url, ["search", "borrow"]
    for waiver, expected in ({}, [True, True]), ({"confirm_read_only": False}, [False, True]):
        tools = await tools_of(McpServer(url, include=include, confirm=True, **waiver))
        assert [tool.confirm for tool in tools.values()] == expected


async def test_the_model_gets_the_text_as_written_and_the_structured_part(start, tools_of, use):
    library = Library()
    tools = await tools_of(McpServer(start(library).url, prefix="lib_"))
    assert await use(tools["lib_search"]) == {"text": "Emma; Persuasion", "structured": {"hits": 2}}
    assert await use(tools["lib_version"]) == "1.10"
    await use(tools["lib_books_reserve"])
    assert library.calls[-1] == "books.reserve"


async def test_a_misspelt_filter_and_a_clash_of_names_are_reported(start, tools_of):
    url = start(Library()).url
    with pytest.raises(ToolError, match=r"'serch'.*search"):
        await tools_of(McpServer(url, include=["serch"]))
    with pytest.raises(ToolError, match="prefix"):
        await tools_of(McpServer(url), McpServer(url, include=["search"]))


def oauth(issuer):
    secret = "{{secrets.bank}}"
    return {"issuer": issuer, "client_id": "engine", "client_secret": secret, "scopes": ["read"]}


async def test_a_token_is_fetched_once_renewed_and_never_shown(start, tools_of, use, vault):
    bank, vault["bank"] = Bank(), "open-sesame"
    served = start(bank)
    tools = await tools_of(McpServer(served.url, oauth=oauth(served.origin)))
    assert await use(tools["balance"]) == {"result": "12.50, says [secret]"}
    assert len(bank.issued) == 1
    bank.valid.clear()
    assert await use(tools["balance"]) == {"result": "12.50, says [secret]"}
    assert len(bank.issued) == 2


async def test_wrong_credentials_are_reported(start, tools_of, vault):
    served, vault["bank"] = start(Bank()), "wrong-secret"
    with pytest.raises(ToolError, match="invalid_client"):
        await tools_of(McpServer(served.url, oauth=oauth(served.origin)))


async def test_the_issuer_is_behind_the_outbound_guard(start, tools_of, vault, network):
    served, vault["bank"] = start(Bank()), "open-sesame"
    with serving(Bank().app) as unlisted, pytest.raises(ToolError, match="HWE_ALLOW_HOSTS"):
        await tools_of(McpServer(served.url, oauth=oauth(unlisted.origin)))
    assert ("127.0.0.1", unlisted.port) not in network.connections


async def test_a_process_gets_only_its_own_environment(tools_of, use, monkeypatch, step):
    monkeypatch.setenv("HWE_DATABASE_URL", "postgresql://private")
    server = McpServer(command=[sys.executable, "-P", mcp_servers.__file__], env={"SHELF": "A"})
    tool = (await tools_of(server))["environment"]
    assert await use(tool) == {"result": ["SHELF"]}
    step.run = RunInfo(step.run.id, "acme", "test", definition_id="stored")
    with pytest.raises(Forbidden):
        await use(tool)


async def test_a_run_keeps_its_own_process_until_that_dies(tools_of, use, step):
    server = McpServer(command=[sys.executable, "-P", mcp_servers.__file__])
    tool = (await tools_of(server))["process_id"]
    first = await use(tool)
    assert await use(tool) == first
    os.kill(first["result"], signal.SIGKILL)
    second = await use(tool)
    step.run = RunInfo("another", "acme", "test")
    assert len({each["result"] for each in (first, second, await use(tool))}) == 3


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ([sys.executable, "-c", "exit('No API key')"], "No API key"),
        ("no-such-server -v", "no-such"),
    ],
)
async def test_a_process_that_does_not_start_says_why(tools_of, command, cause):
    with pytest.raises(ToolError, match=cause):
        await tools_of(McpServer(command=command))


def test_a_definition_cannot_start_a_process():
    declared = McpServer(command="server").declare(default_registry)
    nested = {"name": "helper", "agent": {"tools": [declared]}}
    for tool in {"mcp": {"command": "server"}}, declared, nested:
        with pytest.raises(InvalidInput, match="cannot start a process"):
            parse_agent({"tools": [tool]}, default_registry)
