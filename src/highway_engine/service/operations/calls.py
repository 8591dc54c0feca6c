"""Agents and workflows as another model's tools: start one, and wait until it needs someone."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from datetime import datetime
from typing import Annotated, TypeAlias

import msgspec
from msgspec.structs import replace

from highway_engine.chat.events import ToolProgress
from highway_engine.chat.reducer import Change, MessageAdded
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Failure
from highway_engine.core.events import UpdateReplied
from highway_engine.core.json_schema import validate
from highway_engine.core.runs import FINAL_STATUSES, Status
from highway_engine.core.values import Json, JsonObject
from highway_engine.schemas.definitions import WorkflowDescription
from highway_engine.schemas.runs import RunView, Submission
from highway_engine.service.authorizer import Resource
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.operations.conversation import TurnInput, begin_turn
from highway_engine.service.operations.submit import submit
from highway_engine.service.turn_reader import TurnReader
from highway_engine.service.visibility import run_view

MAX_CALL_SECONDS = 600

Report: TypeAlias = Callable[[str], Awaitable[None]]
"""Tells the caller that the wait goes on."""


class WaitOptions(msgspec.Struct, forbid_unknown_fields=True):
    wait: Annotated[float, msgspec.Meta(ge=0, le=MAX_CALL_SECONDS)] = 20


class PendingApproval(msgspec.Struct):
    approval_key: str
    title: str
    description: str
    approval_data: Json
    role: str | None
    expires_at: datetime | None


class CallState(msgspec.Struct, omit_defaults=True):
    run_id: str
    status: str
    """A run's status, or `waiting_for_approval` or `waiting_for_message`."""
    reply: str | None = None
    output: Json = None
    error: Failure | None = None
    approvals: list[PendingApproval] = []


@requires(Permission.SUBMIT_WORKFLOWS, ChatPermission.START_CONVERSATION, on=Resource.USER)
async def list_callable(ctx: RequestContext, name: str | None = None) -> list[WorkflowDescription]:
    """What the token may start by name: all, or the one named."""
    names = list(ctx.principal.workflows) if ctx.principal.user_id else None
    if name is not None:
        names = [name] if ctx.principal.may_start(name) else []
    found = await ctx.service.descriptions.by_name(ctx.tenant_id, names)
    return [_for_caller(each) if each.is_inferred else each for each in found]


def _for_caller(definition: WorkflowDescription) -> WorkflowDescription:
    """Only the inputs' names. A branch that is not taken needs none, and variables are private."""
    inputs = definition.input_schema["properties"]
    names: JsonObject = {name: {} for name, schema in inputs.items() if "default" not in schema}
    return replace(definition, input_schema={"type": "object", "properties": names})


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.USER)
async def start_call(
    ctx: RequestContext,
    workflow: WorkflowDescription,
    inputs: JsonObject,
    idempotency_key: str | None,
    seconds: float,
    report: Report,
) -> CallState:
    validate(workflow.input_schema, inputs)
    request = Submission(workflow_name=workflow.name, inputs=inputs)
    run = await submit(ctx, request, 0, idempotency_key)
    assert isinstance(run, RunView)
    await report(f"Started run {run.workflow_run_id}.")
    turn = await _reader(ctx, run.workflow_run_id, run.last_seq)
    return await _Wait(ctx, turn, report, needs_turn=workflow.is_agent).until_needed(seconds)


@requires(Permission.SIGNAL_WORKFLOWS, ChatPermission.WRITE_CONVERSATION, on=Resource.RUN)
async def talk(
    ctx: RequestContext, run_id: str, sent: TurnInput, seconds: float, report: Report
) -> CallState:
    return await _Wait(ctx, await begin_turn(ctx, run_id, sent), report).until_needed(seconds)


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.RUN)
async def wait_for_run(
    ctx: RequestContext, run_id: str, seconds: float, report: Report
) -> CallState:
    """Approvals that are open already do not end the wait."""
    turn = await _reader(ctx, run_id, (await ctx.store.runs.get(ctx.tenant_id, run_id)).last_seq)
    wait = _Wait(ctx, turn, report, known=frozenset(turn.conversation.approvals))
    return await wait.until_needed(seconds)


async def _reader(ctx: RequestContext, run_id: str, seq: int) -> TurnReader:
    turn = await TurnReader.at(ctx, run_id, seq)
    await turn.recall_from(None)
    return turn


class _Wait(msgspec.Struct):
    ctx: RequestContext
    turn: TurnReader
    report: Report
    needs_turn: bool = False
    """The run was started with a message."""
    known: frozenset[str] = frozenset()
    reply: str | None = None
    """From the reply to an update, for a chat that is not held by an agent."""

    async def until_needed(self, seconds: float) -> CallState:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), aclosing(self.turn.follow(self._is_over)) as news:
                async for changes in news:
                    for change in changes or ():
                        await self._take(change)
                    if changes is None:
                        await self.report(f"Still waiting for run {self.turn.run_id}.")
        return await self._state()

    async def _take(self, change: Change) -> None:
        match change:
            case ToolProgress():
                await self.report(f"{change.name}: {change.message}")
            case MessageAdded(message) if message.tool_calls:
                await self.report(f"Calling {', '.join(call.name for call in message.tool_calls)}.")
            case UpdateReplied(result={"response": {"response": str(text)}} | str(text)):
                self.reply = text

    def _is_over(self) -> bool:
        conversation = self.turn.conversation
        if conversation.run_end or (conversation.approvals.keys() - self.known and self._is_idle()):
            return True
        return self._waits_for_message() and not conversation.approvals

    def _is_idle(self) -> bool:
        turn = self.turn
        return turn.is_done or not (turn.has_new_input or turn.conversation.is_listening)

    def _waits_for_message(self) -> bool:
        turn, last_turn = self.turn, self.turn.conversation.last_turn
        if not turn.is_done or (last_turn.is_last if last_turn else self.needs_turn):
            return False
        return turn.has_new_input or turn.conversation.is_listening

    async def _state(self) -> CallState:
        ctx, turn, conversation = self.ctx, self.turn, self.turn.conversation
        state = CallState(turn.run_id, "running", self._reply(), error=turn.error)
        state.approvals = [
            PendingApproval(
                r.approval_key,
                r.title,
                r.description,
                r.approval_data,
                r.role or None,
                r.expires_at,
            )
            for r in (approval.request for approval in conversation.approvals.values())
        ]
        if state.approvals and self._is_idle():
            state.status = "waiting_for_approval"
        elif self._waits_for_message() and not conversation.run_end:
            state.status = "waiting_for_message"
        else:
            run = run_view(ctx.principal, await ctx.store.runs.describe(ctx.tenant_id, turn.run_id))
            if run.status in (*FINAL_STATUSES, Status.PAUSED, Status.PARKED):
                state.status = run.status
            state.output, state.error = (run.result or {}).get("output"), turn.refusal or run.error
        return state

    def _reply(self) -> str | None:
        if self.turn.is_rewinding:
            return None
        for message in reversed(self.turn.conversation.with_queued()):
            if message.role == "user":
                break
            if message.role == "assistant" and message.content:
                return message.content
        return None if self.turn.conversation.last_turn else self.reply
