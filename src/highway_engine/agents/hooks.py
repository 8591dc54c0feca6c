"""Hooks: code that checks or rewrites what a model is about to read, and what it has written.

A hook has a tool's body, and runs within the model's step. So a deploy may add or remove one under
a live chat, and text that has not passed never reaches the transcript or the stream.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from highway_engine.core.errors import EngineError, InvalidInput, describe
from highway_engine.core.json_schema import SchemaViolation
from highway_engine.core.registry import Registry
from highway_engine.core.values import Json, JsonObject, jsonable
from highway_engine.llm import ChatMessage, Reply
from highway_engine.tools import ToolInvocation, ToolSpec, parse_tool_specs, run_tool, tool

logger = logging.getLogger(__name__)

HOOKS = {"check_input": ["text"], "check_output": ["text"], "on_tool_error": ["error", "tool"]}
"""The agent's fields that hold hooks, each with the arguments that its hooks get."""

LEFT_OUT = "[This message is left out, since it did not pass a check.]"


@dataclass
class Refuse:
    """A hook returns this to have `refuse` said in the model's place."""

    refuse: str


class HookFailed(EngineError):
    """A hook raised an error, or returned something that means nothing."""

    code = "hook_failed"


class Rewritten(msgspec.Struct, tag=True):
    """The model was not called, because hooks have changed what it should read."""

    texts: dict[int, str]
    """By index in the window."""
    refusal: str | None = None
    """The reply to the user's latest message, if that was refused."""


def as_hook_tool(function: Callable[..., Any], fallback_name: str) -> Callable[..., Any]:
    """The function as a tool that no definition can name."""
    name = getattr(function, "__name__", "")
    return tool(name=name if name.isidentifier() else fallback_name, registry=Registry())(function)


def parse_hooks(field: str, value: Json, path: str, registry: Registry) -> list[ToolSpec]:
    """One hook or a list of them, or InvalidInput with the faults in its details."""
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in HOOKS[field]}}
    hooks = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict) or "agent" in item or item.get("confirm"):
            message = "A hook is a `python`, `http`, `mcp` or `function` body, with no `confirm`."
            raise InvalidInput(message, details=[SchemaViolation(field=path, message=message)])
        defaults = {} if "function" in item else {"parameters": schema}
        declared = {"name": field, **defaults, **item, "repeatable": True}
        hooks += parse_tool_specs([declared], path, registry)
        if hooks[-1].is_server:
            message = "Name the one `tool` of the MCP server that is the hook."
            raise InvalidInput(message, details=[SchemaViolation(field=path, message=message)])
    return hooks


def hooks_as_json(hooks: list[ToolSpec]) -> list[JsonObject]:
    return list(map(msgspec.to_builtins, hooks))


async def check_window(
    check_input: list[ToolSpec], on_tool_error: list[ToolSpec], window: Sequence[ChatMessage]
) -> Rewritten | None:
    """Run the hooks on each message that has not passed them. None if they change nothing."""
    if not (check_input or on_tool_error):
        return None
    rewritten = Rewritten({})
    latest = max(index for index, message in enumerate(window) if message.role == "user")
    for index, message in enumerate(window):
        if not message.unchecked:
            continue
        try:
            if message.role == "tool":
                verdict = await _run(on_tool_error, message.content, message.name or "")
            else:
                verdict = await _run(check_input, message.content)
        except HookFailed as error:
            if index >= latest or error.retryable:
                raise
            verdict = LEFT_OUT  # or one message could fail every later turn
        if isinstance(verdict, Refuse):
            rewritten.refusal = verdict.refuse if index >= latest else None
            rewritten.texts[index] = LEFT_OUT
        elif verdict != message.content:
            rewritten.texts[index] = verdict
    return rewritten if rewritten.texts else None


def as_unchecked(window: Sequence[ChatMessage]) -> list[ChatMessage]:
    """The window for an agent with hooks of its own, which have seen none of it."""
    return [
        replace(each, unchecked=True)
        if each.is_error or (each.role == "user" and not each.name)
        else each
        for each in window
    ]


def only_passed(
    check_input: list[ToolSpec], on_tool_error: list[ToolSpec], window: Sequence[ChatMessage]
) -> list[ChatMessage]:
    """For a summary or an output: without the messages that a hook has yet to see."""
    return [
        each
        for each in window
        if not (each.unchecked and (on_tool_error if each.role == "tool" else check_input))
    ]


async def check_reply(hooks: list[ToolSpec], reply: Reply) -> Reply:
    """The reply as the user may see it. A refused one loses its calls too."""
    try:
        verdict = await _run(hooks, reply.text) if reply.text else ""
    except HookFailed as error:  # the turn's error is shown, and the hook's may quote the reply
        logger.warning("%s", error)
        error.args = ("The reply could not be checked. The worker's log has the hook's error.",)
        raise
    if verdict == reply.text:
        return reply
    if isinstance(verdict, Refuse):
        return Reply(verdict.refuse, usage=reply.usage)
    return Reply(verdict, tool_calls=reply.tool_calls, usage=reply.usage, draft=reply.draft)


async def _run(hooks: list[ToolSpec], text: str, *more: str) -> str | Refuse:
    """Each hook gets the text as the one before it left it."""
    for hook in hooks:
        arguments = dict(zip(hook.parameters["properties"], (text, *more), strict=False))
        try:
            result = jsonable(await run_tool(ToolInvocation(hook, arguments)))
        except Exception as error:
            cause = describe(error)
            failed = HookFailed(f"The hook '{hook.name}' failed: {cause['message']}")
            failed.retryable = isinstance(error, EngineError) and error.retryable
            raise failed from error
        match result:
            case {"refuse": str(reply)}:
                return Refuse(reply)
            case str(changed) | {"text": str(changed)}:
                text = changed
            case _ if result not in (None, {}):
                raise HookFailed(
                    f"The hook '{hook.name}' must return a text, a refusal or nothing, "
                    f"not a {type(result).__name__}."
                )
    return text
