"""A tool call as a durable step."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from highway_engine.core.context import Context
from highway_engine.core.errors import Interrupted, OutcomeUnknown, StepFailed
from highway_engine.core.events import AttemptFailed
from highway_engine.core.registry import Registry
from highway_engine.core.steps import Retry, current_step
from highway_engine.core.values import Json, JsonObject
from highway_engine.tools.builtin import BUILTINS, bind_builtin, run_builtin
from highway_engine.tools.functions import (
    BoundTool,
    bind_function,
    find_function,
    run_function,
    schema_is_sufficient,
    tool_function,
)
from highway_engine.tools.http import run_http
from highway_engine.tools.limits import buckets_of_call
from highway_engine.tools.mcp import run_mcp
from highway_engine.tools.python import has_preview, run_python
from highway_engine.tools.spec import ToolError, ToolInvocation, ToolSpec

MAX_KEPT_RESULTS = 20
"""How many results are kept of each tool that another tool `reads`."""

_NETWORK_RETRY = Retry(attempts=3, delay=0.5)


async def call_tool(
    ctx: Context,
    call: ToolInvocation,
    function: Callable[..., Awaitable[Json]] | None = None,
    *extra: Json,
    was_repeatable: bool = True,
) -> Json:
    """Run a prepared call as the step `function(call, *extra)`: `run_tool`, or a wrapper of it.

    `was_repeatable` is whether the tool was repeatable when the call was planned. A deploy may
    have changed that since.
    """
    tool = call.tool
    target = tool_function(tool, ctx.registry)
    concurrency, rate = buckets_of_call(ctx.run, tool, target, call.arguments)
    try:
        return await ctx.step(
            tool.name,
            function or run_tool,
            _narrowed(call),
            *extra,
            retry=_NETWORK_RETRY if tool.http or tool.mcp else None,
            # Other bodies time themselves out, since they know whether a request has been sent.
            timeout=tool.timeout if tool.function else None,
            repeatable=was_repeatable and tool.is_repeatable,
            short=tool.short,
            if_unknown="raise",
            concurrency=concurrency,
            rate=rate,
            kind="tool",
            logged_input=_logged_input(call),
        )
    except OutcomeUnknown as error:
        if was_repeatable and not ctx.patched(f"unrepeatable:{error.step_id}"):
            # The log is from when the tool was repeatable, and the run saw a plain failure.
            raise StepFailed(error.failure, error.step_id) from None
        raise


async def preview_tool(ctx: Context, call: ToolInvocation) -> str:
    """What a call would do, in words for the person who decides. It fails if the call would."""
    if call.tool.python is None or not has_preview(call.tool.python):
        return ""
    name = f"{call.tool.name}.preview"
    return await ctx.step(
        name, run_preview, _narrowed(call), kind="internal", logged_input=_logged_input(call)
    )


def call_to_check(call: ToolInvocation, registry: Registry) -> ToolInvocation | None:
    """What `run_checks` needs, if the tool's code may refuse arguments that fit its schema."""
    tool = call.tool
    if tool.python:
        may_refuse = has_preview(tool.python)
    else:
        may_refuse = bool(tool.function) and not schema_is_sufficient(tool, registry)
    return _narrowed(call) if may_refuse else None


def can_check(tool: ToolSpec, registry: Registry) -> bool:
    """Whether this process has the code of a tool that another process declared."""
    if tool.python or tool.function in BUILTINS:
        return True
    found = find_function(tool.function or "", registry)
    return found is not None and found.spec.parameters == tool.parameters


async def check_call(ctx: Context, call: ToolInvocation) -> None:
    """Fail with StepFailed if the tool would refuse the call. The tool is not run."""
    name = f"{call.tool.name}.check"
    await ctx.step(
        name, run_checks, _narrowed(call), kind="internal", logged_input=_logged_input(call)
    )


def keep_result(
    results: list[JsonObject], tools: list[ToolSpec], call: ToolInvocation, result: Json
) -> list[JsonObject]:
    """The results to keep for later calls, now that this one has succeeded."""
    name = call.tool.name
    if not any(name in tool.reads for tool in tools):
        return results
    same_tool = [index for index, earlier in enumerate(results) if earlier["tool"] == name]
    forgotten = same_tool[: 1 - MAX_KEPT_RESULTS]
    kept = [earlier for index, earlier in enumerate(results) if index not in forgotten]
    return [*kept, {"tool": name, "arguments": call.arguments, "result": result}]


async def run_tool(call: ToolInvocation) -> Json:
    await _check_no_attempt_arrived(call)
    tool = call.tool
    if tool.http:
        return await run_http(tool.http, call)
    if tool.python:
        return await run_python(tool.python, "run", call)
    if tool.function in BUILTINS:
        return await run_builtin(tool.function, call.arguments)
    if tool.function:
        return await run_function(
            _function_of(tool),
            (),
            call.arguments,
            confirmed=bool(tool.confirm),
            repeatable=tool.is_repeatable,
        )
    if tool.mcp:
        return await run_mcp(tool.mcp, call)
    raise ToolError(f"Tool '{tool.name}' is no longer available.")


async def run_preview(call: ToolInvocation) -> str:
    return str(await run_python(call.tool.python or "", "preview", call))


async def run_checks(call: ToolInvocation) -> None:
    tool = call.tool
    if tool.python and has_preview(tool.python):
        await run_preview(call)
    elif tool.function in BUILTINS:
        bind_builtin(tool.function, call.arguments)
    elif tool.function:
        await bind_function(_function_of(tool), (), call.arguments, confirmed=True)


async def _check_no_attempt_arrived(call: ToolInvocation) -> None:
    """An attempt from before a deploy, when the tool was still repeatable, may have arrived."""
    step = current_step()
    if step.attempt == 1 or call.tool.is_repeatable:
        return
    events = await step.services.events_about(step.run.id, step.id)
    codes = [failed.error["code"] for event in events if (failed := event.read_if(AttemptFailed))]
    if len(codes) < step.attempt - 1 or Interrupted.code in codes:  # one was interrupted
        error = Interrupted("An earlier attempt may or may not have taken effect.")
        error.retryable = False
        raise error


def _function_of(tool: ToolSpec) -> BoundTool | str:
    return tool if isinstance(tool, BoundTool) else tool.function or ""


def _narrowed(call: ToolInvocation) -> ToolInvocation:
    """The call with only those earlier results that its tool `reads`."""
    return replace(call, results=[r for r in call.results if r["tool"] in call.tool.reads])


def _logged_input(call: ToolInvocation) -> JsonObject:
    return {"tool_call_id": call.id, "arguments": call.arguments}
