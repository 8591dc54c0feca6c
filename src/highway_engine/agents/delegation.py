"""An agent as a tool: a child run that shares its parent's chat. Both ends are here.

The user only ever writes to the top run. A parent forwards messages, `stop` and `retry_turn` as
signals, and its child sends a report back whenever it ends a turn.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

import msgspec
from msgspec import field
from msgspec.structs import replace

from highway_engine.agents import history
from highway_engine.agents.active_chat import ActiveChat, NotRun, Stopped
from highway_engine.agents.audience import Audience
from highway_engine.agents.hooks import as_unchecked
from highway_engine.agents.results import as_json
from highway_engine.agents.spec import AgentSpec
from highway_engine.agents.state import DoneCall, ReceivedMessage
from highway_engine.agents.team import inherit
from highway_engine.chat.events import Usage
from highway_engine.chat.parts import Attachment
from highway_engine.chat.protocol import RETRY_TURN, STOP, TOOL_DATA, USER_MESSAGE, TurnResult
from highway_engine.core.context import Context
from highway_engine.core.errors import ChildFailed, Conflict, Interrupted, OutcomeUnknown, describe
from highway_engine.core.events import ENGINE_PREFIX, ChildEnded, inbox_name
from highway_engine.core.grants import SUB_AGENT
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject, restore
from highway_engine.llm import ChatMessage
from highway_engine.tools import ToolInvocation


class SubAgentInput(msgspec.Struct):
    name: str
    agent: JsonObject | None
    """None if a deploy has removed it."""
    task: str
    timezone: str
    chat_id: str
    """The run whose log holds the transcript."""
    has_user: bool
    report_as: str
    """The name of the signals that its parent waits for."""
    received_up_to: int | None = field(default=None, name="heard_up_to")
    """The user's messages after this position in the chat's log are forwarded to it."""
    attachments: list[Attachment] = field(default_factory=list)
    """The conversation's files whose ids are in the task."""
    window: list[ChatMessage] = field(default_factory=list)
    """What it is shown before its task."""
    summary: str = ""
    done: list[DoneCall] = field(default_factory=list)


class SubAgentReport(msgspec.Struct):
    """Sent at the end of each turn, and once at the start to give the parent the run's id."""

    run_id: str
    read_up_to: int = 0
    """The `seq` of the latest user's message that it has answered."""
    turn: TurnResult | None = field(default=None, name="answer")
    tool_data: JsonObject | None = None
    result: Json = None
    """Its `SubAgentResult`, if that is ready while deferred calls keep its run from ending."""


class SubAgentResult(msgspec.Struct):
    report: SubAgentReport
    output: Json
    actions: list[JsonObject]
    outcome_unknown: bool = field(name="in_doubt")
    """One of its calls has an unknown outcome, so the delegation as a whole has too."""
    usage: Usage
    user_said: list[str] | None = None
    """The user's messages as its input hooks left them, if it has any."""


