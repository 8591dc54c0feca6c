"""Calls a server's tool, and makes one value of the result's text and its structured part."""

from base64 import b64decode
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from highway_engine.core.files import File
from highway_engine.core.values import Json, decode
from highway_engine.tools.files import with_files_stored
from highway_engine.tools.http import json_or_text
from highway_engine.tools.mcp.session import open_connection
from highway_engine.tools.secrets import excerpt
from highway_engine.tools.spec import McpBody, ToolError, ToolInvocation

if TYPE_CHECKING:
    from mcp.types import ContentBlock


async def run_mcp(body: McpBody, call: ToolInvocation) -> Json:
    connection = await open_connection(call.tool, body, call.arguments)
    name = body.tool or call.tool.name
    result = await connection.ask(lambda client: client.call_tool(name, call.arguments))
    value = _combined([_text(block) for block in result.content], result.structured_content)
    if result.is_error:
        reason = connection.filled.without_context(value)
        raise ToolError(excerpt(reason or "The MCP tool failed and gave no reason."))
    value = connection.filled.redact_result(value)
    if files := [file for block in result.content if (file := _file(block))]:
        return {"result": value, "files": await with_files_stored(files)}
    return value


def _combined(texts: list[str], structured: Json) -> Json:
    """Servers are asked to repeat the structured part as text, and the model needs that once."""
    if structured is None:
        return json_or_text("\n".join(texts))
    copies = [structured]
    if isinstance(structured, dict) and structured.keys() == {"result"}:
        inner = structured["result"]  # how the Python SDK wraps what is not an object
        copies += [inner, *(inner if isinstance(inner, list) else ())]
    if others := [text for text in texts if text and not _is_copy(text, copies)]:
        return {"text": "\n".join(others), "structured": structured}
    return structured


def _is_copy(text: str, values: list[Json]) -> bool:
    with suppress(ValueError, RecursionError):
        return text in values or decode(text) in values
    return False


def _file(block: "ContentBlock") -> File | None:
    """An image, a sound or an embedded binary resource."""
    content = getattr(block, "resource", block)
    if encoded := getattr(content, "data", None) or getattr(content, "blob", None):
        with suppress(ValueError):
            name = urlsplit(str(getattr(content, "uri", ""))).path
            return File(b64decode(encoded), getattr(content, "mime_type", None) or "", name)
    return None


def _text(block: "ContentBlock") -> str:
    content = getattr(block, "resource", block)
    if (text := getattr(content, "text", None)) is not None:
        return str(text)
    about = (getattr(content, field, None) for field in ("name", "uri", "mime_type"))
    return f"[{block.type}: {' '.join(str(each) for each in about if each)}]"
