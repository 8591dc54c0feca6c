"""The pages that a sub-agent's instructions tell it to read, as `https://example.com/{place}`.

Guidance takes values only from messages, so it would never come to such an address by itself.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from highway_engine.llm import Model, ToolCall, ToolSchema
from highway_engine.llm.tool_calls import new_call_id
from highway_engine.small_models.guided.choice import choose_tool
from highway_engine.small_models.guided.fields import URL, CodeField, fields_of
from highway_engine.small_models.guided.state import DialogueState, json_or_text

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_HAS_FIXED_HOST = re.compile(r"https?://[^/{]+/")


async def calls_for_links(
    model: Model, tools: Sequence[ToolSchema], state: DialogueState
) -> list[ToolCall]:
    """A call for each address that the task completes, if the model finds a tool that reads it."""
    readers = {tool.name: name for tool in tools if (name := _url_parameter(tool))}
    among, calls = [tool for tool in tools if tool.name in readers], []
    for link in _links(state) if readers else ():
        if tool := await choose_tool(model, tools, f"Read the page {link}", among=among):
            calls.append(ToolCall(new_call_id(), tool.name, {readers[tool.name]: link}))
    return calls


def _links(state: DialogueState) -> list[str]:
    task = json_or_text(state.user_text)
    if not isinstance(task, dict):
        return []
    instructions = "\n".join(m.content for m in state.messages if m.role == "system")
    links = []
    for template in URL.findall(instructions):
        if _HAS_FIXED_HOST.match(template) and _PLACEHOLDER.search(template):
            with suppress(KeyError):
                links.append(_PLACEHOLDER.sub(lambda at: quote(str(task[at[1]]), ""), template))
    return links


def _url_parameter(tool: ToolSchema) -> str | None:
    """Its name, if an address is all that the tool needs."""
    match [field for field in fields_of(tool) if field.required]:
        case [CodeField(is_url=True) as field]:
            return field.name
    return None
