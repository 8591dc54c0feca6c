"""A turn in progress: runs the agent's loop, and ends the turn however the loop ends.

Model calls and tool calls are tasks of their own, which the loop cannot cancel. So each gets its
place in the transcript whatever the loop does.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias, TypeVar, cast

import msgspec
from msgspec.structs import replace

from highway_engine.agents import history
from highway_engine.agents.active_chat import ActiveChat, NotRun, Stopped
from highway_engine.agents.approval import ChatApproval
from highway_engine.agents.calls import CallOptions, CallRunner
from highway_engine.agents.model_step import ModelOptions, ModelResponse, TurnProgress, check_reply
from highway_engine.agents.plans import CallPlan, plan_unrequested
from highway_engine.agents.rejections import FAULTS_OF_THE_INPUT
from highway_engine.agents.replies import (
    InputRefused,
    PendingReply,
    WindowChanged,
    trim_window,
    write_reply,
)
from highway_engine.agents.results import ToolOutput
from highway_engine.agents.state import ApprovedCall
from highway_engine.agents.window import add_result, clip, find_cut, is_open, without_latest_input
from highway_engine.chat.parts import Text
from highway_engine.chat.protocol import TurnResult, combine
from highway_engine.chat.writer import MessageRef
from highway_engine.core.errors import Failure, InvalidInput, StepFailed, describe
from highway_engine.core.events import ApprovalResolved
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.llm import ChatMessage, Reply, ToolCall, Usage

T = TypeVar("T")
Loop: TypeAlias = Callable[["ActiveTurn"], Coroutine[Any, Any, Json]]

MAX_REPEATED_FAILURES = 4
MAX_LOOP_TOKENS = 200_000
"""The size at which the window of a custom loop is trimmed, if no model has found it too long."""


class _Requested(msgspec.Struct):
    """A call that a model has asked for, and that the loop has not passed on yet."""

    call: ToolCall
    plan: CallPlan
    aside: bool
    is_written: bool = False
    """It is aside, but in the transcript, since the loop has begun to make it."""


class ActiveTurn:
    def __init__(self, chat: ActiveChat) -> None:
        self.chat = chat
        self._state = chat.state
        self._tasks: dict[asyncio.Task[Any], CallRunner | ChatApproval | None] = {}
        chat.turn_tasks = self._tasks
        self._calls: dict[Awaitable[ToolOutput], tuple[str, str | None]] = {}
        """By task: the id of its tool call, and of the open call that this is made within."""
        self._requested: list[_Requested] = []
        self._round: list[CallRunner] = []
        """The calls that have ended since the model was last called."""
        self._due: list[ApprovedCall] = []
        """The calls that a role had approved when the turn began."""
        self._repeated: list[ApprovedCall] = []
        """Those of them that the loop has been given."""
        self._rounds = 0
        self._tokens_before = chat.state.tokens_used
        self._failures: Counter[str] = Counter()
        self._stuck_on: str | None = None
        self._is_answered = False
        """The turn ends as answered, whatever more the loop would do."""
        self._answer = ""
        self._preamble = ""
        """What the model said along with its calls, until the user is asked about them."""
        self._streamed = ""
        self._failed_reply: MessageRef | None = None
        self._must_end_loop = False
        self._has_ended = False

    async def take(self, loop: Loop) -> None:
        """If new input arrives between rounds, this returns early, and the next turn reads it."""
        await self._take(loop)
        self._has_ended = True

    async def _take(self, loop: Loop) -> None:
        chat, state = self.chat, self._state
        await self._read_resolutions()
        self._read_messages()
        if state.staff:
            return await chat.end_turn(TurnResult("with_staff"))
        while not chat.stopped:
            self._must_end_loop = False
            running = chat.start(self._run(loop))
            await self._wait_for_calls(running)
            if running.cancel():
                await asyncio.wait([running])
            await self._close_requested()

            if self._is_answered:
                return await chat.end_turn(TurnResult("answered", self._answer))
            if not self._must_end_loop:
                return await self._end_as_the_loop_did(running)
            if chat.has_new_input and not chat.stopped:
                return None
        self._read_messages()  # `stop` also applies to the messages before it
        state.window[-1].cut_short = "stopped"
        return await chat.end_turn(TurnResult("stopped", self._streamed))

    def call_model(self, options: ModelOptions, within: str | None = None) -> Awaitable[Reply]:
        return self._start(self._call_model(options, within))

    def call_tool(
        self, call: ToolCall, options: CallOptions, within: str | None = None
    ) -> Awaitable[ToolOutput]:
        requested = next((each for each in self._requested if each.call.id == call.id), None)
        if requested is None:
            output = self._start(self._call_unrequested(call, options))
        else:
            self._requested.remove(requested)
            runner = CallRunner(self.chat, call, requested.plan, options)
            output = self._start(self._call_tool(runner, requested), runner)
        self._calls[next(reversed(self._tasks))] = call.id, within
        return output

    def request_approval(
        self, title: str, arguments: JsonObject, description: str, parameters: JsonObject | None
    ) -> Awaitable[ApprovalResolved]:
        approval = ChatApproval(self.chat)
        return self._start(approval.ask(title, arguments, description, parameters), approval)

    def add_reply(self, reply: Reply) -> Awaitable[None]:
        return self._start(self._add_reply(reply))

    def replace_window(self, messages: list[ChatMessage]) -> None:
        if not any(message.role == "user" for message in messages):
            raise InvalidInput("The messages must include one of the user's.")
        self._state.window = messages

    async def _run(self, loop: Loop) -> Json:
        chat, state = self.chat, self._state
        if not chat.code.loop:
            return await loop(self)
        # A custom loop reads the window before it calls a model, so that is too late to trim it.
        if cut := find_cut(state.window, MAX_LOOP_TOKENS):
            state.usage += await trim_window(chat, cut)
        before = encode(state.loop_state)
        try:
            output = decode(encode(await loop(self)))
        finally:
            # What no snapshot could hold fails this turn, and leaves the state as it was.
            changed, state.loop_state = state.loop_state, decode(before)
            state.loop_state = decode(encode(changed))
        if isinstance(output, str) and output and not self._answer:
            await self.add_reply(Reply(output))
        return output

    def _start(
        self, work: Coroutine[Any, Any, T], may_ask: CallRunner | ChatApproval | None = None
    ) -> Awaitable[T]:
        if self._has_ended:
            work.close()
            raise InvalidInput("This turn has ended. Use the `Turn` that the loop is given next.")
        task = self.chat.start(work)
        self._tasks[task] = may_ask
        return asyncio.shield(task)

    def _end_loop(self) -> asyncio.CancelledError:
        """Raise what this returns, in place of giving the loop a result."""
        self._must_end_loop = True
        return asyncio.CancelledError()

    async def _wait_for_calls(self, loop: asyncio.Task[Json]) -> None:
        """Return when no call is open, and the loop has ended or must.

        Whenever every open call is waiting for the user, the user is asked.
        """
        chat = self.chat
        asked: list[TurnResult] = []

        def is_over() -> bool:
            # The built-in loop waits only for its calls. Another may wait for anything.
            self._must_end_loop |= bool(chat.stopped and chat.code.loop and not loop.done())
            for task in [task for task in self._tasks if task.done()]:
                del self._tasks[task]
            return not self._tasks and (loop.done() or self._must_end_loop)

        def questions() -> list[TurnResult]:
            calls = {task: self._calls[task] for task in self._tasks if task in self._calls}
            # A call waits for those within it. Another model may have given one of them its id.
            withins = {within for _, within in calls.values()}
            outer = {task for task, (id, within) in calls.items() if id in withins - {within}}
            waiting = [
                each and each.question for task, each in self._tasks.items() if task not in outer
            ]
            return [question for question in waiting if question] if all(waiting) else []

        def must_ask() -> bool:
            now = questions()
            return bool(now and (now != asked or chat.state.unanswered or chat.user_left))

        while True:
            await chat.until(lambda: is_over() or must_ask())
            if not (asked := questions()):
                return
            if chat.user_left:
                chat.stop()
            else:
                preamble, self._preamble = self._preamble, ""
                await chat.end_turn(combine(asked, preamble), has_open_calls=True)

    async def _call_model(self, options: ModelOptions, within: str | None) -> Reply:
        chat, calls = self.chat, list[CallRunner]()
        if within is None:  # or its round is not over
            calls, self._round = self._round, []
        is_over = self._must_end_loop or self._is_answered or chat.stopped
        if is_over or (calls and chat.has_new_input):
            raise self._end_loop()
        self._count_failures(calls)
        for due in self._still_due():
            if due not in self._repeated and options.may_call(due.call.name):
                return await self._repeat(due, options.aside)
        tokens = self._state.tokens_used
        progress = TurnProgress(self._rounds, tokens - self._tokens_before, tokens, self._stuck_on)
        reply, handed_to = PendingReply(chat, options), self._state.handed_to
        try:
            response = await reply.receive(progress)
        except Stopped:
            self._streamed = await reply.keep_streamed_text()
            raise self._end_loop() from None
        except InputRefused as refusal:
            self._answer, self._is_answered = str(refusal), True
            message = ChatMessage("assistant", self._answer)
            await write_reply(chat, reply.ref, ModelResponse(message, Usage()))
            raise self._end_loop() from None
        except WindowChanged:
            await chat.writer.write(reply.ref.delta(None))
            raise self._end_loop() from None
        except StepFailed:
            self._failed_reply = reply.ref
            if chat.code.loop:  # it may catch this and go on
                await chat.writer.write(reply.ref.delta(None))
            raise
        await chat.until(lambda: not chat.is_checking_message)  # it may forbid the reply's calls
        message = response.message
        self._failed_reply = None
        self._rounds += bool(message.tool_calls)
        planned = zip(message.tool_calls, response.plans, strict=True)
        self._requested += [
            _Requested(call, replace(plan, handed_to=handed_to), options.aside)
            for call, plan in planned
        ]
        if not options.aside:
            self._answer = self._preamble = message.content
        return response.as_reply()

    def _still_due(self) -> list[ApprovedCall]:
        return [each for each in self._due if each in self._state.approved]

    async def _repeat(self, approved: ApprovedCall, aside: bool) -> Reply:
        """Make an approved call in the model's place, since a model may only say that it has."""
        self._repeated.append(approved)
        ref = self.chat.writer.new_message()
        call = replace(approved.call, id=f"call_{ref.id[:24]}")
        response = ModelResponse(ChatMessage("assistant", tool_calls=[call]), Usage())
        self._requested.append(_Requested(call, approved.plan, aside))
        if not aside:
            await write_reply(self.chat, ref, response)
        return response.as_reply()

    async def _give_up_due(self) -> None:
        """The loop has passed these calls by, and the user and the model must learn that."""
        for due in self._still_due():
            self._state.approved.remove(due)
            text = f"The {due.call.name} call was approved, but the agent did not make it."
            await self.chat.writer.write_notice(
                text, describe(NotRun("not_run", text)), due.call.id
            )
            self._state.window.append(history.notice(text))

    async def _add_reply(self, reply: Reply) -> None:
        chat = self.chat
        reply = await chat.ctx.step(
            "check_reply", check_reply, chat.spec, reply, kind="internal", logged_input=None
        )
        for each in self._requested:
            each.aside &= all(each.call.id != call.id for call in reply.tool_calls)
        self._answer = self._preamble = reply.text or self._answer
        response = ModelResponse(reply.message, reply.usage, truncated=reply.truncated)
        await write_reply(chat, chat.writer.new_message(), response)

    async def _call_unrequested(self, call: ToolCall, options: CallOptions) -> ToolOutput:
        chat = self.chat
        plan = await chat.ctx.step(
            "plan_call", plan_unrequested, chat.spec, call, kind="internal", logged_input=None
        )
        plan = replace(plan, handed_to=self._state.handed_to)
        if not is_open(self._state.window, call):
            message = ChatMessage("assistant", tool_calls=[call])
            await write_reply(chat, chat.writer.new_message(), ModelResponse(message, Usage()))
        runner = CallRunner(chat, call, plan, options)
        self._tasks[cast(asyncio.Task[Any], asyncio.current_task())] = runner
        return await self._call_tool(runner, _Requested(call, plan, aside=False))

    async def _call_tool(self, runner: CallRunner, requested: _Requested) -> ToolOutput:
        writer = self.chat.writer
        if requested.aside and not requested.is_written:  # what is done is always in the transcript
            requested.is_written = True
            await writer.write(writer.new_message().completed("assistant", [requested.call]))
        output, result = await runner.run()
        if result is None:
            self._requested.append(requested)
        else:
            if not requested.aside:
                add_result(self._state.window, result)
            self._round.append(runner)
            self._is_answered |= runner.met_goal and not self.chat.audience.wants_final_reply
        return output

    async def _close_requested(self) -> None:
        """Providers refuse a history in which a call has no result."""
        error = Stopped() if self.chat.stopped else NotRun("not_run", "This call was not run.")
        for each in [each for each in self._requested if each.is_written or not each.aside]:
            await self.call_tool(each.call, CallOptions(output=ToolOutput.failed(describe(error))))
        self._requested, self._round = [], []

    async def _read_resolutions(self) -> None:
        state = self._state
        resolved = [(each, each.resolution) for each in state.unknown_outcomes if each.resolution]
        for unknown, resolution in resolved:
            state.unknown_outcomes.remove(unknown)
            call = CallRunner(self.chat, unknown.call, unknown.plan, CallOptions())
            state.window.append(await call.resolve(resolution))

    def _read_messages(self) -> None:
        messages, self._state.unread = self._state.unread, []
        notices, self._state.notices = self._state.notices, []
        self._state.window += [*notices, *(message.for_model() for message in messages)]
        self._state.unanswered += messages
        self._state.must_answer = False
        self._due = [*self._state.approved]
        for unknown in self._state.unknown_outcomes:
            unknown.user_has_spoken |= bool(messages)

    def _count_failures(self, calls: list[CallRunner]) -> None:
        errors = {call.failure_key: call.error for call in calls if call.error}
        if not all(call.error for call in calls):
            self._failures.clear()
            return
        for key, error in errors.items():
            self._failures[key] += 1
            if self._failures[key] == MAX_REPEATED_FAILURES:
                self._stuck_on = f"It was told: {clip(error['message'], 500)}"

    async def _end_as_the_loop_did(self, loop: asyncio.Task[Json]) -> None:
        await self._give_up_due()
        error = asyncio.CancelledError() if loop.cancelled() else loop.exception()
        if error:
            return await self._end_failed(describe(error))
        self._state.output = loop.result()
        return await self.chat.end_turn(TurnResult("answered", self._answer))

    async def _end_failed(self, error: Failure) -> None:
        chat, state, text = self.chat, self._state, error["message"]
        if error["code"] in FAULTS_OF_THE_INPUT:  # or every later turn would fail too
            state.window = without_latest_input(state.window)
        state.window[-1].cut_short = "failed"
        reply = self._failed_reply or chat.writer.new_message()
        await chat.writer.write(reply.completed("assistant", [Text(text)], error=error))
        await chat.end_turn(TurnResult("failed", text, error=error))
