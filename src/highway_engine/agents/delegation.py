"""An agent as a tool: a child run that shares its parent's chat. Both ends are here.

The user only ever writes to the top run. A parent passes messages and `stop` down as signals,
and its child reports back up whenever it hands the word to the user.
"""

import asyncio
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from highway_engine.agents.audience import STOP, USER_MESSAGE
from highway_engine.agents.chat import Chat, NotRun, Stopped
from highway_engine.agents.results import as_json
from highway_engine.agents.state import Answer, Incoming
from highway_engine.core.context import Context
from highway_engine.core.errors import Conflict, Interrupted, OutcomeUnknown, describe
from highway_engine.core.events import ENGINE_PREFIX
from highway_engine.core.grants import SUB_AGENT
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject, restore
from highway_engine.llm import Usage
from highway_engine.tools import ToolCall

_MODEL_FIELDS = ("provider", "model", "fallback_models", "guided", "context_tokens")


class Brief(msgspec.Struct):
    """What a sub-agent is started with."""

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
    heard_up_to: int | None = None
    """The user's messages after this place in the chat's log are passed on to it."""


class Report(msgspec.Struct):
    """Where a sub-agent stands. The first one only gives its address."""

    run_id: str
    read_up_to: int = 0
    """The latest of the user's messages that it has dealt with."""
    answer: Answer | None = None
    tool_data: JsonObject | None = None


class Outcome(msgspec.Struct):
    """What a sub-agent's run returns."""

    report: Report
    output: Json
    actions: list[JsonObject]
    in_doubt: bool
    """One of its calls has an unknown outcome, so the delegation as a whole has too."""
    usage: Usage


