"""The server's tools: one for each agent and workflow, and a few for their runs.

None decides an approval, or sends any message other than a chat's own. Docstrings are for models.
"""

import hashlib
import re
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, get_type_hints
from uuid import uuid4

import mcp.types as types
import msgspec

from highway_engine.api.docstrings import field_docstrings
from highway_engine.chat.protocol import LAST
from highway_engine.core.errors import InvalidInput, NotFound
from highway_engine.core.limits import check_name
from highway_engine.core.values import JsonObject
from highway_engine.schemas.definitions import WorkflowDescription
from highway_engine.schemas.runs import Cancellation, RunQuery
from highway_engine.service.context import RequestContext, rule_of
from highway_engine.service.inputs import check_id, convert
from highway_engine.service.operations import calls, runs
from highway_engine.service.operations.calls import CallState, Report
from highway_engine.service.operations.conversation import PostedMessage, Regenerate, TurnInput

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")  # what the strictest model APIs take
_AGENT_ARGUMENTS = {
    "message": {"type": "string", "description": "What to say to the agent."},
    "run_id": {"type": "string", "description": "To go on with an earlier conversation."},
}


class UnknownTool(NotFound):
    pass


class ToolRequest(msgspec.Struct):
    ctx: RequestContext
    wait: float
    arguments: JsonObject
    idempotency_key: str | None
    report: Report


class _NoArguments(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _OfRun(_NoArguments):
    run_id: str

    def __post_init__(self) -> None:
        self.run_id = check_id("run_id", self.run_id)


class _Wait(_OfRun):
    seconds: Annotated[float, msgspec.Meta(ge=0, le=calls.MAX_CALL_SECONDS)] | None = None
    """How long to wait at most. With 0, it only reports."""


class _Message(_OfRun):
    message: str
    replace_last: bool = False
    """Edit your last message: the agent forgets it, and its reply."""


async def wait_for_run(call: ToolRequest, given: _Wait) -> CallState:
    """Wait until a run ends, replies or needs an approval, and report how it stands."""
    seconds = call.wait if given.seconds is None else given.seconds
    return await calls.wait_for_run(call.ctx, given.run_id, seconds, call.report)


async def send_message(call: ToolRequest, given: _Message) -> CallState:
    """Say more to an agent's run, and wait for the reply. This withdraws its open approvals."""
    message = PostedMessage(call.idempotency_key or uuid4().hex, given.message)
    sent = TurnInput(messages=[message], options={"replaces": LAST} if given.replace_last else {})
    return await calls.talk(call.ctx, given.run_id, sent, call.wait, call.report)


async def regenerate_reply(call: ToolRequest, given: _OfRun) -> CallState:
    """Have an agent answer your last message again. What it has done is not done again."""
    sent = TurnInput(regenerate=Regenerate.LAST, request_id=call.idempotency_key)
    return await calls.talk(call.ctx, given.run_id, sent, call.wait, call.report)


async def list_runs(call: ToolRequest, given: _NoArguments) -> JsonObject:
    """List the latest runs, to find one whose `run_id` you have lost."""
    latest = (await runs.list_runs(call.ctx, RunQuery())).workflows
    return {
        "runs": [
            {"run_id": run.workflow_run_id, "name": run.workflow_name, "created_at": run.created_at}
            for run in latest
        ]
    }


async def cancel_run(call: ToolRequest, given: _OfRun) -> CallState:
    """Ask a run to clean up and end."""
    await runs.cancel_run(call.ctx, given.run_id, Cancellation("Asked over MCP"))
    return await calls.wait_for_run(call.ctx, given.run_id, 0, call.report)


class _RunTool:
    def __init__(self, function: Callable[..., Awaitable[object]], operation: Any) -> None:
        self.function = function
        self.rule = rule_of(operation)
        self.arguments = get_type_hints(function)["given"]
        (schema,) = msgspec.json.schema_components([self.arguments])[1].values()
        for field, text in field_docstrings(self.arguments).items():
            schema["properties"][field]["description"] = text
        del schema["title"]
        self.tool = types.Tool(
            name=function.__name__,
            description=function.__doc__,
            input_schema=schema,
            annotations=types.ToolAnnotations(read_only_hint=function in (wait_for_run, list_runs)),
        )


_RUN_TOOLS = {
    each.tool.name: each
    for each in (
        _RunTool(wait_for_run, calls.wait_for_run),
        _RunTool(send_message, calls.talk),
        _RunTool(regenerate_reply, calls.talk),
        _RunTool(list_runs, runs.list_runs),
        _RunTool(cancel_run, runs.cancel_run),
    )
}


async def list_tools(ctx: RequestContext) -> list[types.Tool]:
    held = ctx.principal.permissions
    return [_tool_for(workflow) for workflow in await calls.list_callable(ctx)] + [
        each.tool
        for each in _RUN_TOOLS.values()
        if each.rule.permission in held or each.rule.chat_permission in held
    ]


async def call_tool(name: str, call: ToolRequest) -> object:
    if call.idempotency_key is not None:
        check_name("An idempotency key", call.idempotency_key)
    if tool := _RUN_TOOLS.get(name):
        return await tool.function(call, convert(call.arguments, tool.arguments, "The input"))
    workflow, inputs = await _workflow_of(call.ctx, name), call.arguments
    if workflow.is_agent:
        if not (isinstance(text := inputs.get("message"), str) and text.strip()):
            raise InvalidInput("`message` must be some text.")
        if run_id := inputs.get("run_id"):
            return await send_message(call, _Message(str(run_id), text))
    return await calls.start_call(
        call.ctx, workflow, inputs, call.idempotency_key, call.wait, call.report
    )


async def _workflow_of(ctx: RequestContext, tool_name: str) -> WorkflowDescription:
    if _TOOL_NAME.fullmatch(tool_name):
        for name in tool_name, None:  # it is nearly always the workflow's own name
            for workflow in await calls.list_callable(ctx, name):
                if _tool_name(workflow.name) == tool_name:
                    return workflow
    raise UnknownTool(f"There is no tool {tool_name!r:.80}.")


def _tool_name(name: str) -> str:
    if _TOOL_NAME.fullmatch(name) and name not in _RUN_TOOLS:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f"{re.sub('[^a-zA-Z0-9_-]+', '_', name)[:55]}_{digest[:8]}"


def _tool_for(workflow: WorkflowDescription) -> types.Tool:
    schema, use = workflow.input_schema, f"Run the workflow '{workflow.name}'."
    if workflow.is_agent:
        properties = schema.get("properties", {}) | _AGENT_ARGUMENTS
        schema = schema | {"properties": properties, "required": ["message"]}
        use = f"Talk to the agent '{workflow.name}'."
    return types.Tool(
        name=_tool_name(workflow.name),
        title=workflow.name,
        description=workflow.description or use,
        input_schema=schema,
    )
