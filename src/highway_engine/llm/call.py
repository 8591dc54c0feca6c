"""`call_llm`: one reply from the first model that can give it."""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from functools import partial
from pkgutil import resolve_name
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import current_tenant, find_step
from highway_engine.core.values import JsonObject
from highway_engine.llm.enforcement import checked_reply
from highway_engine.llm.errors import ContextOverflow, ModelError
from highway_engine.llm.files import with_texts_inlined
from highway_engine.llm.gateway import ModelGateway
from highway_engine.llm.messages import Channel, ChatMessage, Reply, ToolSchema, Usage
from highway_engine.llm.metering import MeteredModel, check_budget, record_usage
from highway_engine.llm.model import ModelRequest, OnDelta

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

    def discard(self) -> None:
        if len(self.deltas) > self._discarded and self._on_delta and self._on_discard:
            self._on_discard()
        self._discarded = len(self.deltas)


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
    "tomorrow" by them. `on_discard` is called when the text streamed so far must be thrown away.

    In a step, it uses the engine's settings, and its tokens count for the run and the tenant even
    if it fails or is cancelled. `spent_on(account)` adds them up. Outside a step, it uses the
    settings in the environment.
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

    stream = _DeltaStream(on_delta, on_discard)
    request = ModelRequest(
        await with_texts_inlined(conversation),
        tools,
        tool_choice,
        temperature,
        max_tokens,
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
            failures.append(error)
            usage += metered.usage
        finally:
            await record_usage(metered.name, metered.usage, account)
    raise next((error for error in failures if error.retryable), failures[0])


def context_window(
    model: str | None = None, provider: str | None = None, context_tokens: int | None = None
) -> int:
    """How many tokens a `call_llm` with these arguments may take, with its reply."""
    return current_gateway().route(model, provider, context_tokens=context_tokens).context_tokens


def current_gateway() -> ModelGateway:
    """The gateway that model calls made from here go through."""
    step = find_step()
    gateway: ModelGateway = step.engine.models if step else resolve_name(_DEFAULT_GATEWAY)()
    return gateway.or_override()