class Delegation:
    """The parent's end."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._report: Report | None = None
        self._passed_on: list[Incoming] = []
        self._stop_passed_on = False
        self._heard_up_to = chat.dealt_with

    @property
    def question(self) -> Answer | None:
        report = self._report
        if report is None or self._chat.stopped or self._chat.state.unread:
            return None
        is_behind = self._passed_on and self._passed_on[-1].seq > report.read_up_to
        return None if is_behind else report.answer

    async def run(self, call: ToolCall) -> JsonObject:
        chat, brief = self._chat, self._brief(call)
        child = chat.start(chat.ctx.child(chat.ctx.registry.workflows[SUB_AGENT], brief=brief))
        reports = asyncio.create_task(self._take_reports(brief))
        while not child.done():
            await chat.until(lambda: child.done() or chat.cancelled or self._has_mail())
            if chat.cancelled and child.cancel():
                await asyncio.wait([child])
            elif not child.done():
                await self._pass_on()
        reports.cancel()
        if child.cancelled():
            raise Stopped
        return self._result(child.result())

    def _result(self, outcome: Outcome) -> JsonObject:
        report, answer = outcome.report, outcome.report.answer
        assert answer
        self._accept(replace(report, answer=None))  # its last words are no question
        self._chat.state.usage += outcome.usage
        self._chat.add_actions(outcome.actions)
        told = {
            "response": answer.text,
            "output": outcome.output,
            "actions": outcome.actions,
            "user_said": [m.text for m in self._passed_on if m.seq <= report.read_up_to],
        }
        result = {name: value for name, value in told.items() if value not in (None, "", [])}
        if outcome.in_doubt:
            raise OutcomeUnknown(describe(Interrupted(as_json(result))), report.run_id)
        if answer.status != "answered":
            code = answer.error["code"] if answer.error else "cancelled"
            raise NotRun(code, f"The agent {answer.status} early: {as_json(result)}")
        return result

    def _brief(self, call: ToolCall) -> Brief:
        chat, arguments = self._chat, call.arguments
        agent = call.tool.agent
        if agent is not None and not (agent.get("model") or agent.get("provider")):
            agent = {name: getattr(chat.spec, name) for name in _MODEL_FIELDS} | agent
        if agent is not None:
            agent = agent | self._caps_within_parents(agent)
        chat.ctx.keep_patch_marker("reserved-reports")
        task = arguments["task"] if list(arguments) == ["task"] else None
        return Brief(
            name=call.tool.name,
            agent=agent,
            task=task if isinstance(task, str) else as_json(arguments),
            timezone=chat.timezone,
            chat_id=chat.transcript.run_id,
            has_user=chat.audience.is_present,
            # A report names the run that gets the user's messages, so no client may send one.
            report_as=f"{ENGINE_PREFIX}sub_agent_report:{chat.ctx.uuid().hex}",
            heard_up_to=self._heard_up_to,
        )

    def _caps_within_parents(self, agent: JsonObject) -> JsonObject:
        spec, used = self._chat.spec, self._chat.state.usage
        left = spec.max_chat_tokens and max(
            spec.max_chat_tokens - used.input_tokens - used.output_tokens, 1
        )
        caps = {"max_chat_tokens": left, "max_turn_tokens": spec.max_turn_tokens}
        return {name: min(cap, agent.get(name) or cap) for name, cap in caps.items() if cap}

    async def _take_reports(self, brief: Brief) -> None:
        while True:
            event = await self._chat.ctx.wait_for_event(brief.report_as, label=brief.name)
            self._accept(restore(event.payload, Report))

    def _accept(self, report: Report) -> None:
        """A message stays unread until the child has dealt with it, so none can fall between."""
        chat, state = self._chat, self._chat.state
        self._report = report
        state.unanswered += [m for m in state.unread if m.seq <= report.read_up_to]
        state.unread = [m for m in state.unread if m.seq > report.read_up_to]
        if report.tool_data:
            chat.show_tool(**report.tool_data)
        chat.notify()

    def _has_mail(self) -> bool:
        if self._report is None or self._stop_passed_on:
            return False
        return self._chat.stopped or bool(self._new_messages())

    def _new_messages(self) -> list[Incoming]:
        state = self._chat.state
        latest = self._passed_on[-1].seq if self._passed_on else self._heard_up_to
        # A quicker sub-agent beside this one may have dealt with a message already.
        missed = [m for m in state.unanswered if latest is not None and m.seq > latest]
        if missed and not self._chat.ctx.patched("messages-reach-every-sub-agent"):
            missed = []
        return missed + [message for message in state.unread if message.seq > (latest or 0)]

    async def _pass_on(self) -> None:
        assert self._report
        ctx, child_id = self._chat.ctx, self._report.run_id
        if self._chat.stopped:
            self._stop_passed_on = True
            await _signal(ctx, child_id, STOP, None)
        else:
            messages = self._new_messages()
            self._passed_on += messages
            await _signal(ctx, child_id, USER_MESSAGE, messages)


class Parent:
    """The child's end, as the audience of its chat."""

    wants_closing_words = False

    def __init__(self, ctx: Context, brief: Brief) -> None:
        self._ctx = ctx
        self._brief = brief
        self._read_up_to = 0
        self.is_present = brief.has_user

    async def answer(self, messages: list[Incoming], answer: Answer, *, is_last: bool) -> None:
        self._read_up_to = max([self._read_up_to, *(message.seq for message in messages)])
        if not is_last:
            await self.send(answer)

    def report(self, answer: Answer | None = None) -> Report:
        tool_data = self._ctx.get_variable("tool_data")
        return Report(self._ctx.run_id, self._read_up_to, answer, tool_data)

    async def send(self, answer: Answer | None = None) -> None:
        parent_id = self._ctx.run.parent_id
        assert parent_id
        await _signal(self._ctx, parent_id, self._brief.report_as, self.report(answer))


async def _signal(ctx: Context, run_id: str, name: str, payload: Json) -> None:
    await ctx.step("signal", _send, run_id, name, payload, kind="internal", logged_input=None)


async def _send(run_id: str, name: str, payload: Json) -> None:
    step = current_step()
    with suppress(Conflict):  # that run has just ended
        await step.services.signal(run_id, name, payload, key=step.idempotency_key)
