"""`call_llm`: one answer from the first model that can give it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from highway_engine.core import clock
from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import current_tenant
from highway_engine.core.values import JsonObject
from highway_engine.llm.endpoints import Endpoint, default_fallbacks, default_guidance, resolve
from highway_engine.llm.enforcement import calls_in_text, forced_call, structured, with_output
from highway_engine.llm.errors import (
    BadReply,
    ContextOverflow,
    FieldRefused,
    ModelError,
    ToolsUnsupported,
)
from highway_engine.llm.guided import as_plain_chat, guide
from highway_engine.llm.messages import Channel, ChatMessage, Reply, ToolSchema, Usage
from highway_engine.llm.metering import Meter
from highway_engine.llm.model import ModelRequest, OnDelta
from highway_engine.llm.request import PartialReply
from highway_engine.llm.signed import with_context, without_stale_parts
from highway_engine.llm.slots import slots_of
from highway_engine.llm.transport import exchange

_MOST_REMEMBERED = 1000
# The tools are part of the key: a server may quote them in an error, and tenants write them.
_refused_tools: set[int] = set()


async def call_llm(
    prompt: str | None = None,
    *,
    messages: Sequence[ChatMessage] = (),
    system: str | None = None,
    tools: Sequence[ToolSchema] = (),
    tool_choice: str = "auto",
    model: str | None = None,
    provider: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    fallbacks: Sequence[str] = (),
    temperature: float | None = None,
    max_tokens: int | None = None,
    context_tokens: int | None = None,
    output_schema: JsonObject | None = None,
    guided: bool | None = None,
    today: date | None = None,
    timezone: str = "UTC",
    on_delta: OnDelta | None = None,
    on_discard: Callable[[], None] | None = None,
    account: str = "",
) -> Reply:
    """Ask a model, and each fallback in turn. Run it in a step with `retry=MODEL_RETRY`.

    `tool_choice` is `auto`, `none`, `required` or a tool's name. `guided=None` guides only a
    model that has no tool support. `today` and `timezone` are the user's: guided calls resolve
    "tomorrow" by them. `on_discard` says that the pieces given to `on_delta` so far are void.

    In a step, its tokens count for the run and the tenant, even if it fails or is cancelled.
    `spent_on(account)` finds them again.
    """
    conversation = [ChatMessage("system", system)] if system else []
    conversation += [*messages, ChatMessage("user", prompt)] if prompt else messages
    if all(message.role == "system" for message in conversation):
        raise InvalidInput("A model call needs a prompt or messages.")
    if tool_choice not in ("auto", "none"):
        tools = [tool for tool in tools if tool_choice in ("required", tool.name)]
        if not tools:
            raise InvalidInput(f"tool_choice is '{tool_choice}', but no such tool is in `tools`.")
        tool_choice = "required"

    stream = _Stream(on_delta, on_discard)
    request = ModelRequest(
        conversation, tools, tool_choice, temperature, max_tokens, on_delta=stream.write
    )
    if not (fallbacks or model or provider or base_url):
        fallbacks = default_fallbacks()
    endpoints = [resolve(model, provider, base_url, api_key, context_tokens)]
    endpoints += [resolve(name, context_tokens=context_tokens) for name in fallbacks]

    now = clock.steady.now().astimezone(ZoneInfo(timezone))
    now = datetime.combine(today, now.timetz()) if today else now
    guided = default_guidance() if guided is None else guided
    failures: list[ModelError] = []
    meter, wasted = Meter(account), Usage()
    await meter.check()
    for endpoint in endpoints:
        stream.discard()
        attempt = _Attempt(endpoint, stream, guided, now)
        try:
            reply = await slots_of(endpoint).run(
                current_tenant(),
                partial(attempt.answer, request, output_schema),
                preemptible=on_delta is None or on_discard is not None,
            )
            return replace(reply, usage=wasted + attempt.usage, model=str(endpoint))
        except ModelError as error:
            if isinstance(error, ContextOverflow):
                raise
            failures.append(error)
            wasted += attempt.usage
        finally:
            if attempt.is_billed:
                await meter.add(str(endpoint), attempt.usage)
    raise next((error for error in failures if error.retryable), failures[0])


class _Stream:
    def __init__(self, on_delta: OnDelta | None, on_discard: Callable[[], None] | None) -> None:
        self._on_delta, self._on_discard = on_delta, on_discard
        self._written = False

    def write(self, channel: Channel, text: str) -> None:
        if self._on_delta:
            self._written = True
            self._on_delta(channel, text)

    def discard(self) -> None:
        if self._written and self._on_discard:
            self._on_discard()
        self._written = False


class _Attempt:
    """All the requests that one answer takes from one model."""

    def __init__(
        self, endpoint: Endpoint, stream: _Stream, guided: bool | None, now: datetime
    ) -> None:
        self._endpoint, self._stream, self._now = endpoint, stream, now
        self._may_guide = guided is None
        self._guided = endpoint.provider == "local" if guided is None else guided
        self._refused: frozenset[str] = frozenset()
        self.usage = Usage()
        self.is_billed = False
        """The model has done some work. A request that its server refuses is free."""

    async def answer(self, request: ModelRequest, schema: JsonObject | None) -> Reply:
        self._stream.discard()  # what it wrote before it was preempted
        if self._may_guide and _refused_tools and self._key(request) in _refused_tools:
            self._guided = True
        try:
            reply = await self._answer(request, schema)
        except ToolsUnsupported:
            if self._guided or not self._may_guide:
                raise
            if len(_refused_tools) >= _MOST_REMEMBERED:
                _refused_tools.clear()
            _refused_tools.add(self._key(request))
            self._guided = True
            reply = await self._answer(request, schema)
        if not (reply.text.strip() or reply.tool_calls):
            remedy = " It ran out of tokens: raise max_tokens." if reply.truncated else ""
            raise BadReply(f"{self._endpoint} gave an empty reply.{remedy}")
        return reply

    def _key(self, request: ModelRequest) -> int:
        return hash((self._endpoint.url, self._endpoint.model, msgspec.json.encode(request.tools)))

    async def _answer(self, request: ModelRequest, schema: JsonObject | None) -> Reply:
        if request.callable_tools:
            reply = await self._use_tools(request)
            if reply.tool_calls or schema is None:
                return reply
            with suppress(BadReply):
                return with_output(reply, schema)
            self._stream.discard()
        if schema is not None:
            return await structured(self._ask, request, schema)
        return await self._ask(request)

    async def _use_tools(self, request: ModelRequest) -> Reply:
        required = request.tool_choice == "required"
        if self._guided:
            if required:
                return await forced_call(self._ask, request)
            return await guide(self._ask, request, self._now)

        reply = await self._ask(request)
        calls = reply.tool_calls
        if (
            not calls
            and not reply.truncated
            and (calls := calls_in_text(reply.text, request.tools))
        ):
            self._stream.discard()
            reply = replace(reply, text="")
        if required:
            offered = {tool.name for tool in request.tools}
            if not (calls := [call for call in calls if call.name in offered]):
                self._stream.discard()
                return await forced_call(self._ask, request)
        return replace(reply, tool_calls=calls)

    async def _ask(self, request: ModelRequest) -> Reply:
        if self._guided:
            chat = as_plain_chat(request.messages)
            request = replace(request, messages=chat, tools=(), allow_thinking=False)
        request = without_stale_parts(self._endpoint, request)
        reply = with_context(self._endpoint, request, await self._adapting(request))
        return reply if request.callable_tools else replace(reply, tool_calls=[])

    async def _adapting(self, request: ModelRequest) -> Reply:
        while True:
            try:
                return await self._exchange(request)
            except FieldRefused as error:
                if error.fields <= self._refused:
                    raise
                self._refused |= error.fields

    async def _exchange(self, request: ModelRequest) -> Reply:
        so_far, was_refused = PartialReply(request), False
        try:
            return await exchange(self._endpoint, request, self._refused, so_far)
        except Exception:
            was_refused = not so_far.has_begun
            raise
        finally:
            if not was_refused:
                self.usage, self.is_billed = self.usage + so_far.cost, True
