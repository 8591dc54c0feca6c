"""An agent as a definition declares it, and the check of that declaration."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, TypeAlias
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from highway_engine.agents.hooks import HOOKS, parse_hooks
from highway_engine.chat.client_tools import ClientTool
from highway_engine.core.errors import InvalidInput
from highway_engine.core.json_schema import SchemaViolation, check_schema, summarize
from highway_engine.core.registry import Registry
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import JsonObject
from highway_engine.llm.markers import FINISH_TOOL
from highway_engine.llm.options import Effort, option_faults
from highway_engine.settings.providers import PROVIDERS_IN_BRIEF, provider_names
from highway_engine.tools import ToolSpec, parse_tool_specs
from highway_engine.tools.agent_code import FunctionRef
from highway_engine.tools.approvers import check_rules
from highway_engine.tools.check import NO_PROCESSES
from highway_engine.tools.mcp import ListedTool, with_listed
from highway_engine.tools.rules import Policy

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=1)]

FINISH = ToolSpec(
    FINISH_TOOL,
    "Hand the conversation back, if the user wants something that you cannot do.",
    {"type": "object", "properties": {"note": {"type": "string"}}},
)
"""Offered to a sub-agent that talks to the user, since its replies do not end its work."""

HAND_BACK = ToolSpec(
    "hand_back",
    "Return the conversation to the agent that handed it to you, if the user wants something that "
    "you cannot do.",
    agent={},
)
"""One of the `handoffs` of each agent that has been handed a chat."""
TRANSFER = "transfer_to_"


class AgentSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    """`docs/guides/agents.md` explains each field."""

    instructions: str | FunctionRef = ""
    tools: list[ToolSpec] = []
    confirm: list[str] | dict[str, Policy] = []
    ends_after: list[str] = []
    output: JsonObject | None = None
    talks_to_user: bool = False
    timezone: str = "UTC"
    grounding: bool = True

    handoffs: list[ToolSpec] = []
    keep_history: bool | None = None
    """None leaves a sub-agent blank, and a later chat of a run to `history.earlier_chat`."""
    check_input: list[ToolSpec] = []
    check_output: list[ToolSpec] = []
    on_tool_error: list[ToolSpec] = []

    provider: str | None = None
    model: str | None = None
    fallback_models: list[str] = []
    guided: bool | None = None
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    max_tokens: Count | None = None
    context_tokens: Annotated[int, msgspec.Meta(ge=256)] | None = None
    thinking: bool | None = None
    effort: Effort | None = None
    headers: dict[str, str] = {}
    extra_body: JsonObject = {}
    outage_seconds: Annotated[float, msgspec.Meta(ge=0, le=10**9)] | None = None

    approval_timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=10**9)] | None = None
    client_tool_timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=10**9)] = 300
    max_tool_rounds: Count = 50
    max_turn_tokens: Count | None = None
    max_chat_tokens: Count | None = None

    @property
    def offered_tools(self) -> list[ToolSpec]:
        finish = [FINISH] if self.talks_to_user else []
        return [*self.tools, *map(_as_transfer, self.handoffs), *finish]

    def policy_for(self, name: str, own: Policy = False) -> Policy:
        """What the agent's `confirm` makes of a tool's. It never turns that off."""
        if isinstance(self.confirm, dict):
            return self.confirm.get(name) or own
        return own or name in self.confirm

    def is_handoff(self, name: str) -> bool:
        return any(_as_transfer(each).name == name for each in self.handoffs)

    def client_tools(self, declared: list[ClientTool]) -> list[ToolSpec]:
        """Those of a client's tools that are offered. None may take the name of one of ours."""
        return [
            ToolSpec(tool.name, tool.description, tool.parameters or {})
            for tool in declared
            if not (self.tool(tool.name) or tool.name in self.confirm)
        ]

    def tool(self, name: str) -> ToolSpec | None:
        return next((tool for tool in self.offered_tools if tool.name == name), None)


AGENT_FIELDS = AgentSpec.__struct_fields__
_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(AgentSpec)}


def parse_agent(
    fields: JsonObject, registry: Registry, *, has_loop: bool = False, in_python: bool = False
) -> AgentSpec:
    """The agent that these fields declare, or InvalidInput with every fault in its details."""
    faults: list[SchemaViolation] = []
    spec = _parse(fields, "", faults, registry, in_python, has_loop)
    if faults:
        raise InvalidInput(f"The agent is not valid. {summarize(faults)}", details=faults)
    return spec


def with_mcp_tools(spec: AgentSpec, listed: dict[str, list[ListedTool]]) -> AgentSpec:
    """The agent, with the tools that its MCP servers have listed in place of those servers."""
    return _with_confirmed(replace(spec, tools=with_listed(spec.tools, listed))) if listed else spec


