"""The interface between the engine and a language model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

import msgspec

from highway_engine.core.values import JsonObject
from highway_engine.llm.messages import Channel, ChatMessage, Reply, ToolSchema, Usage
from highway_engine.llm.options import Effort

OnDelta: TypeAlias = Callable[[Channel, str], None]


def ignore(*_: object) -> None:
    """The callback of a request that nobody listens to."""


class ModelRequest(msgspec.Struct, frozen=True):
    """One request to one model. A model may ignore any field but `messages`."""

    messages: Sequence[ChatMessage]
    tools: Sequence[ToolSchema] = ()
    tool_choice: str = "auto"
    """`auto`, `none` or `required`. Choosing a tool by name is `required` with that tool alone."""
    temperature: float | None = None
    max_tokens: int | None = None
    output_schema: JsonObject | None = None
    """The JSON Schema that the reply's text must fit, for a model that can constrain its output."""
    thinking: bool | None = None
    """Whether to think before answering. None leaves that, like the effort, to the model."""
    effort: Effort | None = None
    headers: Mapping[str, str] = {}
    """Added to the HTTP request. Their names are in lower case."""
    extra_body: JsonObject = {}
    """Merged into the HTTP request's JSON."""
    grounding: bool = True
    """Whether guidance drops text in a call's arguments that the user has not said."""
    on_delta: OnDelta = ignore
    """Call it with each piece of `text` or `thinking`, to stream the reply."""
    on_discard: Callable[[], None] = ignore
    """Call it to take back what has been streamed. After an error, the engine does so itself."""
    on_usage: Callable[[Usage], None] = ignore
    """Call it with the cost of a request that ends without a reply. Otherwise it is estimated."""

    @property
    def callable_tools(self) -> Sequence[ToolSchema]:
        return () if self.tool_choice == "none" else self.tools


class Model(Protocol):
    """A language model. Pass one as `Engine.open(..., model=)` or `LocalEngine(model=)`.

    class Echo:
        name = "example/echo"
        context_tokens = 8192

        async def generate(self, request: ModelRequest) -> Reply:
            text = request.messages[-1].content
            request.on_delta("text", text)
            return Reply(text)

    The engine does the rest for every model: it queues calls, retries them, tries fallbacks,
    counts tokens, and enforces `tool_choice` and `output_schema`. Fallbacks go to the providers
    that they name, unless the model has an attribute `replaces_fallbacks` that is true.
    """

    @property
    def name(self) -> str:
        """`PROVIDER/NAME`. Replies and token usage are recorded under it."""

    @property
    def context_tokens(self) -> int:
        """The context window: how many tokens a request and its reply may take together."""

    async def generate(self, request: ModelRequest) -> Reply:
        """Return the whole reply, or raise a `ModelError`, whose class says what happens next.

        It is cancelled if the user stops the turn. A reply without `usage` gets an estimate.
        """


class WrapperModel:
    """The base of a `Model` that adds something to another."""

    def __init__(self, wrapped: Model) -> None:
        self.wrapped = wrapped
        self.name, self.context_tokens = wrapped.name, wrapped.context_tokens
