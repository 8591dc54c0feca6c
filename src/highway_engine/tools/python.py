"""The `python` body: source that defines `run`, and perhaps `preview`, for the sandbox."""

import ast
from datetime import UTC
from functools import lru_cache
from zoneinfo import ZoneInfo

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject
from highway_engine.settings import current_settings
from highway_engine.tools.sandbox import DEFAULT_SECONDS, SandboxError, parse_source, run_sandboxed
from highway_engine.tools.spec import ToolError, ToolInvocation, UnreadableResult

_CALL = "call"
"""A parameter of this name gets details of the call, unless the tool's schema declares it."""


class _Signature(msgspec.Struct, frozen=True):
    names: frozenset[str]
    takes_any: bool
    is_async: bool


def check_source(source: str, parameters: JsonObject) -> None:
    functions = _entry_points(source)
    if "run" not in functions:
        raise InvalidInput("The source must define `run`, such as `def run(city): ...`.")
    for name, signature in functions.items():
        missing = [p for p in parameters.get("properties", {}) if p not in signature.names]
        if missing and not signature.takes_any:
            raise InvalidInput(f"`{name}` must take the tool's parameters: {', '.join(missing)}.")


def has_preview(source: str) -> bool:
    return "preview" in _entry_points(source)


async def run_python(source: str, function: str, call: ToolInvocation) -> Json:
    signature = _entry_points(source)[function]
    arguments = call.arguments
    if _CALL in signature.names and _CALL not in call.tool.parameters.get("properties", {}):
        arguments = arguments | {_CALL: _call_details(call)}
    try:
        result = await run_sandboxed(
            source,
            f"{'await ' * signature.is_async}{function}(**_input)",
            arguments,
            settings=current_settings().tools,
            seconds=call.tool.timeout or DEFAULT_SECONDS,
            timezone=call.timezone,
            tenant=current_step().run.tenant_id,
        )
    except SandboxError as error:
        if error.has_returned:
            raise UnreadableResult(error.reason) from None
        if error.kind == "ValueError":  # the tool's way to refuse, in words meant for the model
            raise ToolError(error.reason) from None
        raise
    return result.value


def _call_details(call: ToolInvocation) -> JsonObject:
    step = current_step()
    now = step.engine.clock.steady.now()
    return {
        "idempotency_key": step.idempotency_key,
        "user_id": step.run.user_id,
        "context": step.run.identity.context,
        "now": now.astimezone(UTC).isoformat(timespec="seconds"),
        "today": now.astimezone(ZoneInfo(call.timezone)).date().isoformat(),
        "timezone": call.timezone,
        "results": call.results,
    }


@lru_cache(maxsize=256)
def _entry_points(source: str) -> dict[str, _Signature]:
    return {
        node.name: _Signature(
            names=frozenset(arg.arg for arg in node.args.args + node.args.kwonlyargs),
            takes_any=node.args.kwarg is not None,
            is_async=isinstance(node, ast.AsyncFunctionDef),
        )
        for node in parse_source(source).body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and node.name in ("run", "preview")
    }
