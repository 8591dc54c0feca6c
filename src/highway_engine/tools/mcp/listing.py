"""Asks servers for their tools. The agent records the answer, so replay never asks again."""

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from highway_engine.core.errors import InvalidInput
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.json_schema import check_schema
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import JsonObject
from highway_engine.tools.mcp.session import open_connection
from highway_engine.tools.signatures import without_backtracking
from highway_engine.tools.spec import MAX_NAME_LENGTH, McpBody, ToolError, ToolSpec

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

logger = logging.getLogger(__name__)

MAX_PAGES = 1000
MAX_TOOLS = 500


class ListedTool(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a server said of one tool. How to reach the server is not recorded."""

    name: str
    description: str
    parameters: JsonObject
    read_only: bool = False
    idempotent: bool = False


async def list_servers(tools: list[ToolSpec]) -> dict[str, list[ListedTool]]:
    """The tools of each entry that names a whole server, by a key that `with_listed` knows."""
    servers = {_key(each.mcp): (each, each.mcp) for each in tools if each.mcp and each.is_server}
    if not servers:
        return {}
    lists = await asyncio.gather(*(_list(*each) for each in servers.values()))
    listed = dict(zip(servers, lists, strict=True))
    for name, count in Counter(tool.name for tool in with_listed(tools, listed)).items():
        if count > 1:
            raise ToolError(f"Two tools are named '{name}'. Give an MCP server a `prefix`.")
    return listed


def with_listed(tools: list[ToolSpec], listed: dict[str, list[ListedTool]]) -> list[ToolSpec]:
    """The tools, with each server that has been listed replaced by its own."""
    return [tool for entry in tools for tool in _tools_of(entry, listed)]


def _tools_of(entry: ToolSpec, listed: dict[str, list[ListedTool]]) -> Iterator[ToolSpec]:
    body = entry.mcp
    if not (body and entry.is_server and _key(body) in listed):
        yield entry
        return
    for each in listed[_key(body)]:
        is_harmless = each.read_only or each.idempotent
        yield replace(
            entry,
            name=_name_for_models(body.prefix + each.name),
            description=each.description,
            parameters=each.parameters,
            confirm=entry.confirm if body.confirm_read_only or not each.read_only else False,
            repeatable=is_harmless if entry.repeatable is None else entry.repeatable,
            mcp=replace(body, tool=each.name, include=None, exclude=[]),
        )


def _key(body: McpBody) -> str:
    return fingerprint([body.url, body.process, body.headers, body.include, body.exclude])


def _name_for_models(name: str) -> str:
    """MCP allows longer names than model providers do, and dots in them."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if 0 < len(plain) <= MAX_NAME_LENGTH:
        return plain
    return f"{plain[: MAX_NAME_LENGTH - 9]}_{fingerprint(name)[:8]}"


async def _list(entry: ToolSpec, body: McpBody) -> list[ListedTool]:
    connection = await open_connection(replace(entry, repeatable=True), body, {})
    offered = {tool.name: tool for tool in await connection.ask(_all_pages)}
    for pattern in body.include or ():
        if not any(fnmatchcase(name, pattern) for name in offered):
            hint = did_you_mean(pattern, list(offered))
            raise ToolError(f"The MCP server has no tool that matches '{pattern}'.{hint}")
    wanted = [tool for name, tool in offered.items() if _is_wanted(name, body)]
    if len(wanted) > MAX_TOOLS:
        raise ToolError(
            f"The MCP server has {len(wanted):,} tools, and the limit is {MAX_TOOLS}. Choose some "
            "with `include`."
        )
    listed = msgspec.to_builtins(list(filter(None, map(_listed, wanted))))
    return msgspec.convert(connection.filled.secrets.redact(listed), list[ListedTool])


async def _all_pages(client: "Client") -> list["Tool"]:
    tools: list[Tool] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= MAX_PAGES:
        page = await client.list_tools(cursor=cursors[-1])
        tools += page.tools
        if not page.next_cursor:
            return tools
        if page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    raise ToolError("The MCP server's list of tools does not end.")


def _is_wanted(name: str, body: McpBody) -> bool:
    is_included = body.include is None or any(fnmatchcase(name, each) for each in body.include)
    return is_included and not any(fnmatchcase(name, each) for each in body.exclude)


def _listed(tool: "Tool") -> ListedTool | None:
    parameters = without_backtracking(tool.input_schema)
    try:
        check_schema(parameters)
    except InvalidInput as error:
        logger.warning("The MCP tool %r is left out. %s", tool.name, error)
        return None
    hints = tool.annotations
    return ListedTool(
        tool.name,
        tool.description or tool.title or "",
        parameters,
        read_only=bool(hints and hints.read_only_hint),
        idempotent=bool(hints and hints.idempotent_hint),
    )
