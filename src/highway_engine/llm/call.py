"""`call_llm`: one reply from the first model that can give it."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import partial
from pkgutil import resolve_name
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import current_tenant, find_step
from highway_engine.core.values import JsonObject
from highway_engine.llm.enforcement import checked_reply
from highway_engine.llm.errors import (
    ContextOverflow,
    ModelError,
    ModelRefused,
    ModelUnavailable,
    RequestRejected,
)
from highway_engine.llm.files import with_texts_inlined
from highway_engine.llm.gateway import ModelGateway
from highway_engine.llm.messages import Channel, ChatMessage, Reply, ToolSchema, Usage
from highway_engine.llm.metering import MeteredModel, check_budget, record_usage
from highway_engine.llm.model import ModelRequest, OnDelta
from highway_engine.llm.options import Effort, option_faults
from highway_engine.llm.outages import plan_wait
from highway_engine.llm.parsing import parse_messages, parse_tool_choice, parse_tools

# Outside a step no engine hands in a gateway. The default one is put together above this package,
# with parts that this package does not depend on, so it is looked up by name, as a plug-in is.
_DEFAULT_GATEWAY = "highway_engine.models:default_gateway"


class _DeltaStream:
    """Passes deltas on, and tells the caller to discard them only if it has been sent some."""

    def __init__(self, on_delta: OnDelta | None, on_discard: Callable[[], None] | None) -> None:
        self._on_delta, self._on_discard = on_delta, on_discard
        self.deltas: list[str] = []
        """Everything written, including what was discarded."""
        self._discarded = 0

    def write(self, channel: Channel, text: str) -> None:
        self.deltas.append(text)
        if self._on_delta:
            self._on_delta(channel, text)

    @property
    def has_text(self) -> bool:
        return len(self.deltas) > self._discarded

    def discard(self) -> None:
        if self.has_text and self._on_delta and self._on_discard:
            self._on_discard()
        self._discarded = len(self.deltas)


async def call_llm(
    prompt: str | None = None,
    *,
    messages: Sequence[ChatMessage | JsonObject] = (),
    system: str | None = None,
    tools: Sequence[ToolSchema | JsonObject] = (),
    tool_choice: str | JsonObject = "auto",
    model: str | None = None,
    provider: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    fallbacks: Sequence[str] = (),
    temperature: float | None = None,
    max_tokens: int | None = None,
    context_tokens: int | None = None,
    thinking: bool | None = None,
    effort: Effort | None = None,
    headers: Mapping[str, str] | None = None,
    extra_body: JsonObject | None = None,
    output_schema: JsonObject | None = None,
    guided: bool | None = None,
    grounding: bool = True,
    today: date | None = None,
    timezone: str = "UTC",
    on_delta: OnDelta | None = None,
    on_discard: Callable[[], None] | None = None,
    account: str = "",
) -> Reply:
    """Ask a model, and each fallback in turn. Run it in a step with `retry=MODEL_RETRY`.

    `messages` and `tools` may be plain dicts, as OpenAI's SDK takes them.
    `tool_choice` is `auto`, `none`, `required` or a tool's name. `guided=None` guides only a
    model that has no tool support. `today` and `timezone` are the user's: guided calls resolve
    "tomorrow" by them. `on_discard` is called when the text streamed so far must be thrown away.

    In a step, it uses the engine's settings, and its tokens count for the run and the tenant even
    if it fails or is cancelled. `spent_on(account)` adds them up. Outside a step, it uses the
    settings in the environment.
    """
    for option, fault in option_faults(effort, headers or {}, extra_body or {}):
        raise InvalidInput(f"`{option}` is not valid. {fault}")
    conversation = [ChatMessage("system", system)] if system else []
    conversation += parse_messages(messages) + ([ChatMessage("user", prompt)] if prompt else [])
    offered, tool_choice = parse_tools(tools), parse_tool_choice(tool_choice)
    if all(message.role == "system" for message in conversation):
        raise InvalidInput("A model call needs a prompt or messages.")
    if tool_choice not in ("auto", "none"):
        offered = [tool for tool in offered if tool_choice in ("required", tool.name)]
        if not offered:
            raise InvalidInput(f"tool_choice is '{tool_choice}', but no such tool is in `tools`.")
        tool_choice = "required"

    stream = _DeltaStream(on_delta, on_discard)
    request = ModelRequest(
        await with_texts_inlined(conversation),
        offered,
        tool_choice,
        temperature,
        max_tokens,
        thinking=thinking,
        effort=effort,
        headers={name.lower(): value.strip() for name, value in (headers or {}).items()},
        extra_body=extra_body or {},
        grounding=grounding,
        on_delta=stream.write,
        on_discard=stream.discard,
    )
    gateway = current_gateway()
    routes = [gateway.route(model, provider, base_url, api_key, context_tokens)]
    if not (fallbacks or model or provider or base_url):
        fallbacks = gateway.settings.fallbacks
    for name in fallbacks:
        routes.append(gateway.route(name, context_tokens=context_tokens, is_fallback=True))
    step = find_step()
    now = step.engine.clock.steady.now() if step else datetime.now(UTC)
    now = now.astimezone(ZoneInfo(timezone))
    now = datetime.combine(today, now.timetz()) if today else now

    failures: list[ModelError] = []
    usage = Usage()
    for route in routes:
        await check_budget(route.model.name)
        stream.discard()
        metered = MeteredModel(route.model, stream.deltas)
        with_tools = gateway.tool_calling(replace(route, model=metered), guided, now)
        try:
            reply = await gateway.slots(route).run(
                current_tenant(),
                partial(checked_reply, with_tools, request, output_schema),
                preemptible=on_delta is None or on_discard is not None,
            )
            return replace(reply, usage=usage + metered.usage, model=metered.name)
        except ContextOverflow:
            raise
        except ModelError as error:
            is_cut = isinstance(error, RequestRejected) and stream.has_text
            failures.append(ModelRefused(str(error)) if is_cut else error)
            usage += metered.usage
            request = replace(request, headers={}, extra_body={})  # they were for that provider
        finally:
            await record_usage(metered.name, metered.usage, account)
    failure = max(failures, key=_hopefulness)
    if step and isinstance(failure, ModelUnavailable):
        await plan_wait(failure, gateway.settings.outage_seconds)
    raise failure


def _hopefulness(error: ModelError) -> tuple[bool, bool]:
    """Of several models' errors, report one that waiting can mend, or else other messages."""
    is_absent = isinstance(error, ModelUnavailable) and error.is_not_running
    return error.retryable and not is_absent, isinstance(error, RequestRejected | ModelRefused)


async def context_window(
    model: str | None = None, provider: str | None = None, context_tokens: int | None = None
) -> int:
    """How many tokens a `call_llm` with these arguments may take, with its reply."""
    route = current_gateway().route(model, provider, context_tokens=context_tokens)
    return await route.ask_window() if route.ask_window else route.context_tokens


def current_gateway() -> ModelGateway:
    """The gateway that model calls made from here go through."""
    step = find_step()
    gateway: ModelGateway = step.engine.models if step else resolve_name(_DEFAULT_GATEWAY)()
    return gateway.or_override()
