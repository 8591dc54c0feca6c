"""What the engine will do about each call that a model asks for.

Plans are made inside the model's step and logged with its reply. Replay follows the log, so a
chat that is under way survives a deploy that changes its agent's tools or prompt.
"""

from typing import Literal

import msgspec

from highway_engine.agents.spec import FINISH, HAND_BACK, AgentSpec
from highway_engine.chat.parts import ToolCall
from highway_engine.core.json_schema import summarize, violations
from highway_engine.llm import ToolSchema
from highway_engine.tools import ToolSpec, prepare_call
from highway_engine.tools.approvers import has_rules

_SHOWN = "The user sees its result, so do not repeat it."


class CallPlan(msgspec.Struct, frozen=True, omit_defaults=True):
    action: Literal[
        "run", "function", "client", "delegate", "handoff", "finish", "refuse", "unknown"
    ] = "run"
    confirm: bool = False
    has_rules: bool = False
    """A step decides from the arguments whom to ask, if anybody."""
    repeatable: bool = True
    meets_goal: bool = False
    only_reads: bool = False
    """It is known to have no effect, so it may run again after an edit."""
    refusal: str = msgspec.field(default="", name="complaint")
    """Why the call is refused. The model reads it."""
    missing: list[str] = []
    """The arguments that the user has yet to supply."""
    handed_to: tuple[str, ...] = ()
    """Which agent of the team made the call. The chat may be another's by the time it runs."""


def schema_of(tool: ToolSpec) -> ToolSchema:
    hands_back = tool == FINISH or tool.name == HAND_BACK.name
    description = f"{tool.description} {_SHOWN}".lstrip() if tool.shown else tool.description
    return ToolSchema(tool.name, description, tool.parameters, hands_back, tool.shown)


def plan_call(spec: AgentSpec, call: ToolCall) -> CallPlan:
    """Check a call, and replace its arguments with the repaired ones that are approved and run."""
    tool = spec.tool(call.name)
    if tool is None:
        names = ", ".join(tool.name for tool in spec.offered_tools) or "none"
        return CallPlan("unknown", refusal=f"There is no tool '{call.name}'. Your tools: {names}.")

    arguments = prepare_call(tool, call.arguments)
    call.arguments = arguments.values
    if not arguments.ok:
        lacking = [*arguments.missing, *filter(None, arguments.problems)]
        refusal = f"{arguments.error_message} Ask the user for whatever you do not know."
        return CallPlan("refuse", refusal=refusal, missing=lacking)

    return _plan_for(spec, tool)


def plan_client_call(tool: ToolSpec, call: ToolCall) -> CallPlan:
    """Its arguments are only checked: a loop may have a tool of this name, and run that instead."""
    if found := violations(tool.parameters, call.arguments):
        return CallPlan("refuse", refusal=f"The arguments must fit the schema. {summarize(found)}")
    return CallPlan("client")


def plan_undeclared(spec: AgentSpec, call: ToolCall) -> CallPlan:
    """For a call whose arguments are the loop's to check, as it made the call or has the tool."""
    confirm = spec.policy_for(call.name)
    return _plan_for(spec, spec.tool(call.name) or ToolSpec(call.name, confirm=confirm))


async def plan_unrequested(spec: AgentSpec, call: ToolCall) -> CallPlan:
    """The step that plans a call which no model asked for."""
    return plan_undeclared(spec, call)


def _plan_for(spec: AgentSpec, tool: ToolSpec) -> CallPlan:
    if tool is FINISH:
        return CallPlan("finish", meets_goal=True)
    if spec.is_handoff(tool.name):
        return CallPlan("handoff", confirm=bool(tool.confirm), has_rules=has_rules(tool))
    return CallPlan(
        "run" if tool.agent is None else "delegate",
        confirm=bool(tool.confirm),
        has_rules=has_rules(tool),
        repeatable=tool.is_repeatable,
        meets_goal=tool.name in spec.ends_after,
        only_reads=bool(
            tool.http and tool.http.method == "GET" and tool.is_repeatable and not tool.confirm
        ),
    )