def check_tool_names(spec: AgentSpec) -> None:
    """For an agent with MCP servers, whose tools' names are not known until they are listed."""
    for field, message in _faults(spec, tools_are_known=True):
        raise InvalidInput(f"The agent is not valid. {field}: {message}")


def _as_transfer(handoff: ToolSpec) -> ToolSpec:
    """The tool that a model calls to hand its chat over. It takes no task: the history goes too."""
    if handoff == HAND_BACK:
        return ToolSpec(handoff.name, handoff.description)
    description = f"Hand the conversation over to {handoff.name}. {handoff.description}".strip()
    return ToolSpec(TRANSFER + handoff.name, description, confirm=handoff.confirm)


def _with_confirmed(spec: AgentSpec) -> AgentSpec:
    policies = [(tool, spec.policy_for(tool.name, tool.confirm)) for tool in spec.tools]
    tools = [t if t.confirm == policy else replace(t, confirm=policy) for t, policy in policies]
    return replace(spec, tools=tools)


@lru_cache(maxsize=1024)
def is_timezone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        return False
    return True


def _parse(
    fields: JsonObject,
    path: str,
    faults: list[SchemaViolation],
    registry: Registry,
    in_python: bool,
    has_loop: bool = False,
) -> AgentSpec:
    values: JsonObject = {}
    for name, value in fields.items():
        try:
            if name not in AGENT_FIELDS:
                faults.append(SchemaViolation(field=path + name, message=_unknown_field(name)))
            elif value is None:
                continue
            elif name in ("tools", "handoffs"):
                values[name] = _parse_tools(value, path + name, faults, registry, in_python)
            elif name in HOOKS:
                values[name] = parse_hooks(name, value, path + name, registry)
            else:
                values[name] = msgspec.convert(value, _FIELD_TYPES[name])
        except msgspec.ValidationError as error:
            faults.append(SchemaViolation(field=path + name, message=str(error)))
        except InvalidInput as error:
            faults += error.details
    spec = _with_confirmed(AgentSpec(**values))
    for name in () if in_python else ("tools", *HOOKS):
        if any(tool.mcp and tool.mcp.process for tool in getattr(spec, name)):
            faults.append(SchemaViolation(field=path + name, message=NO_PROCESSES))
    # A custom loop may have tools that the agent does not declare.
    tools_are_known = not has_loop and ("tools" in values or not fields.get("tools"))
    tools_are_known &= not any(tool.is_server for tool in spec.tools)
    faults += [
        SchemaViolation(field=path + name, message=message)
        for name, message in _faults(spec, tools_are_known)
    ]
    return spec


def _parse_tools(
    value: object, path: str, faults: list[SchemaViolation], registry: Registry, in_python: bool
) -> list[ToolSpec]:
    tools = parse_tool_specs(value, path, registry)
    for index, tool in enumerate(tools):
        if tool.agent is not None:
            _parse(tool.agent, f"{path}[{index}].agent.", faults, registry, in_python)
    return tools


def _faults(spec: AgentSpec, tools_are_known: bool) -> Iterator[tuple[str, str]]:
    names = [tool.name for tool in spec.tools]
    for field, listed in ("ends_after", spec.ends_after), ("confirm", spec.confirm):
        for name in listed:
            if tools_are_known and name not in names:
                yield field, f"This agent has no tool named '{name}'."
    for name in spec.confirm:
        try:
            check_rules(spec.tool(name) or ToolSpec(name, confirm=spec.policy_for(name)))
        except InvalidInput as error:
            yield "confirm", str(error)
    for each in spec.handoffs:
        tool = _as_transfer(each).name
        if each.agent is None:
            yield "handoffs", f"'{each.name}' needs an `agent` to hand the chat to."
        elif len(tool) > 64 or tool in names:
            yield "handoffs", f"The name of its tool, '{tool}', is too long or is taken."
    if spec.talks_to_user and FINISH.name in names:
        yield "tools", f"An agent that talks to the user has a built-in '{FINISH.name}' tool."
    if spec.provider is not None and spec.provider not in provider_names():
        yield "provider", f"'{spec.provider}' is not a provider: {PROVIDERS_IN_BRIEF}."
    yield from option_faults(spec.effort, spec.headers, spec.extra_body)
    if not is_timezone(spec.timezone):
        yield "timezone", f"'{spec.timezone}' is not an IANA time zone such as 'Europe/Paris'."
    if spec.output is not None:
        try:
            check_schema(spec.output)
        except InvalidInput as error:
            yield "output", str(error)


def _unknown_field(name: str) -> str:
    hint = did_you_mean(name, AGENT_FIELDS) or f" It has {', '.join(AGENT_FIELDS)}."
    return f"An agent has no such field.{hint}"
