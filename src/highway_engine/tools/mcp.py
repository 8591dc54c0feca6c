"""The `mcp` body: one tool of a server that speaks Streamable HTTP. No process is ever started."""

import asyncio
from collections.abc import AsyncIterator
from importlib import import_module
from typing import TYPE_CHECKING

import httpx2

from highway_engine.core.errors import EngineError, Interrupted
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.outbound import Unreachable
from highway_engine.outbound.fetch import DEFAULT_TIMEOUT, Exchange, decoded_headers
from highway_engine.settings import current_settings
from highway_engine.tools.http import (
    FilledTemplates,
    ServiceBusy,
    json_or_text,
    reported_error,
    response_value,
    status_error,
    with_idempotency_key,
)
from highway_engine.tools.secrets import excerpt
from highway_engine.tools.spec import McpBody, ToolError, ToolInvocation

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock

# The SDK logs the URL that it is given, and the real one can hold a secret.
_PLACEHOLDER_URL = "http://mcp.invalid/"
_CLOSE_SECONDS = 5
_RESULT_CONTENT_TYPES = ("application/json", "text/event-stream")


class _McpTransport(httpx2.AsyncBaseTransport):
    """Sends each of the SDK's requests through the outbound guard, within its limits."""

    def __init__(self, filled: FilledTemplates, timeout: float, *, repeatable: bool) -> None:
        self._filled = filled
        self._allowed_hosts = current_settings().tools.allowed_hosts
        self.timeout = timeout
        self.repeatable = repeatable
        self.failure: EngineError | None = None
        """Why the call, or the latest message before it, failed. The SDK's error is vaguer."""
        self._has_called = False
        self._exchanges: list[Exchange] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # a single call needs no stream of notifications
        content = await request.aread()
        is_call = bool(content) and decode(content).get("method") == "tools/call"
        # A later failure, such as in resuming the stream, does not show that nothing was done.
        sets_failure = is_call or (request.method == "POST" and not self._has_called)
        self._has_called |= is_call
        try:
            response = await self._send(request, is_call)
        except EngineError as error:
            self.failure = error if sets_failure else self.failure
            return httpx2.Response(503)
        if sets_failure:
            self.failure = self._failure_of(response, is_call)
        response.headers.pop("location", None)
        return response

    async def aclose(self) -> None:
        for exchange in self._exchanges:
            await exchange.close()

    async def _send(self, request: httpx2.Request, is_call: bool) -> httpx2.Response:
        own = {k: v for k, v in request.headers.items() if k not in ("host", "accept-encoding")}
        headers = own | self._filled.headers
        # If the handshake had the key too, a gateway would answer the call from its cache.
        headers = with_idempotency_key(headers) if is_call else headers
        exchange = Exchange(
            request.method, self._filled.url, headers, request.content, self._allowed_hosts
        )
        self._exchanges.append(exchange)
        with exchange.translating_errors(self.timeout):
            async with asyncio.timeout(_CLOSE_SECONDS if request.method == "DELETE" else None):
                head = await exchange.begin()
            # A stream is passed on as it comes: the server may ask something in it and wait for
            # the answer, leave it open after the result, or break it off to be resumed.
            is_stream = head.is_success and _type_of(head).startswith("text/event-stream")
            body = (
                self._events(exchange)
                if is_stream
                else b"".join([p async for p in exchange.body()])
            )
        return httpx2.Response(
            head.status_code, headers=decoded_headers(head), content=body, request=head.request
        )

    async def _events(self, exchange: Exchange) -> AsyncIterator[bytes]:
        try:
            async for part in exchange.body():
                yield part
        except EngineError as error:
            self.failure = error
            raise httpx2.SSEError(str(error)) from None  # which the SDK does not try to resume

    def _failure_of(self, response: httpx2.Response, is_call: bool) -> EngineError | None:
        if response.status_code == 404 and "mcp-session-id" in response.request.headers:
            return ServiceBusy("The MCP server lost the session before it took the call.")
        if not response.is_success:
            repeatable = self.repeatable or not is_call
            return status_error(response, response_value(response), repeatable=repeatable)
        is_answer = response.status_code != 202 and _type_of(response).startswith(
            _RESULT_CONTENT_TYPES
        )
        return (
            _unanswered("it took the call and gave no result")
            if is_call and not is_answer
            else None
        )


def _type_of(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "")).lower()


def _unanswered(reason: str) -> Interrupted:
    return Interrupted(
        f"No answer came from the MCP server ({reason}). It may or may not have acted."
    )


async def run_mcp(body: McpBody, call: ToolInvocation) -> Json:
    try:
        await asyncio.to_thread(import_module, "mcp.client.streamable_http")  # about a second
    except ImportError:
        raise ToolError("MCP tools need `pip install 'highway-engine[mcp]'` on workers.") from None
    filled = await FilledTemplates.load(body, call.arguments)
    timeout = call.tool.timeout or DEFAULT_TIMEOUT
    transport = _McpTransport(filled, timeout, repeatable=call.tool.is_repeatable)
    result = await _call(transport, body.tool or call.tool.name, call.arguments)
    text, structured = "\n".join(map(_text, result.content)), result.structured_content
    if result.is_error:
        raise ToolError(excerpt(text or structured or "The MCP tool failed and gave no reason."))
    return filled.secrets.redact(json_or_text(text) if structured is None else structured)


async def _call(transport: _McpTransport, name: str, arguments: JsonObject) -> "CallToolResult":
    from mcp import Client, MCPError
    from mcp.client.streamable_http import streamable_http_client
    from mcp.types import CONNECTION_CLOSED, INTERNAL_ERROR, REQUEST_TIMEOUT

    is_call_sent, result, timeout = False, None, transport.timeout
    try:
        async with (
            asyncio.timeout(timeout),
            httpx2.AsyncClient(transport=transport, trust_env=False) as http,
            Client(
                streamable_http_client(_PLACEHOLDER_URL, http_client=http, max_sse_event_size=None),
                validate_tool_results=False,
            ) as client,
        ):
            is_call_sent = True
            result = await client.call_tool(name, arguments)
    except Exception as error:
        if result is not None:  # only closing the session failed
            return result
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        cause = transport.failure or cause
        reason = f"{timeout:g} s passed" if isinstance(cause, TimeoutError) else str(cause)
        # Pydantic quotes the two ends of a value, and half a secret would not be redacted.
        if is_garbled := "input_value=" in reason:
            reason = "what it sent is not valid in MCP"
        if not is_call_sent and isinstance(cause, Interrupted | TimeoutError):
            raise Unreachable("The MCP server did not answer the handshake.") from None
        if isinstance(cause, EngineError):
            raise (
                reported_error(cause, repeatable=transport.repeatable) if is_call_sent else cause
            ) from None
        # The last two are to MCP what a 5xx is to HTTP.
        unclear = [CONNECTION_CLOSED] + (
            [] if transport.repeatable else [INTERNAL_ERROR, REQUEST_TIMEOUT]
        )
        is_refusal = isinstance(cause, MCPError) and cause.code not in unclear
        if not is_call_sent or (is_refusal and not is_garbled):
            raise ToolError(f"The MCP server failed: {reason}") from None
        raise _unanswered(reason) from None
    return result


def _text(block: "ContentBlock") -> str:
    content = getattr(block, "resource", block)
    if (text := getattr(content, "text", None)) is not None:
        return str(text)
    about = (getattr(content, field, None) for field in ("name", "uri", "mime_type"))
    return f"[{block.type}: {' '.join(str(each) for each in about if each)}]"
