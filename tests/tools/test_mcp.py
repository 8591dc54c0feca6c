import asyncio
import logging
import socket
import threading
from types import SimpleNamespace

import httpcore2
import pytest
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError as Refused
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import Response

from highway_engine.core.errors import Interrupted
from highway_engine.outbound import Blocked, Unreachable
from highway_engine.tools.spec import ToolError
from tests.rig.bookings import Answer

URL = "http://mcp.test/mcp"


def weather_app():
    server = MCPServer("weather")

    @server.tool()
    def forecast(city: str) -> dict[str, str]:
        if city == "Atlantis":
            raise Refused("No such city")
        return {"city": city, "sky": "clear"}

    @server.tool()
    def whoami(ctx: Context) -> dict[str, str]:
        headers = ctx.request_context.request.headers
        return {name: headers[name] for name in ("authorization", "idempotency-key")}

    @server.tool()
    async def ponder() -> str:
        await asyncio.sleep(60)

    security = TransportSecuritySettings(allowed_hosts=["mcp.test"])
    return server.streamable_http_app(transport_security=security)


def without_discovery(app):
    """As an older server, which knows only the handshake and its sessions."""

    async def older(scope, receive, send):
        is_probe = (b"mcp-method", b"server/discover") in scope.get("headers", [])
        await (Response(status_code=400) if is_probe else app)(scope, receive, send)

    return older


@pytest.fixture(scope="module", params=["current", "older"])
def server(request):
    """A real server, made with the official SDK."""
    app = weather_app() if request.param == "current" else without_discovery(weather_app())
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        yield SimpleNamespace(port=listener.getsockname()[1])
        web.should_exit = True
        thread.join()


@pytest.fixture
def weather(network, server):
    network.add("mcp.test", server)
    return lambda tool, **more: {"mcp": {"url": URL, "tool": tool} | more}


async def test_call(call, weather):
    assert await call(weather("forecast"), city="Oslo") == {"city": "Oslo", "sky": "clear"}


@pytest.mark.parametrize(("tool", "words"), [("forecast", "No such city"), ("nope", "nope")])
async def test_servers_error_goes_to_the_model(call, weather, tool, words):
    with pytest.raises(ToolError, match=words):
        await call(weather(tool), city="Atlantis")


async def test_secret_is_sent_but_neither_returned_nor_logged(call, weather, vault, step, caplog):
    caplog.set_level(logging.INFO)
    vault["token"] = "tok-123"
    headers = {"Authorization": "Bearer {{secrets.token}}"}
    result = await call(weather("whoami", headers=headers, url=URL + "?key={{secrets.token}}"))
    assert result == {"authorization": "Bearer [secret]", "idempotency-key": step.idempotency_key}
    ours = [record for record in caplog.records if not record.name.startswith("uvicorn")]
    assert not any("tok-123" in record.getMessage() for record in ours)


async def test_unanswered_call_has_an_unknown_outcome(call, weather):
    with pytest.raises(Interrupted):
        await call(weather("ponder") | {"timeout": 2})


async def test_failed_handshake_means_that_nothing_was_done(call, shop):
    shop.respond = lambda _: None
    with pytest.raises(Unreachable):
        await call({"mcp": {"url": "http://shop.test/mcp"}})
    assert not any(b"tools/call" in received.body for received in shop.calls)


async def test_refused_credentials_are_named(call, shop):
    shop.respond = lambda _: Answer({"error": "bad token"}, 401)
    with pytest.raises(ToolError, match=r"401.*bad token"):
        await call({"mcp": {"url": "http://shop.test/mcp"}})


async def test_private_server_is_refused(call, shop, network):
    with pytest.raises(Blocked):
        await call({"mcp": {"url": shop.url}})
    assert network.connections == []


async def test_server_that_goes_away_after_taking_the_call_may_have_acted(call, shop, monkeypatch):
    async def refuse(*_):
        raise httpcore2.ConnectError("refused")

    def respond(got):
        if got.json["method"] == "initialize":
            about = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
            about["serverInfo"] = {"name": "shop", "version": "1"}
            return Answer({"jsonrpc": "2.0", "id": got.json["id"], "result": about})
        if got.json["method"] == "tools/call":
            monkeypatch.setattr("highway_engine.outbound.transport.connect", refuse)
            resumable = b"id: 1\nretry: 1\ndata:\n\n"
            return Answer(resumable, headers={"Content-Type": "text/event-stream"})
        return Answer(status=400 if "id" in got.json else 202)

    shop.respond = respond
    with pytest.raises(Interrupted):
        await call({"mcp": {"url": "http://shop.test/mcp"}, "timeout": 10})