class Delegation:
    """The parent's end."""

    def __init__(self, chat: ActiveChat, spec: AgentSpec) -> None:
        self._chat = chat
        self._spec = spec
        self._report: SubAgentReport | None = None
        self._forwarded: list[ReceivedMessage] = []
        self._has_forwarded_stop = False
        self._forwarded_retries = chat.retries
        self._started_after = chat.handled_up_to

    @property
    def question(self) -> TurnResult | None:
        report = self._report
        if report is None or self._chat.stopped or self._chat.state.unread:
            return None
        is_outdated = self._forwarded and self._forwarded[-1].seq > report.read_up_to
        return None if is_outdated else report.turn

    async def run(self, call: ToolInvocation) -> JsonObject:
        chat, inputs = self._chat, self._input_for(call)
        child = chat.start(chat.ctx.child(chat.ctx.registry.workflows[SUB_AGENT], brief=inputs))
        reports = asyncio.create_task(self._take_reports(inputs))

        def has_answered() -> bool:
            return child.done() or bool(self._report and self._report.result)

        while not has_answered():
            await chat.until(lambda: has_answered() or chat.cancelled or self._must_forward())
            if chat.cancelled and child.cancel():
                await asyncio.wait([child])
            elif not has_answered():
                await self._forward()
        reports.cancel()
        if child.cancelled():
            raise Stopped
        if (report := self._report) and report.result:
            chat.state.late_agents[report.run_id] = inputs.name
            follow_late_agent(chat, report.run_id, child)
            return self._tool_result(restore(report.result, SubAgentResult))
        return self._tool_result(child.result())

    def _tool_result(self, ended: SubAgentResult) -> JsonObject:
        report, turn = ended.report, ended.report.turn
        assert turn
        self._accept(replace(report, turn=None))  # its last reply is no question for the user
        self._chat.state.usage += ended.usage
        self._chat.add_actions(ended.actions)
        said = [m.text for m in self._forwarded if m.seq <= report.read_up_to]
        fields = {
            "response": turn.text,
            "output": ended.output,
            "actions": ended.actions,
            "user_said": said if ended.user_said is None else ended.user_said,
        }
        result = {name: value for name, value in fields.items() if value not in (None, "", [])}
        if ended.outcome_unknown:
            raise OutcomeUnknown(describe(Interrupted(as_json(result))), report.run_id)
        if turn.status != "answered":
            code = turn.error["code"] if turn.error else "cancelled"
            raise NotRun(code, f"The agent {turn.status} early: {as_json(result)}")
        return result

    def _input_for(self, call: ToolInvocation) -> SubAgentInput:
        chat, arguments = self._chat, call.arguments
        agent = call.tool.agent
        if agent is not None:
            agent = inherit(self._spec, agent) | self._token_caps(agent)
        state, keeps_history = chat.state, bool(agent and agent.get("keep_history"))
        notes = [*filter(history.is_note, state.window)][-1:] if state.done else []
        chat.ctx.keep_patch_marker("reserved-reports")
        task = arguments["task"] if list(arguments) == ["task"] else None
        named = as_json(arguments)
        files = {f: None for m in chat.state.window for f in m.attachments if f.file_id in named}
        return SubAgentInput(
            name=call.tool.name,
            agent=agent,
            task=task if isinstance(task, str) else as_json(arguments),
            timezone=chat.timezone,
            chat_id=chat.writer.run_id,
            has_user=chat.audience.has_user,
            # A report names the run that gets the user's messages, so no client may send one.
            report_as=f"{ENGINE_PREFIX}sub_agent_report:{chat.ctx.uuid().hex}",
            received_up_to=self._started_after,
            attachments=list(files),
            window=as_unchecked(history.well_formed(state.window)) if keeps_history else notes,
            summary=state.summary if keeps_history else "",
            done=state.done,
        )

    def _token_caps(self, agent: JsonObject) -> JsonObject:
        """The sub-agent's caps, lowered to what its parent has left."""
        spec, used = self._spec, self._chat.state.tokens_used
        left = spec.max_chat_tokens and max(spec.max_chat_tokens - used, 1)
        caps = {"max_chat_tokens": left, "max_turn_tokens": spec.max_turn_tokens}
        return {name: min(cap, agent.get(name) or cap) for name, cap in caps.items() if cap}

    async def _take_reports(self, inputs: SubAgentInput) -> None:
        while True:
            event = await self._chat.ctx.wait_for_event(inputs.report_as, label=inputs.name)
            self._accept(restore(event.payload, SubAgentReport))

    def _accept(self, report: SubAgentReport) -> None:
        """A message stays unread until the child has answered it, in case the child ends first."""
        chat, state = self._chat, self._chat.state
        self._report = report
        state.unanswered += [m for m in state.unread if m.seq <= report.read_up_to]
        state.unread = [m for m in state.unread if m.seq > report.read_up_to]
        if report.tool_data:
            chat.set_tool_data(**report.tool_data)
        chat.notify()

    def _must_forward(self) -> bool:
        if self._report is None or self._has_forwarded_stop:
            return False
        is_retried = self._chat.retries > self._forwarded_retries
        return self._chat.stopped or is_retried or bool(self._new_messages())

    def _new_messages(self) -> list[ReceivedMessage]:
        state = self._chat.state
        latest = self._forwarded[-1].seq if self._forwarded else self._started_after
        # A quicker sub-agent in the same round may have answered a message already.
        said = (m for m in state.unanswered if m.text or m.attachments)  # unlike a `retry_turn`
        missed = [m for m in said if latest is not None and m.seq > latest]
        if missed and not self._chat.ctx.patched("messages-reach-every-sub-agent"):
            missed = []
        return missed + [message for message in state.unread if message.seq > (latest or 0)]

    async def _forward(self) -> None:
        assert self._report
        ctx, child_id = self._chat.ctx, self._report.run_id
        if self._chat.stopped:
            self._has_forwarded_stop = True
            await _signal(ctx, child_id, STOP, None)
        elif self._chat.retries > self._forwarded_retries:
            self._forwarded_retries = self._chat.retries
            await _signal(ctx, child_id, RETRY_TURN, None)
        else:
            messages = self._new_messages()
            self._forwarded += messages
            await _signal(ctx, child_id, USER_MESSAGE, messages)


