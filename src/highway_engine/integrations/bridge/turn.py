"""`FrameworkTurn`: what an adapter calls from inside its framework."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from itertools import count
from typing import Any, ParamSpec, TypeVar
from uuid import uuid4

from highway_engine.agents import ToolOutput
from highway_engine.core.errors import EngineError, StepFailed
from highway_engine.core.events import ApprovalResolved
from highway_engine.core.files import File
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject
from highway_engine.integrations.bridge import requests
from highway_engine.integrations.bridge.channel import Body, Channel
from highway_engine.integrations.bridge.deps import DepsChanges
from highway_engine.integrations.bridge.failures import Probe, diagnosed
from highway_engine.integrations.bridge.policy import ToolPolicy, check_not_meant
from highway_engine.llm import ChatMessage, ModelRequest, Reply, ToolCall, ToolSchema
from highway_engine.tools.functions import is_timeout_or_reset

P = ParamSpec("P")
T = TypeVar("T")

_DEPS = "$deps"
_EDITED = '{"arguments_as_edited_by_the_'


@dataclass
class Scope:
    """A part of a turn that numbers its calls by itself, since others may run beside it."""

    turn: "FrameworkTurn"
    key: str = ""
    within: str | None = None
    """The id of the tool call that it is part of."""
    taken: set[str] = field(default_factory=set)
    handled_error: BaseException | None = None
    """In a tool: the error that the framework has turned into a result for the model."""

    def inner(self, name: str) -> "Scope":
        return Scope(self.turn, f"{self.key}{name}/", self.within)


current_scope: ContextVar[Scope | None] = ContextVar("current_scope", default=None)
"""None outside a durable turn, where a framework behaves as if no adapter were there."""


def current_turn() -> "FrameworkTurn | None":
    return scope.turn if (scope := current_scope.get()) else None


@dataclass
class _AskedCall:
    call: ToolCall
    key: str
    is_shown: bool
    attempts: int = 0
    has_result: bool = False
    was_deferred: bool = False
    ran_here: bool = False
    made_in: str | None = None
    """The scope of the code that made it without giving its id."""

    @property
    def attempt_key(self) -> str:
        return f"{self.key}#{self.attempts}"


class FrameworkTurn:
    """Its methods are for ordinary async code on the worker's event loop, in any task."""

    def __init__(
        self,
        channel: Channel,
        policy: ToolPolicy,
        messages: list[ChatMessage],
        files: dict[str, File],
        state: JsonObject,
        deps: Any,
        changes: DepsChanges,
    ) -> None:
        self.messages = messages
        """The conversation, up to the input or the tool results that this turn goes on from."""
        self.files = files
        """What `messages` have attached, by id."""
        self.state = state
        self.deps = deps
        self.run = current_step().run
        self.loop = asyncio.get_running_loop()
        self.needs_approval: set[str] = set()
        """The ids of calls for which the framework itself wants an approval."""
        self.unrepeatable = set(policy.unrepeatable)
        """The names of tools that must not run again after a crash, beside the confirmed ones."""
        self._changes = changes
        changes.apply(state.get(_DEPS, {}))
        self._channel = channel
        self._confirm = policy.confirm
        self._unchecked = policy.unchecked
        self._client_tools = policy.client_tools
        self._asked: dict[str, _AskedCall] = {}
        self._shown = [""]
        self._under_way: Counter[str] = Counter()
        self._unasked: dict[str, _AskedCall] = {}

    @property
    def is_in_tool(self) -> bool:
        return _scope().within is not None

    async def on_worker(self, call: Coroutine[Any, Any, T]) -> T:
        """A tool or a node in a thread may run an agent on an event loop of its own."""
        if asyncio.get_running_loop() is self.loop:
            return await call
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self.loop))

    def note_tools(self, names: Collection[str]) -> None:
        """An agent has turned out to have these."""
        self._unchecked = self._unchecked.difference(names)

    def client_tools(self, own: Collection[str]) -> list[ToolSchema]:
        """The tools of the user's page, but for those that are named like the agent's own."""
        return [tool for tool in self._client_tools if tool.name not in own]

    async def call_client(self, call: ToolCall) -> ToolOutput:
        asked = self._find(call)
        self._channel.awaited_siblings.discard(call.id)
        return await self._attempt(asked, requests.CallTool("", call=call, in_client=True), None)

    def will_confirm(self, tool: str) -> bool:
        return self._confirm.get(tool) is True

    def is_guarded(self, tool: str) -> bool:
        """Whether the tool may run only as a step."""
        return tool in self._confirm or tool in self.unrepeatable

    async def call_model(
        self,
        body: Callable[[ModelRequest], Awaitable[Reply]],
        model: str,
        *,
        probe: Probe,
        tools: Iterable[str],
        caller: str = "",
        last_input: str = "",
        aside: bool = False,
        held: bool = False,
    ) -> Reply:
        """Run `body` as a model step. Its own error is raised again, except after a crash.

        `caller` keeps apart the calls of agents that may run in either order.
        """
        raised: Exception | None = None

        async def call(request: ModelRequest) -> Reply:
            nonlocal raised
            current_scope.set(None)  # a model that wraps another makes one call, not two
            try:
                return await body(request)
            except EngineError:
                raise
            except Exception as error:
                raised = error
                raise await diagnosed(model, error, probe) from error

        self.keep_deps()
        aside = aside or self.is_in_tool
        request = requests.CallModel(f"{caller}model", fingerprint(last_input), model=model)
        request.aside, request.held = aside, held and not aside
        if self._confirm:
            request.tools = [name for name in tools if name in self._confirm]
        reply: Reply | StepFailed = await self._request(request, call)
        if isinstance(reply, StepFailed):
            raise (raised or reply) from (raised and reply)
        self._note_reply(request, reply)
        self._channel.awaited_siblings = {each.id for each in reply.tool_calls}
        return reply

    async def call_tool(
        self,
        call: ToolCall,
        body: Callable[[JsonObject], Awaitable[ToolOutput]],
        parameters: Callable[[], JsonObject | None],
    ) -> ToolOutput:
        """Run `body` as a tool's step, with the arguments as they were approved.

        An output without `raw` is the engine's, such as a refusal, and its `for_model` is the
        result. The body's own error is raised again; after a crash, that becomes such an output.
        """
        raised: Exception | None = None

        async def run(arguments: JsonObject) -> ToolOutput:
            nonlocal raised
            asked.ran_here = True
            current_scope.set(scope := Scope(self, f"{asked.key}/", asked.call.id))
            try:
                output = await body(arguments)
            except Exception as error:
                raised = error
                raise
            handled = scope.handled_error
            if handled and (may_ask or request.unrepeatable) and is_timeout_or_reset(handled):
                raise handled  # its outcome is unknown, and the model must not simply try again
            if output.raw and (changes := self._changes.read()):
                output.raw[_DEPS] = changes
            return output

        if not self.is_guarded(call.name):
            check_not_meant(call.name, self._unchecked)
        asked = self._find(call)
        self._channel.awaited_siblings.discard(asked.call.id)
        confirm = self.will_confirm(call.name) or asked.call.id in self.needs_approval
        may_ask = confirm or call.name in self._confirm
        request = requests.CallTool(
            "",
            within=_scope().within,
            call=asked.call,
            confirm=confirm,
            unrepeatable=call.name in self.unrepeatable or asked.was_deferred,
            parameters=parameters() if may_ask else None,
        )
        output = await self._attempt(asked, request, run)
        if raised and _has_raised(output):
            raise raised
        if output.raw and not asked.ran_here:
            self._changes.apply(output.raw.get(_DEPS, {}))
        return output

    def add_results(self, messages: Callable[[], Iterable[ChatMessage]]) -> None:
        """Show the results that the framework has given to calls that it never ran."""
        if all(each.has_result or not each.is_shown for each in self._asked.values()):
            return
        for call_id, result in {each.tool_call_id: each for each in messages()}.items():
            asked = self._asked.get(call_id or "")
            if asked is None or asked.has_result or not asked.is_shown:
                continue
            asked.has_result, key = True, asked.attempt_key
            if isinstance(self._channel.logged.get(key), requests.CallTool):
                self._channel.drop(key)
            else:
                text, is_error = result.content, result.is_error
                self._channel.send(
                    requests.AddResult(key, call=asked.call, text=text, is_error=is_error)
                )

    async def request_approval(
        self, title: str, arguments: JsonObject, parameters: JsonObject | None = None
    ) -> ApprovalResolved:
        request = requests.RequestApproval(
            "approval", fingerprint([title, arguments]), title=title, arguments=arguments
        )
        request.parameters = parameters
        decision: ApprovalResolved = await self._request(request)
        return decision

    def say(self, text: str) -> None:
        """Add a reply, unless the user has been shown these words in this turn."""
        if text not in self._shown:
            self._shown.append(text)
            self._channel.send(requests.Say(f"reply {fingerprint(text)}", text=text))

    def answer(self, text: str) -> None:
        """End with this reply, unless it is the last that the user has been shown."""
        if text and text != self._shown[-1]:
            self._channel.send(requests.Say("answer", text=text))

    async def step(self, name: str, body: Callable[[], Awaitable[Json]], input: object) -> Json:
        """Run other work as a step."""
        request = requests.RunStep(name, fingerprint(input), name=name)
        outcome = await self._request(request, lambda _: body())
        if isinstance(outcome, StepFailed):
            raise outcome
        return outcome

    def recall(self, key: str) -> Json:
        """What `record` was given before a crash, or None."""
        channel = self._channel
        if recorded := channel.records.get(key):
            for request in list(channel.logged.values()):  # later work may make its replies' calls
                is_its_own = request.key.startswith(key) and request.within == _scope().within
                reply = channel.outcomes.get(request.key)
                if (
                    is_its_own
                    and isinstance(request, requests.CallModel)
                    and isinstance(reply, Reply)
                ):
                    self._note_reply(request, reply)
        return recorded

    def record(self, key: str, value: Json) -> None:
        """From any thread."""
        if asyncio._get_running_loop() is self.loop:
            self._channel.record(key, value)
        else:
            self.loop.call_soon_threadsafe(self._channel.record, key, value)

    async def commit_records(self) -> None:
        await self._channel.commit_records()

    def keep(self, **state: Json) -> None:
        """Set values of `state` for later turns. They stay even if this one is stopped."""
        if (changed := self.state | state) != self.state:
            self.state = changed
            self._channel.send_state(changed)

    def close_calls(self) -> None:
        """At the end of a turn that has left calls unanswered."""
        self.add_results(lambda: [requests.not_run(each.call) for each in self._asked.values()])

    def note_handoff(self, agent: str) -> None:
        """Answer the call that led to this agent, even if a filter has hidden its result."""
        text, calls = f"Handed off to {agent}.", self._asked
        self.add_results(lambda: [ChatMessage("tool", text, tool_call_id=id) for id in calls])

    def keep_deps(self) -> None:
        if (changes := self._changes.read()) or _DEPS in self.state:
            self.keep(**{_DEPS: changes})

    def _note_reply(self, request: requests.CallModel, reply: Reply) -> None:
        is_shown = not request.aside and (not request.held or bool(reply.tool_calls))
        if is_shown:
            self._shown.append(reply.text)
        for number, each in enumerate(reply.tool_calls):
            key = f"{request.key}/{number}"
            if each.id not in self._asked or self._asked[each.id].key != key:
                self._asked.pop(each.id, None)  # some models number each reply's calls from one
                self.needs_approval.discard(each.id)
                self._asked[each.id] = _AskedCall(each, key, is_shown)

    def _find(self, call: ToolCall) -> _AskedCall:
        """The model's request for this call, or a new one if the code makes it by itself."""
        scope = _scope()
        for asked in reversed(self._asked.values()):
            if asked.call.name != call.name:
                continue
            if asked.call.id == call.id:
                asked.call = call  # a hook may have changed its arguments
                return asked
            is_free = asked.made_in in (None, scope.key) and asked.key not in scope.taken
            if is_free and not call.id and asked.call.arguments == call.arguments:
                asked.made_in = scope.key
                scope.taken.add(asked.key)
                return asked
        name = f"{scope.key}{call.name} {fingerprint(call.arguments)}"
        key = next(key for number in count(1) if (key := f"{name}.{number}") not in scope.taken)
        scope.taken.add(key)
        call.id = call.id or f"call_{uuid4().hex[:24]}"
        return self._unasked.setdefault(key, _AskedCall(call, key, is_shown=False))

    async def _attempt(
        self, asked: _AskedCall, request: requests.CallTool, body: Body | None
    ) -> ToolOutput:
        """A framework may come to a call again. It runs again only if it had raised or deferred."""
        while True:
            request.key = asked.attempt_key
            was_logged = request.key in self._channel.outcomes
            output: ToolOutput = await self._channel.request(request, body)
            has_raised = _has_raised(output)
            asked.attempts += has_raised or output.deferred
            asked.has_result, asked.was_deferred = not output.deferred, output.deferred
            # After a crash there is no error to raise, so the framework would not retry by itself.
            if not (has_raised and was_logged and asked.attempt_key in self._channel.logged):
                return output

    async def _request(self, request: requests.AnyRequest, body: Body | None = None) -> Any:
        request.key, request.within = self._key_for(_scope(), request), _scope().within
        series = request.key.rpartition("#")[0]
        request.overlaps = self._under_way[series] > 0
        self._under_way[series] += 1
        try:
            return await self._channel.request(request, body)
        finally:
            self._under_way[series] -= 1

    def _key_for(self, scope: Scope, request: requests.AnyRequest) -> str:
        """Number a request, whose key so far is its name, or find it among those of the log.

        Calls are matched by their input, since they may come in another order. Those that were
        made one after another are otherwise matched in order, so that their input may change.
        """
        logged, series = self._channel.logged, list[requests.AnyRequest]()
        for number in count(1):
            key = f"{scope.key}{request.key}#{number}"
            if key in logged:
                series.append(logged[key])
            elif key not in scope.taken:
                break
        free = [each for each in series if each.key not in scope.taken]
        same = [each for each in free if each.digest == request.digest]
        if found := same if any(each.overlaps for each in series) else same or free:
            key = found[0].key
        scope.taken.add(key)
        return key


def on_worker(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """`FrameworkTurn.on_worker` for each call that is made within a turn."""

    @wraps(function)
    async def moved(*args: P.args, **options: P.kwargs) -> T:
        call = function(*args, **options)
        return await (turn.on_worker(call) if (turn := current_turn()) else call)

    return moved


def is_edited(output: ToolOutput) -> bool:
    """If so, the model gets `for_model` in place of the tool's own result, as that says so."""
    return (output.excerpt or "").startswith(_EDITED)


def note_handled(error: BaseException) -> None:
    if scope := current_scope.get():
        scope.handled_error = error


def _has_raised(output: ToolOutput) -> bool:
    return output.error is not None and output.error["code"] == "exception"


def _scope() -> Scope:
    scope = current_scope.get()
    assert scope, "an adapter calls its turn only from within it"
    return scope
