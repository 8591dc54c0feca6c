"""Streamable HTTP for the SDK, through the outbound guard."""

import asyncio
from collections.abc import AsyncIterator

import httpx2

from highway_engine.core.errors import EngineError, Interrupted
from highway_engine.core.values import decode
from highway_engine.outbound import parse_url
from highway_engine.outbound.fetch import Exchange, decoded_headers
from highway_engine.settings import current_settings
from highway_engine.tools.http import (
    FilledTemplates,
    ServiceBusy,
    response_value,
    status_error,
    with_idempotency_key,
)
from highway_engine.tools.mcp.oauth import send_authorized
from highway_engine.tools.spec import OAuthClient

_CLOSE_SECONDS = 5
_RESULT_CONTENT_TYPES = ("application/json", "text/event-stream")


class McpTransport(httpx2.AsyncBaseTransport):
    """Sends each of the SDK's requests through the outbound guard, within its limits."""

    def __init__(
        self,
        filled: FilledTemplates,
        oauth: OAuthClient | None,
        timeout: float,
        *,
        repeatable: bool,
    ) -> None:
        self._filled = filled
        self._oauth = oauth
        self._allowed_hosts = current_settings().tools.allowed_hosts
        self._timeout = timeout
        self._repeatable = repeatable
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
            response = await self._send_as_tool(request, is_call)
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

    async def _send_as_tool(self, request: httpx2.Request, is_call: bool) -> httpx2.Response:
        headers = _own_headers(request) | self._filled.headers
        # If the handshake had the key too, a gateway would answer the call from its cache.
        headers = with_idempotency_key(headers) if is_call else headers
        if self._oauth is None:
            return await self._send(request.method, headers, request.content)
        real = httpx2.Request(request.method, parse_url(self._filled.url), headers=headers)
        return await send_authorized(
            real,
            self._oauth,
            self._filled,
            lambda signed: self._send(request.method, _own_headers(signed), request.content),
        )

    async def _send(self, method: str, headers: dict[str, str], content: bytes) -> httpx2.Response:
        exchange = Exchange(method, self._filled.url, headers, content, self._allowed_hosts)
        self._exchanges.append(exchange)
        with exchange.translating_errors(self._timeout):
            async with asyncio.timeout(_CLOSE_SECONDS if method == "DELETE" else None):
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
            repeatable = self._repeatable or not is_call
            reason = self._filled.without_context(response_value(response))
            return status_error(response, reason, repeatable=repeatable)
        is_answer = response.status_code != 202 and _type_of(response).startswith(
            _RESULT_CONTENT_TYPES
        )
        return (
            unanswered("it took the call and gave no result") if is_call and not is_answer else None
        )


def _own_headers(request: httpx2.Request) -> dict[str, str]:
    return {k: v for k, v in request.headers.items() if k not in ("host", "accept-encoding")}


def _type_of(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "")).lower()


def unanswered(reason: str) -> Interrupted:
    return Interrupted(
        f"No answer came from the MCP server ({reason}). It may or may not have acted."
    )
