"""The `mcp` body: one tool of a server that speaks Streamable HTTP. No process is ever started."""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

import httpx2

from highway_engine.core.errors import EngineError, Interrupted
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.outbound import Unreachable, fetch
from highway_engine.outbound.fetch import DEFAULT_TIMEOUT
from highway_engine.tools.http import Endpoint, response_value, status_error
from highway_engine.tools.secrets import excerpt
from highway_engine.tools.spec import McpBody, ToolCall, ToolError

if TYPE_CHECKING:
    from mcp.types import CallToolResult

# The SDK logs the URL that it is given, and the real one can hold a secret.
_STAND_IN_URL = "http://mcp.invalid/"


class _Relay(httpx2.AsyncBaseTransport):
    """Carries each of the SDK's messages through `fetch`, with its guard and its caps."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self.failure: EngineError | None = None
        """Why the call, or the latest message before it, failed. The SDK would blur that."""
        self._has_called = False

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # one call needs no standing stream of notifications
        endpoint, content = self._endpoint, await request.aread()
        is_call = bool(content) and decode(content).get("method") == "tools/call"
        # What follows the call, such as resuming its stream, cannot show that it did nothing.
        decides = is_call or (request.method == "POST" and not self._has_called)
        self._has_called |= is_call
        own = {k: v for k, v in request.headers.items() if k not in ("host", "accept-encoding")}
        try:
            response = await fetch(
                request.method,
                endpoint.url,
                headers=own | endpoint.headers,
                content=content,
                timeout=5 if request.method == "DELETE" else self._timeout,
            )
        except EngineError as error:
            self.failure = error if decides else self.failure
            return httpx2.Response(503)
        if decides and response.is_success:
            self.failure = None
        elif decides:
            self.failure = status_error(response, response_value(response), repeatable=False)
        response.headers.pop("location", None)
        return response


async def run_mcp(body: McpBody, call: ToolCall) -> Json:
    try:
        await asyncio.to_thread(import_module, "mcp.client.streamable_http")  # about a second
    except ImportError:
        raise ToolError("MCP tools need `pip install 'highway-engine[mcp]'` on workers.") from None
    endpoint = await Endpoint.load(body, call.arguments)
    with endpoint.secrets as secrets:
        name, timeout = body.tool or call.tool.name, call.tool.timeout or DEFAULT_TIMEOUT
        result = await _call(_Relay(endpoint, timeout), name, call.arguments, timeout)
        if result.is_error:
            raise ToolError(excerpt(_text(result)))
        return secrets.redact(_value(result))


async def _call(
    relay: _Relay, name: str, arguments: JsonObject, timeout: float
) -> "CallToolResult":
    from mcp import Client, MCPError
    from mcp.client.streamable_http import streamable_http_client
    from mcp.types import CONNECTION_CLOSED

    asked, result = False, None
    try:
        async with (
            asyncio.timeout(timeout),
            httpx2.AsyncClient(transport=relay, trust_env=False) as http,
            Client(
                streamable_http_client(_STAND_IN_URL, http_client=http, max_sse_event_size=None),
                validate_tool_results=False,
            ) as client,
        ):
            asked = True
            result = await client.call_tool(name, arguments)
    except Exception as error:
        if result is not None:  # only the goodbye failed
            return result
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        cause = relay.failure or cause
        reason = f"{timeout:g} s passed" if isinstance(cause, TimeoutError) else str(cause)
        # Pydantic quotes the two ends of a value, and half a secret would not be redacted.
        if is_garbled := "input_value=" in reason:
            reason = "what it sent is not valid in MCP"
        if not asked and isinstance(cause, Interrupted | TimeoutError):
            raise Unreachable("The MCP server did not answer the handshake.") from None
        if isinstance(cause, EngineError):
            raise cause from None
        is_refusal = isinstance(cause, MCPError) and cause.code != CONNECTION_CLOSED
        if not asked or (is_refusal and not is_garbled):
            raise ToolError(f"The MCP server failed: {reason}") from None
        raise Interrupted(
            f"No answer came from the MCP server ({reason}). It may or may not have acted."
        ) from None
    return result


def _value(result: "CallToolResult") -> Json:
    if result.structured_content is not None:
        return result.structured_content
    try:
        return decode(_text(result))
    except (ValueError, RecursionError):
        return _text(result)


def _text(result: "CallToolResult") -> str:
    blocks = (getattr(block, "resource", block) for block in result.content)
    return "\n".join(getattr(block, "text", "[content that is not text]") for block in blocks)
