"""The check of an agent's tools at submit, so that a mistake is not found mid-conversation."""

import re
from collections import Counter
from collections.abc import Iterator

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.flow import check_limit
from highway_engine.core.json_schema import SchemaViolation, check_schema, summarize
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json
from highway_engine.tools.approvers import check_rules
from highway_engine.tools.builtin import BUILTINS, CALLS_FUNCTION, why_unsupported
from highway_engine.tools.functions import find_function
from highway_engine.tools.http import check_endpoint
from highway_engine.tools.python import check_source
from highway_engine.tools.spec import BODIES, McpBody, ToolSpec

NO_PROCESSES = (
    "A definition cannot start a process. Give the MCP server's `url`, or write the agent in "
    "Python with `McpServer(command=...)`."
)

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what every model provider accepts


def parse_tool_specs(
    value: Json, field: str = "tools", registry: Registry = default_registry
) -> list[ToolSpec]:
    """The tools that a definition declares, or InvalidInput with every problem in its details."""
    if not isinstance(value, list):
        raise _invalid([SchemaViolation(field=field, message="This must be a list of tools.")])
    tools: dict[str, ToolSpec] = {}
    found: list[SchemaViolation] = []
    for index, item in enumerate(value):
        try:
            tools[f"{field}[{index}]"] = msgspec.convert(_with_inherited(item, registry), ToolSpec)
        except msgspec.ValidationError as error:
            found.append(_shape_violation(f"{field}[{index}]", error))
        except InvalidInput as error:  # from a Limit
            found.append(SchemaViolation(field=f"{field}[{index}]", message=str(error)))
    names = Counter(tool.name for tool in tools.values())
    found += [
        SchemaViolation(field=f"{path}.{part}".rstrip("."), message=message)
        for path, tool in tools.items()
        for part, message in _problems(tool, names)
    ]
    if found:
        raise _invalid(found)
    return list(tools.values())


def _with_inherited(item: Json, registry: Registry) -> Json:
    """Fill in the fields that a `function` tool leaves out from its built-in or `@tool` spec.

    An `mcp` entry without a name stands for a whole server.
    """
    name = item.get("function") if isinstance(item, dict) else None
    if not isinstance(name, str):
        return {"name": ""} | item if isinstance(item, dict) and "mcp" in item else item
    if name in BUILTINS:
        return msgspec.to_builtins(BUILTINS[name].spec) | {"function": name} | item
    found = find_function(name, registry)
    return msgspec.to_builtins(found.spec) | item if found else item


def _problems(tool: ToolSpec, names: Counter[str]) -> Iterator[tuple[str, str]]:
    if tool.mcp:
        yield from _mcp_problems(tool, tool.mcp)
    if not (tool.is_server or _NAME.fullmatch(tool.name)):
        yield "name", "A tool's name is 1 to 64 letters, digits, underscores or hyphens."
    if names[tool.name] > 1 and not tool.is_server:
        yield "name", f"Another tool is also named '{tool.name}'."
    for name in tool.reads:
        if name not in names:
            yield "reads", f"This agent has no tool named '{name}'."
    if tool.reads and tool.python is None:
        yield "reads", "Only a `python` tool can read earlier results."
    try:
        _check_parameters(tool)
    except InvalidInput as error:
        yield "parameters", str(error)
        return
    listed = tool.parameters.get("properties", {}).get(tool.for_each)
    is_list = isinstance(listed, dict) and listed.get("type") == "array"
    if tool.for_each and not (tool.agent is not None and is_list):
        yield "for_each", "This must name an array among the parameters of an `agent` tool."
    try:
        check_rules(tool)
    except InvalidInput as error:
        yield "confirm", str(error)
    yield from _limit_problems(tool)
    bodies = [body for body in BODIES if getattr(tool, body) is not None]
    if len(bodies) != 1:
        yield "", f"A tool needs exactly one of {', '.join(BODIES)}; this has {len(bodies)}."
        return
    try:
        if tool.mcp and tool.mcp.process:
            return
        if endpoint := tool.http or tool.mcp:
            check_endpoint(endpoint, tool.parameters)
        elif tool.python is not None:
            check_source(tool.python, tool.parameters)
        elif tool.function is not None:
            _check_function(tool.function)
    except InvalidInput as error:
        yield bodies[0], str(error)


def _limit_problems(tool: ToolSpec) -> Iterator[tuple[str, str]]:
    inputs = None if tool.mcp else tool.parameters.get("properties", {})
    for field, limit in ("concurrency", tool.concurrency), ("rate", tool.rate):
        if limit and tool.agent is not None:
            yield field, "A sub-agent is a run, and not a step. Give the limit to its tools."
        try:
            check_limit("this tool", field, limit, inputs)
        except InvalidInput as error:
            yield field, str(error)


def _mcp_problems(tool: ToolSpec, body: McpBody) -> Iterator[tuple[str, str]]:
    if not (body.url or body.process):
        yield "mcp.url", "An MCP server needs a URL."
    if tool.is_server and (body.tool or tool.description or tool.parameters.get("properties")):
        yield "name", "One tool of a server needs a name. For all of them, give only `mcp`."
    has_filter = body.include is not None or body.exclude or body.prefix
    if not tool.is_server and (has_filter or not body.confirm_read_only):
        yield "name", "An entry with a name is one tool. Leave it out to take a server's tools."
    if body.prefix and not _NAME.fullmatch(body.prefix):
        yield "mcp.prefix", "A prefix is made of letters, digits, underscores or hyphens."
    if body.oauth and not body.oauth.issuer.startswith(("https://", "http://")):
        yield "mcp.oauth.issuer", "This must be the authorization server's URL."


def _check_parameters(tool: ToolSpec) -> None:
    check_schema(tool.parameters)
    if tool.parameters.get("type", "object") != "object":
        raise InvalidInput('Arguments have names, so the schema\'s "type" must be "object".')


def _check_function(name: str) -> None:
    """Any other name may be registered on a worker that this process knows nothing of."""
    if name == CALLS_FUNCTION:  # the model could call any function, bypassing this tool's spec
        raise InvalidInput("Give the @tool function's own name here.")
    if not name or (name.startswith("tools.") and name not in BUILTINS):
        raise InvalidInput(
            why_unsupported(name) or f"An agent has no built-in tool named '{name}'."
        )


def _shape_violation(path: str, error: msgspec.ValidationError) -> SchemaViolation:
    message, _, place = str(error).partition(" - at `$")
    unknown = re.search("unknown field `(.*)`", message)
    if unknown and place.endswith(".mcp`") and unknown[1] in ("command", "args", "env"):
        message = NO_PROCESSES
    elif unknown and not place:
        message += f".{did_you_mean(unknown[1], ToolSpec.__struct_fields__)}"
    return SchemaViolation(field=path + place.rstrip("`"), message=message)


def _invalid(found: list[SchemaViolation]) -> InvalidInput:
    return InvalidInput(f"The tools are not valid. {summarize(found)}", details=found)
