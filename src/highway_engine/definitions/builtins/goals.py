"""Highway's `tools.agent.*`: goals, run by this engine's agent loop, and `reflexive` as a tool."""

from highway_engine.agents import parse_agent, run_goal
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import JsonObject
from highway_engine.definitions.builtins.function_tool import function_tool
from highway_engine.definitions.compile.context import CallSpec, CompileContext
from highway_engine.definitions.compile.validation import read_struct
from highway_engine.definitions.document import Count, Object, Operator, ReflexiveOperator
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.operators.calls import InvalidCall, bind_arguments
from highway_engine.definitions.operators.reflexive import ReflexiveAction
from highway_engine.language.errors import TaskError
from highway_engine.tools.builtin import BUILTINS

_CATALOG = {
    "http": ("http_request", "tools.http.request"),
    "shell": ("shell", "tools.shell.run"),
    "email": ("send_email", "tools.email.send"),
}
_DELEGATE = "tools.agent.spawn_subgoals"
# Highway's clients require approval for these tools, whether or not a server has them.
_ONLY_IN_HIGHWAY = ("apps.", "gmail", "mcp", "search", "telegram", "tools.mcp.", "web_search")
_INSTRUCTIONS = "Reach the goal, using tools where they help. Then reply with the answer."
_ABSENT = (
    "\n\nThis server lacks these tools: {}. If the goal needs one, say so, and do not make up "
    "what it would have given."
)
_DELEGATE_TOOL: JsonObject = {
    "name": "delegate",
    "description": "Hand independent parts of the goal to helpers, who work on them at once.",
    "for_each": "tasks",
}


@function_tool(writes=("agent_done", "agent_goal"))
async def init_goal(task: TaskContext, goal: str) -> JsonObject:
    task.scope.set("agent_goal", goal)
    task.scope.set("agent_done", 0)
    return {"goal": goal}


def _check_goal(arguments: JsonObject, context: CompileContext) -> None:
    if missing := _unavailable(arguments.get("tool_catalog", [])):
        context.warn(
            "tool_catalog", f"This server has no {', '.join(missing)}; the goal runs without."
        )
    if arguments.get("tool_config"):
        context.warn("tool_config", "This has no effect, since no tool of the catalogue reads it.")


@function_tool(writes=("agent_done", "agent_result", "agent_unavailable_tools"), check=_check_goal)
async def pursue_goal(
    task: TaskContext,
    goal: str | None = None,
    route: str = "agent",
    max_turns: Count = 20,
    system_prompt: str = _INSTRUCTIONS,
    tool_catalog: list[str] | None = None,
    tool_config: Object | None = None,
    approval_required_tools: list[str] | None = None,
    provider: str | None = None,
    model: str | None = None,
    function_model: str | None = None,
    tools: list[Object] | None = None,
    tool_map: dict[str, str] | None = None,
) -> JsonObject:
    """Runs to the goal in one call, so the `while` that Highway puts around it makes one pass."""
    confirmed, catalog = approval_required_tools or [], tool_catalog or []
    confirmed = confirmed + [_CATALOG[entry][1] for entry in confirmed if entry in _CATALOG]
    offered = [_catalog_tool(entry) for entry in dict.fromkeys(catalog) if entry in _CATALOG]
    offered += [_tool_from_schema(schema, tool_map or {}) for schema in tools or []]
    _check_tool_names(
        task, confirmed, [t[key] for t in offered for key in ("name", "function")] + catalog
    )
    absent = _unavailable(catalog)
    note = _ABSENT.format(", ".join(absent)) if absent else ""

    def agent_with(instructions: str, tools: list[JsonObject]) -> JsonObject:
        return {
            "instructions": instructions + note,
            "provider": provider,
            "model": (function_model if tools else None) or model,
            "max_tool_rounds": max_turns,
            "tools": [
                t | {"confirm": t["name"] in confirmed or t.get("function", _DELEGATE) in confirmed}
                for t in tools
            ],
        }

    if "delegate" in catalog:
        helper = agent_with(_INSTRUCTIONS, offered or [_catalog_tool("http")])
        offered.append(_DELEGATE_TOOL | {"agent": helper})
    agent = agent_with(system_prompt, offered)
    goal = goal or task.scope.resolve("agent_goal", [])[0]
    outcome = await run_goal(task.ctx, parse_agent(agent, task.ctx.registry), goal)
    answer = outcome["response"]
    task.scope.set("agent_result", answer)
    task.scope.set("agent_done", 1)
    if absent:
        task.scope.set("agent_unavailable_tools", absent)
    return {
        "result": answer,
        "response": answer,
        "usage": outcome["usage"],
        "unavailable_tools": absent,
    }


def _check_tool_names(task: TaskContext, confirmed: list[str], offered: list[str]) -> None:
    """A misspelt name would let its tool run without approval."""
    known = {*offered, *_CATALOG, *(name for name, _ in _CATALOG.values()), "delegate", _DELEGATE}
    for name in confirmed:
        is_known = name in known or name in BUILTINS or name.startswith(_ONLY_IN_HIGHWAY)
        if not is_known and task.run.applies("gated-tools-exist"):
            raise TaskError(
                f"approval_required_tools names '{name}', which is no tool."
                f"{did_you_mean(name, known)}"
            )


def _catalog_tool(entry: str) -> JsonObject:
    name, function = _CATALOG[entry]
    return {"name": name, "function": function}


def _tool_from_schema(schema: JsonObject, tool_map: dict[str, str]) -> JsonObject:
    """An OpenAI function schema, with the built-in tool that `tool_map` gives for its name."""
    inner = schema.get("function")
    declared = inner if isinstance(inner, dict) else schema
    name = str(declared.get("name"))
    described = {key: declared[key] for key in ("description", "parameters") if key in declared}
    return {"name": name, "function": tool_map.get(name, name), **described}


def _unavailable(catalog: list[str]) -> list[str]:
    return [entry for entry in catalog if entry not in _CATALOG and entry != "delegate"]


def reflexive_loop(call: CallSpec, context: CompileContext) -> Action:
    inner, common = context.at(call.kwargs_field), Operator.__struct_fields__
    own = [name for name in ReflexiveOperator.__struct_fields__ if name not in common]
    bound = {name: value for name, _, value in bind_arguments(call, own, (), context)}
    spec = read_struct(ReflexiveOperator, bound, inner)
    if spec and call.function in (spec.generator, spec.verifier):
        inner.error("", "A reflexive loop cannot hold another.")
    elif spec:
        return ReflexiveAction(spec, inner)
    return InvalidCall()
