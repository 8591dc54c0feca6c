import asyncio
import json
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
from mcp.types import ImageContent, ResourceLink
from starlette.responses import Response

from highway_engine.core.errors import Interrupted
from highway_engine.outbound import Blocked, Unreachable
from highway_engine.tools.spec import ToolError, UnreadableResult
from tests.rig import eventually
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

    @server.tool(structured_output=False)
    def chart():
        link = ResourceLink(name="week", uri="https://example.com/week.csv")
        return [link, ImageContent(data="AAAA", mime_type="image/png")]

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


async def test_a_link_is_named_and_an_image_is_stored(call, weather, vault):
    shown = "[resource_link: week https://example.com/week.csv]\n[image: image/png]"
    stored = {"file_id": "0", "media_type": "image/png", "name": "", "size": 3}
    assert await call(weather("chart")) == {"result": shown, "files": [stored]}
    assert [file.data for file in vault.files] == [b"\0\0\0"]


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


SHOP = {"mcp": {"url": "http://shop.test/mcp"}, "timeout": 20}
EVENTS = {"Content-Type": "text/event-stream"}
PRIMER = b"id: 1\nretry: 1\ndata:\n\n"


def with_sessions(on_call):
    """A server by hand, for what the SDK's would not do."""

    def respond(got):
        method = got.json.get("method") if got.body else None
        if method == "initialize":
            about = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
            about["serverInfo"] = {"name": "shop", "version": "1"}
            answer = {"jsonrpc": "2.0", "id": got.json["id"], "result": about}
            return Answer(answer, headers={"Mcp-Session-Id": "s1"})
        if method == "tools/call" or got.method == "GET":
            return on_call(got)
        return Answer(status=400 if method == "server/discover" else 202)

    return respond


def event(**message):
    return f"data: {json.dumps({'jsonrpc': '2.0', **message})}\n\n".encode()


def done(shop):
    (asked,) = [got for got in shop.calls if b"tools/call" in got.body]
    return event(id=asked.json["id"], result={"content": [{"type": "text", "text": "done"}]})


async def test_server_that_goes_away_after_taking_the_call_may_have_acted(call, shop, monkeypatch):
    async def refuse(*_):
        raise httpcore2.ConnectError("refused")

    def go_away(got):
        monkeypatch.setattr("highway_engine.outbound.transport.connect", refuse)
        return Answer(PRIMER, headers=EVENTS)

    shop.respond = with_sessions(go_away)
    with pytest.raises(Interrupted):
        await call(SHOP)


async def test_server_may_ask_mid_call_and_leave_its_stream_open(call, shop):
    finished = threading.Event()

    def stream():
        asked = shop.count
        yield event(id="p", method="ping")
        eventually(lambda: any(b'"result"' in got.body for got in shop.calls[asked:]))
        yield done(shop)
        finished.wait(60)

    shop.respond = with_sessions(lambda _: Answer(stream(), headers=EVENTS))
    assert await call(SHOP) == "done"
    finished.set()


async def test_broken_stream_is_resumed_and_only_the_call_has_the_key(call, shop, step):
    broken = Answer(PRIMER, headers=EVENTS | {"Content-Length": 1000})
    shop.respond = with_sessions(
        lambda got: Answer(done(shop), headers=EVENTS) if got.method == "GET" else broken
    )
    assert await call(SHOP) == "done"
    assert list(filter(None, shop.keys)) == [step.idempotency_key]


@pytest.mark.parametrize(
    ("answer", "repeatable", "error", "retryable"),
    [
        (Answer(status=404), False, ToolError, True),
        (Answer(status=503), True, ToolError, True),
        (Answer(status=503), False, Interrupted, True),
        (Answer(status=202), False, Interrupted, True),
        (Answer(b"<p>Done</p>"), False, Interrupted, True),
        (Answer(b":" * 9 * 2**20, headers=EVENTS), True, UnreadableResult, False),
    ],
)
async def test_what_an_answer_with_no_result_means(
    call, shop, answer, repeatable, error, retryable
):
    shop.respond = with_sessions(lambda _: answer)
    with pytest.raises(error) as raised:
        await call(SHOP | {"repeatable": repeatable})
    assert raised.value.retryable == retryable


async def test_internal_error_may_follow_the_action(call, shop):
    def fail(got):
        return Answer(event(id=got.json["id"], error={"code": -32603, "message": "x"}), 200, EVENTS)

    shop.respond = with_sessions(fail)
    with pytest.raises(Interrupted):
        await call(SHOP)


async def test_busy_handshake_is_tried_again_for_any_tool(call, shop):
    shop.respond = lambda _: Answer(status=503)
    with pytest.raises(ToolError) as raised:
        await call(SHOP | {"repeatable": False})
    assert raised.value.retryable
