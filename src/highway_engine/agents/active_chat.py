"""A chat in progress: the state that its listener, its turn and its tool calls share."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from highway_engine.agents.audience import Audience
from highway_engine.agents.hooks import HOOKS, as_unchecked
from highway_engine.agents.spec import AgentSpec, is_timezone, with_mcp_tools
from highway_engine.agents.state import AgentState, ReceivedMessage, UnknownOutcome
from highway_engine.agents.team import Team, has_more_hooks
from highway_engine.chat.client_tools import ClientToolResult
from highway_engine.chat.events import ViewSaved
from highway_engine.chat.protocol import SUMMARY, TOOL_DATA, TurnResult
from highway_engine.chat.writer import ConversationWriter
from highway_engine.core.context import Context
from highway_engine.core.driver import WITHOUT_WAITING
from highway_engine.core.errors import EngineError
from highway_engine.core.values import Json, JsonObject, encode

T = TypeVar("T")


class NotRun(EngineError):
    """Why a tool call has no result. The model reads the message."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Stopped(NotRun):
    def __init__(self) -> None:
        super().__init__("cancelled", "The user stopped the turn, so this call was cancelled.")


class Retried(Exception):
    """The user has asked for a model call to be made again, rather than wait for it."""


class AgentCode(NamedTuple):
    """The parts of an agent that only Python can give. See `Agent`."""

    loop: Callable[[Any], Coroutine[Any, Any, Json]] | None = None
    summarise: Callable[..., Any] | bool = False
    output_type: Any = None


BUILT_IN = AgentCode()