def follow_late_agent(
    chat: ActiveChat, run_id: str, child: Awaitable[SubAgentResult] | None = None
) -> None:
    """Leave a notice once the sub-agent's deferred calls have ended. A snapshot loses `child`."""

    async def outcome() -> Json:
        if child:
            try:
                return (await child).actions
            except ChildFailed as error:
                return error.failure
        event = await chat.ctx.wait_for_event(inbox_name(ChildEnded.type, run_id), label="agent")
        ended = event.message.read(ChildEnded)
        return ended.output["actions"] if ended.output else ended.error or ended.status

    async def follow() -> None:
        actions = await outcome()
        name = chat.state.late_agents.pop(run_id)
        chat.add_actions([{"tool": name, "result": as_json(actions)}])
        notice = f"What the agent {name} left waiting for approval has ended: {as_json(actions)}"
        chat.state.notices.append(history.notice(notice))

    chat.start_background(follow())


class ParentAudience(Audience):
    """The child's end."""

    wants_final_reply = False

    def __init__(self, ctx: Context, inputs: SubAgentInput) -> None:
        self._ctx = ctx
        self._report_as = inputs.report_as
        self._name = inputs.name
        self._read_up_to = 0
        self.has_user = inputs.has_user

    async def end_turn(
        self, answered: list[ReceivedMessage], result: TurnResult, *, is_last: bool
    ) -> None:
        self._read_up_to = max([self._read_up_to, *(message.seq for message in answered)])
        if not is_last:
            await self.send_report(replace(result, agent=result.agent or self._name))

    def report(self, turn: TurnResult | None) -> SubAgentReport:
        tool_data = self._ctx.get_variable(TOOL_DATA)
        return SubAgentReport(self._ctx.run_id, self._read_up_to, turn, tool_data)

    async def send_report(
        self, turn: TurnResult | None = None, result: SubAgentResult | None = None
    ) -> None:
        parent_id = self._ctx.run.parent_id
        assert parent_id
        await _signal(
            self._ctx, parent_id, self._report_as, replace(self.report(turn), result=result)
        )


async def _signal(ctx: Context, run_id: str, name: str, payload: Json) -> None:
    await ctx.step("signal", _send, run_id, name, payload, kind="internal", logged_input=None)


async def _send(run_id: str, name: str, payload: Json) -> None:
    step = current_step()
    with suppress(Conflict):  # that run has just ended
        await step.services.signal(run_id, name, payload, key=step.idempotency_key)
