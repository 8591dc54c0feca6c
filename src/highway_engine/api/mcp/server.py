"""Answers MCP's requests with the official SDK. It keeps no session, so any API process will do."""

import asyncio
import logging
from importlib.metadata import version
from itertools import count
from typing import Any

import mcp.types as types
import msgspec
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from highway_engine.api.mcp.keepalive import KeepAlive
from highway_engine.api.mcp.tools import ToolRequest, UnknownTool, call_tool, list_tools
from highway_engine.core.errors import EngineError, describe
from highway_engine.core.limits import MAX_BODY_BYTES
from highway_engine.service.context import RequestContext

logger = logging.getLogger(__name__)
logging.getLogger("mcp.server").setLevel(logging.WARNING)  # or each request logs several lines

IDEMPOTENCY_KEY = "highway-engine/idempotency-key"
"""In a call's `_meta`. A call that is repeated with it takes effect once."""

_INSTRUCTIONS = (
    "Each agent and workflow here runs durably, and a call returns its `run_id` and `status`. "
    "While the status is `running`, call `wait_for_run`. `waiting_for_approval` means that a "
    "person must decide elsewhere: tell your user, then call `wait_for_run`. No message can "
    "stand in for that decision."
)


class _Caller(msgspec.Struct):
    ctx: RequestContext
    wait: float
    response: KeepAlive


async def serve_request(
    ctx: RequestContext, wait: float, scope: Scope, receive: Receive, send: Send
) -> None:
    manager = StreamableHTTPSessionManager(
        _SERVER, stateless=True, max_request_body_size=MAX_BODY_BYTES
    )
    caller = _Caller(ctx, wait, KeepAlive(send))
    async with manager.run():
        await manager.handle_request({**scope, "api_caller": caller}, receive, caller.response.send)


def _caller(request: ServerRequestContext[Any]) -> _Caller:
    assert request.request
    caller: _Caller = request.request.scope["api_caller"]
    return caller


async def _list_tools(
    request: ServerRequestContext[Any], _: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    try:
        return types.ListToolsResult(tools=await list_tools(_caller(request).ctx))
    except EngineError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from None


async def _call_tool(
    request: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    numbers = count(1)

    async def report(message: str) -> None:
        await request.session.report_progress(next(numbers), message=message)

    meta: dict[str, Any] = dict(request.meta or {})
    caller, key = _caller(request), meta.get(IDEMPOTENCY_KEY)
    call = ToolRequest(caller.ctx, caller.wait, params.arguments or {}, key, report)
    heartbeats = asyncio.create_task(caller.response.beat())
    try:
        result = msgspec.to_builtins(await call_tool(params.name, call))
    except UnknownTool as error:
        raise MCPError(types.INVALID_PARAMS, str(error)) from None
    except EngineError as error:  # as a result, so that the calling model can act on it
        result = {"error": describe(error)}
    except Exception:
        logger.exception("The MCP tool %r failed", params.name)
        raise MCPError(types.INTERNAL_ERROR, "The server failed. Its log has the cause.") from None
    finally:
        heartbeats.cancel()
    return types.CallToolResult(
        content=[types.TextContent(text=msgspec.json.encode(result).decode())],
        structured_content=result,
        is_error="error" in result,
    )


_SERVER: Server[Any] = Server(
    "highway-engine",
    version=version("highway-engine"),
    instructions=_INSTRUCTIONS,
    get_tool_input_schema=lambda name: None,  # no tool has arguments in headers
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
)