class ActiveChat:
    """Its tasks use it as a condition variable: they change it and `notify`, or wait `until`."""

    def __init__(
        self,
        ctx: Context,
        spec: AgentSpec,
        state: AgentState,
        audience: Audience,
        writer: ConversationWriter,
        code: AgentCode = BUILT_IN,
    ) -> None:
        self.ctx = ctx
        self._team = Team(spec, ctx.registry)
        self.code = code
        self.state = state
        self.audience = audience
        self.writer = writer
        self.stopped = False
        """The current turn must end as soon as it safely can."""
        self.closing = False
        """The chat ends as soon as it has no new input."""
        self.user_left = False
        """The user sent `end_chat`, so no more messages or decisions will come."""
        self.cancelled = False
        self.turn_tasks: dict[asyncio.Task[Any], Any] = {}
        """The turn's open tasks, each with the tool call or the question that it runs, if any."""
        self.retries = 0
        """How often `retry_turn` has come during a turn."""
        self.is_checking_message = False
        """The listener holds a message that a snapshot or the chat's end would lose."""
        self.client_results: dict[str, ClientToolResult | None] = {}
        """By the id of each call that runs in the client. None until its result comes."""
        self.interjection: Callable[[], Awaitable[None]] | None = None
        """What to do once the turn has stopped, and before the next begins."""
        self._saved_view = encode(replace(self._view(), hooks=[]))  # they are not logged yet
        self.background: dict[asyncio.Task[None], bool] = {}
        """The tasks of deferred calls, each with whether it is acting on a decision."""
        self.is_lingering = False
        """The chat has ended, and only its deferred calls keep it here."""
        self._changed = asyncio.Event()
        self._listeners: list[asyncio.Task[None]] = []
        for unknown in state.unknown_outcomes:
            self.start_listener(self._await_resolution(unknown))

    @property
    def spec(self) -> AgentSpec:
        """The settings of the agent in charge."""
        return self.spec_at(self.state.handed_to)

    def spec_at(self, handed_to: tuple[str, ...]) -> AgentSpec:
        return with_mcp_tools(self._team.agent_at(handed_to), self.state.mcp_tools)

    @property
    def hooks(self) -> list[str]:
        """The kinds of hook that the agent in charge has."""
        spec = self._team.agent_at(self.state.handed_to)
        return [kind for kind in HOOKS if getattr(spec, kind)]

    @property
    def has_open_calls(self) -> bool:
        return any(self.turn_tasks.values())

    @property
    def is_working(self) -> bool:
        """The turn waits for something other than the user."""
        tasks = self.turn_tasks.items()
        return any(not (task.done() or (call and call.question)) for task, call in tasks)

    @property
    def has_new_input(self) -> bool:
        """There is a message or an operator's resolution that the model has not seen."""
        state = self.state
        is_resolved = any(each.resolution for each in state.unknown_outcomes)
        return bool(state.unread) or state.must_answer or is_resolved

    @property
    def needs_turn(self) -> bool:
        """A notice is told in a turn too, but unlike new input it interrupts nothing."""
        has_answered_parent = self.is_lingering and not self.audience.wants_final_reply
        has_notice = self.state.notices and (self.state.approved or not has_answered_parent)
        return self.has_new_input or bool(has_notice)

    @property
    def is_over(self) -> bool:
        is_waiting = self.is_lingering and self.background
        return self.cancelled or (self.closing and not (self.needs_turn or is_waiting))

    @property
    def handled_up_to(self) -> int | None:
        """A position in the chat's log. Any later message withdraws an approval requested now."""
        unread = [message.seq for message in self.state.unread if message.seq]
        return unread[0] - 1 if unread else self.state.received_up_to

    @property
    def timezone(self) -> str:
        return self.state.timezone or self.spec.timezone

    def set_timezone(self, name: object) -> None:
        """An unknown zone is only reported, as a browser sends its zone without the user asking."""
        if isinstance(name, str) and is_timezone(name):
            self.state.timezone = name
        elif name:
            self.writer.write_timezone_ignored(f"{name!s:.80}", self.timezone)

    def receive(self, message: ReceivedMessage, replaces: str | None = None) -> str:
        """Add a user's message to the transcript, for the next turn to read. Return its id."""
        message_id = self.writer.write_user_message(
            message.text, message.seq, message.attachments, replaces
        )
        self.state.unread.append(replace(message, id=message_id))
        self.mark_received(message.seq)
        self.notify()
        return message_id

    def mark_received(self, seq: int) -> None:
        if seq and not self.user_left:  # `end_chat` also withdraws approvals requested after it
            self.state.received_up_to = max(self.state.received_up_to or 0, seq)

    async def end_turn(self, result: TurnResult, *, has_open_calls: bool = False) -> None:
        """Reply to the senders of all the messages that a model has seen."""
        answered, self.state.unanswered = self.state.unanswered, []
        answered += [ReceivedMessage("", seq, True) for seq in self.state.unanswered_results]
        self.state.unanswered_results = []
        self.state.last_turn = result
        if result.status == "answered" and not (has_open_calls or self.writer.agent):
            self.state.done = []
        self.save_view()
        await self.audience.end_turn(answered, result, is_last=self.is_over and not has_open_calls)

    def hand_off(self, handed_to: tuple[str, ...]) -> None:
        giver, self.state.handed_to = self.spec, handed_to
        if has_more_hooks(self.spec, giver):
            self.state.window = as_unchecked(self.state.window)

    def save_view(self) -> None:
        """Log what an edit of the user's next message will go back to, if that has changed."""
        if self.audience.has_user and not self.writer.agent:
            before, self._saved_view = self._saved_view, encode(view := self._view())
            if self._saved_view != before:
                self.ctx.log(view)

    def _view(self) -> ViewSaved:
        state = self.state
        return ViewSaved(
            state.summary, state.first_message_id, [*state.handed_to], state.loop_state, self.hooks
        )

    def set_summary(self, summary: str) -> None:
        """A model wrote it, and no output hook has seen it."""
        self.state.summary = summary
        is_public = self.audience.has_user and not self.spec.check_output
        self.ctx.set_variable(SUMMARY, summary, public=is_public)

    def set_tool_data(self, tool: str | None, arguments: JsonObject, missing: list[str]) -> None:
        self.set_variable(TOOL_DATA, {"tool": tool, "arguments": arguments, "missing": missing})

    def set_variable(self, name: str, value: Json) -> None:
        self.ctx.set_variable(name, value, public=self.audience.has_user)

    def add_actions(self, actions: list[JsonObject]) -> None:
        """A sub-agent keeps these for its parent, which must learn of them even after a failure."""
        if self.writer.agent:
            self.state.actions += actions

    def add_unknown_outcome(self, unknown: UnknownOutcome) -> None:
        self.state.unknown_outcomes.append(unknown)
        self.start_listener(self._await_resolution(unknown))

    def stop(self) -> None:
        self.stopped = True
        self.notify()

    def retry_model_calls(self) -> None:
        self.retries += 1
        self.notify()

    async def interject(self, work: Callable[[], Awaitable[None]] | None = None) -> None:
        """Stop the turn, and return once it has ended and `work` is done."""
        self.interjection = work
        self.stop()
        await self.until(lambda: not self.stopped)

    def notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that calls `notify` when it ends."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self.notify())
        return task

    async def unless_stopped(self, work: Coroutine[Any, Any, T], *, or_retried: bool = False) -> T:
        """The result of `work`. If the turn is stopped first, cancel it and raise Stopped.

        With `or_retried`, `retry_model_calls` cancels it too, and then Retried is raised.
        """
        task, retries = self.start(work), self.retries
        await self.until(
            lambda: task.done() or self.stopped or (or_retried and self.retries > retries)
        )
        # A cancelled run may clean up, which must not begin before the step has really ended.
        if task.cancel(None if self.cancelled else WITHOUT_WAITING):
            await asyncio.wait([task])
            raise Stopped if self.stopped else Retried
        return task.result()

    def start_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Start a task that outlasts the turn, and that the chat's end waits for."""
        task = asyncio.create_task(work)
        self.background[task] = False
        task.add_done_callback(self._end_background)

    def set_acting(self, is_acting: bool) -> None:
        """While a background task acts, no snapshot and no cancellation interrupts it."""
        self.background[cast(asyncio.Task[None], asyncio.current_task())] = is_acting

    def cancel_background(self) -> None:
        for task, is_acting in self.background.items():
            if not is_acting:
                task.cancel()

    def _end_background(self, task: asyncio.Task[None]) -> None:
        del self.background[task]
        self.notify()

    def start_listener(self, listener: Coroutine[Any, Any, None]) -> None:
        """Wait for messages in the background, until `stop_listeners`."""
        self._listeners.append(asyncio.create_task(listener))

    def stop_listeners(self) -> None:
        for listener in self._listeners:
            listener.cancel()

    async def _await_resolution(self, unknown: UnknownOutcome) -> None:
        if unknown.resolution is None:
            unknown.resolution = await self.ctx.wait_for_resolution(unknown.step_id)
            self.notify()
