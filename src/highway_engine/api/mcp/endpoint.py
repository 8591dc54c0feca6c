"""The address of the MCP server. The SDK is slow to import, so the first request does that."""

import asyncio
from importlib import import_module

from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from highway_engine.api.responses import failure
from highway_engine.api.routing import authenticate
from highway_engine.core.errors import EngineError
from highway_engine.service.context import Service, rule_of
from highway_engine.service.inputs import convert
from highway_engine.service.operations.calls import WaitOptions, list_callable


class McpEndpoint:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._is_imported = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Request(scope, _never)  # the body and the disconnect are for the SDK
        try:
            ctx = await authenticate(self._service, http)
            await ctx.authorize(rule_of(list_callable))
            options = convert(dict(http.query_params), WaitOptions, "The query", strict=False)
        except EngineError as error:
            return await failure(error)(scope, receive, send)
        if not self._is_imported:  # in a thread, so that runs and streams go on meanwhile
            await asyncio.to_thread(import_module, "highway_engine.api.mcp.server")
            self._is_imported = True
        from highway_engine.api.mcp.server import serve_request

        return await serve_request(ctx, options.wait, scope, receive, send)


async def _never() -> Message:
    return await asyncio.Future()
