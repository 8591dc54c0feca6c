"""`Agent`: the same agent that a definition declares, written in Python."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

import msgspec

from highway_engine.agents.active_chat import AgentCode
from highway_engine.agents.descriptions import mark_as_agent
from highway_engine.agents.hooks import HOOKS, as_hook_tool
from highway_engine.agents.loop import AgentResult, run_agent, run_goal
from highway_engine.agents.spec import parse_agent
from highway_engine.agents.turn import Turn
from highway_engine.core.codecs import codec_for
from highway_engine.core.context import Context
from highway_engine.core.errors import InvalidInput
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.flow import Debounce, Flow, Limit
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.values import Json, JsonObject
from highway_engine.core.workflows import register
from highway_engine.tools import BoundTool, McpServer, ToolSpec, declare_function, schema_of
from highway_engine.tools.agent_code import FunctionRef
from highway_engine.tools.context import ToolContext
from highway_engine.tools.rules import as_policy

_CHAT_OF = "chat_of_agent"
"""The key under which a snapshot names the agent whose chat it holds."""


class Agent:
    """An agent, registered as a workflow under its name unless it is created inside a run.

    `instructions` may be a function of the `ToolContext`, which is called before each model call.

    A tool is a `@tool` function, another `Agent`, an `McpServer`, or a tool as a definition writes
    it. `description` tells a delegating agent what this one is for. `output` is a type or a JSON
    Schema. The other `settings` are the fields of the `agent` operator. Among them, a hook may be a
    plain function.

    `loop` takes each turn in place of the built-in loop, and what it returns is the `output`.
    Messages that leave its window are summarised only if `summarise` says by what: True for the
    agent's model, or a function as `Turn.call_model` takes it.

    `queue`, `concurrency`, `rate` and `debounce` apply to its runs, as those of `@workflow` do.
    """

    def __init__(
        self,
        name: str,
        instructions: str | Callable[[ToolContext[Any]], str | Awaitable[str]] = "",
        *,
        tools: Sequence["Callable[..., Any] | Agent | McpServer | JsonObject"] = (),
        handoffs: Sequence["Agent | JsonObject"] = (),
        description: str = "",
        output: Any = None,
        loop: Callable[[Turn], Coroutine[Any, Any, Any]] | None = None,
        summarise: Callable[..., Any] | bool = False,
        queue: str | None = None,
        concurrency: Limit | None = None,
        rate: Limit | None = None,
        debounce: Debounce | None = None,
        registry: Registry = default_registry,
        **settings: Any,
    ) -> None:
        if loop and not inspect.iscoroutinefunction(loop):
            raise InvalidInput(f"The loop of '{name}' must be declared with `async def`.")
        tools = list(tools)
        self.name = name
        self.description = description
        self._output_type = None if isinstance(output, dict) else output
        self._code = AgentCode(loop, summarise, self._output_type)
        self._fields = {
            "instructions": (
                FunctionRef.of(instructions, f"instructions of {name}", registry)
                if callable(instructions)
                else instructions
            ),
            "tools": [_declaration_of(tool, name, registry) for tool in tools],
            "output": schema_of(output) if self._output_type else output,
            "handoffs": [_declaration_of(each, name, registry) for each in handoffs],
            **settings,
        }
        if isinstance(confirm := settings.get("confirm"), dict):
            self._fields["confirm"] = {
                tool: as_policy(each, f"confirm {tool} of {name}", registry)
                for tool, each in confirm.items()
            }
        given = {"tools": tools} | {key: _hooks(settings.get(key), key) for key in HOOKS}
        for key in HOOKS:
            self._fields[key] = [_declaration_of(hook, name, registry) for hook in given[key]]
        spec = parse_agent(self._fields, registry, has_loop=bool(loop), in_python=True)
        bound = {key: _bound(getattr(spec, key), functions) for key, functions in given.items()}
        self._spec = msgspec.structs.replace(spec, **bound)

        async def workflow(
            ctx: Context,
            message: str | None = None,
            timezone: str | None = None,
            attachments: Json = None,
            initial_messages: Json = None,
            **_: Any,
        ) -> AgentResult:
            self._check_runtime(ctx)
            return await run_agent(
                ctx,
                self._spec,
                self._code,
                name=name,
                message=message,
                attachments=attachments,
                initial_messages=initial_messages,
                timezone=timezone,
                restored=ctx.restored,
                checkpoint=ctx.snapshot,
                ends_run=True,
            )

        # The registry refuses a name that another module has taken, as for `@workflow`.
        workflow.__module__ = _calling_module()
        mark_as_agent(workflow, description)
        register(name, workflow, registry, Flow(queue, concurrency, rate, debounce))

    async def chat(
        self,
        ctx: Context,
        message: str | None = None,
        *,
        attachments: Sequence[str] = (),
        initial_messages: Sequence[JsonObject] | None = None,
        timezone: str | None = None,
        snapshots: bool = False,
    ) -> AgentResult:
        """Inside a workflow: talk with the run's user until the chat ends.

        With `snapshots`, a long chat calls the workflow afresh now and then, as `ctx.snapshot`
        does. While `ctx.restored` is set, the workflow must come straight back to this call.
        """

        self._check_runtime(ctx)

        async def checkpoint(state: Json) -> None:
            await ctx.snapshot({_CHAT_OF: self.name, "state": state})

        result = await run_agent(
            ctx,
            self._spec,
            self._code,
            name=self.name,
            message=message,
            attachments=list(attachments),
            initial_messages=initial_messages,
            timezone=timezone,
            restored=self._take_restored(ctx),
            checkpoint=checkpoint if snapshots else None,
        )
        return self._typed(result)

    async def ask(
        self,
        ctx: Context,
        request: str,
        *,
        attachments: Sequence[str] = (),
        initial_messages: Sequence[JsonObject] | None = None,
    ) -> Any:
        """Inside a workflow: work on one request alone, and return the output or the reply."""
        self._check_runtime(ctx)
        result = self._typed(
            await run_goal(
                ctx, self._spec, request, self._code, list(attachments), initial_messages
            )
        )
        return (
            result["response"]
            if result["output"] is None and not self._spec.output
            else result["output"]
        )

    def as_tool(self, **fields: Any) -> JsonObject:
        """This agent as another's tool. `fields` such as `confirm` or `parameters` are added."""
        if self._code.loop:
            raise InvalidInput(
                f"'{self.name}' has a loop of its own, so no other agent can call it. "
                "Call its `ask` or `chat` from a workflow."
            )
        return {"name": self.name, "description": self.description, "agent": self._fields, **fields}

    def _take_restored(self, ctx: Context) -> Json:
        """The chat's state from a snapshot. That is cleared, so the next chat starts afresh."""
        if not (isinstance(ctx.restored, dict) and _CHAT_OF in ctx.restored):
            return None
        snapshot, ctx.restored = ctx.restored, None
        if snapshot[_CHAT_OF] != self.name:
            raise InvalidInput(
                f"The snapshot is of a chat with '{snapshot[_CHAT_OF]}', but the workflow came to "
                f"one with '{self.name}'. Skip what lies before a chat that takes snapshots."
            )
        return snapshot["state"]

    def _typed(self, result: AgentResult) -> AgentResult:
        if result["output"] is not None:
            result["output"] = self._typed_output(result["output"])
        return result

    def _typed_output(self, output: Json) -> Any:
        return codec_for(self._output_type).load(output) if self._output_type else output

    def _check_runtime(self, ctx: Context) -> None:
        """A kind of agent that cannot run everywhere refuses here."""


def _calling_module() -> str:
    """The module that declares the agent, past any adapter that does so on its behalf."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals["__name__"].startswith("highway_engine.integrations."):
        frame = frame.f_back
    return str(frame.f_globals["__name__"])


def _hooks(given: Any, field: str) -> list[Any]:
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [
        as_hook_tool(hook, f"{field}_{number}") if callable(hook) else hook
        for number, hook in enumerate(listed)
    ]


def _bound(parsed: list[ToolSpec], given: list[Any]) -> list[ToolSpec]:
    pairs = zip(parsed, given, strict=True)
    return [BoundTool.of(tool, each) if callable(each) else tool for tool, each in pairs]


def _declaration_of(
    tool: "Callable[..., Any] | Agent | McpServer | JsonObject", agent: str, registry: Registry
) -> Any:
    if isinstance(tool, Agent):
        return tool.as_tool()
    if isinstance(tool, McpServer):
        tool = tool.declare(registry)
    elif callable(tool):
        return declare_function(tool, agent, registry)
    if not (isinstance(tool, dict) and "confirm" in tool):
        return tool
    name = f"confirm {tool.get('name') or fingerprint(tool.get('mcp'))} of {agent}"
    return tool | {"confirm": as_policy(tool["confirm"], name, registry)}
