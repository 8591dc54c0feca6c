"""Makes each call to a LangChain chat model a step, within a durable turn and nowhere else.

A node may call any model that it likes, and LangChain has no hook that can answer in a model's
place. So the methods of the models' base class are wrapped.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core import messages as lc
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.runnables.config import RunnableConfig, ensure_config, merge_configs
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import TAG_NOSTREAM

from highway_engine.core.steps import current_step
from highway_engine.integrations.langgraph import messages
from highway_engine.integrations.langgraph.scope import GraphTurn, current_graph, graph_task
from highway_engine.llm import ModelRequest, Reply, Usage

latest: dict[str, BaseChatModel] = {}
"""The model that each run used last, for its summary. A graph does not say which models it has."""
_MAX_LATEST = 10_000

_invoke, _ainvoke = BaseChatModel.invoke, BaseChatModel.ainvoke
_stream, _astream = BaseChatModel.stream, BaseChatModel.astream


class _Tokens(BaseCallbackHandler):
    """Its two `tap` methods are what makes a model stream."""

    run_inline = raise_error = True

    def __init__(self, request: ModelRequest) -> None:
        self._request = request
        self._loop = asyncio.get_running_loop()
        self.is_over = False

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        if self.is_over:  # a thread cannot be cancelled
            raise asyncio.CancelledError
        text = str(chunk.message.text) if chunk else token
        if text and asyncio._get_running_loop() is self._loop:
            self._request.on_delta("text", text)
        elif text:
            self._loop.call_soon_threadsafe(self._request.on_delta, "text", text)

    def tap_output_aiter(self, run_id: object, output: Any) -> Any:
        return output

    tap_output_iter = tap_output_aiter


async def _call(
    graph: GraphTurn,
    invoke: Callable[..., Any],
    model: BaseChatModel,
    input: Any,
    config: RunnableConfig | None,
    options: dict[str, Any],
) -> lc.BaseMessage:
    config, given = ensure_config(config), model._convert_input(input).to_messages()
    live: lc.AIMessage | None = None

    async def call(request: ModelRequest) -> Reply:
        nonlocal live
        live = await stream(model, given, request, partial(invoke, **options), config)
        return as_reply(live)

    async def probe(text: str, request: ModelRequest) -> Reply:
        return as_reply(await stream(model, text, request, partial(invoke, **options)))

    aside = _is_aside(graph, given, config, options)
    _remember(graph.turn.run.id, model)
    graph.turn.add_results(lambda: (messages.from_langchain(m) for m in given if m.type == "tool"))
    last_input = str(given[-1].content) if given else ""
    reply = await graph.turn.call_model(
        call,
        name_of(model),
        probe=probe,
        tools=_tool_names(options),
        last_input=last_input,
        aside=aside,
    )
    return live if live and reply.raw else messages.to_langchain(reply.message, {})


def _tool_names(options: dict[str, Any]) -> Iterator[str]:
    for tool in options.get("tools") or ():
        with suppress(KeyError, ValueError):  # a tool that the provider runs
            yield convert_to_openai_tool(tool)["function"]["name"]


def _remember(run_id: str, model: BaseChatModel) -> None:
    latest.pop(run_id, None)
    latest[run_id] = model
    if len(latest) > _MAX_LATEST:
        del latest[next(iter(latest))]


async def stream(
    model: BaseChatModel,
    given: Any,
    request: ModelRequest,
    invoke: Callable[..., Any] = _ainvoke,
    config: RunnableConfig | None = None,
) -> lc.AIMessage:
    tokens = _Tokens(request)
    # The stream of LangChain's own test model leaves out its tool calls and its usage.
    can_stream = type(model)._stream is not GenericFakeChatModel._stream
    config = merge_configs(config, {"callbacks": [tokens] * can_stream})
    try:
        reply: lc.AIMessage = await current_step().invoke(invoke, _counting(model), given, config)
    finally:
        tokens.is_over = True
    if not can_stream:
        for word in re.findall(r"\s*\S+|\s+", reply.text):
            request.on_delta("text", word)
    return reply


def _counting(model: BaseChatModel) -> BaseChatModel:
    """Behind a URL of its own, ChatOpenAI does not ask a stream for its usage."""
    is_unset = getattr(model, "stream_usage", True) is None
    return model.model_copy(update={"stream_usage": True}) if is_unset else model


def _is_aside(
    graph: GraphTurn, given: list[lc.BaseMessage], config: RunnableConfig, options: dict[str, Any]
) -> bool:
    """Whether the model works for the graph, like a classifier, and does not talk to the user."""
    task = graph_task.get()
    is_router = task is not None and bool(task.writes)
    is_structured = "ls_structured_output_format" in options
    if is_router or is_structured or TAG_NOSTREAM in config.get("tags", ()):
        return True
    asked = next(m.content for m in reversed(graph.history.messages) if m.type == "human")
    has_conversation = any(m.type == "tool" or m.content == asked for m in given)
    return not (has_conversation or (task and task.name in graph.last_nodes))


def name_of(model: BaseChatModel) -> str:
    about = model._get_ls_params()
    return f"{about.get('ls_provider')}/{about.get('ls_model_name') or model._llm_type}"


def as_reply(message: lc.AIMessage) -> Reply:
    chat = messages.from_langchain(message, whole=True)
    used: Any = message.usage_metadata or {}
    cached = used.get("input_token_details", {})
    counts = (
        used.get("input_tokens"),
        used.get("output_tokens"),
        cached.get("cache_read"),
        cached.get("cache_creation"),
    )
    usage = Usage(*(count or 0 for count in counts))
    return Reply(chat.content, tool_calls=chat.tool_calls, usage=usage, raw=chat.raw)


def _invoke_in_step(model: BaseChatModel, input: Any, config: Any = None, **options: Any) -> Any:
    if (graph := current_graph()) and graph.can_block():
        return graph.block_on(_call(graph, _invoke, model, input, config, options))
    return _invoke(model, input, config, **options)


async def _ainvoke_in_step(
    model: BaseChatModel, input: Any, config: Any = None, **options: Any
) -> Any:
    if graph := current_graph():
        return await graph.turn.on_worker(_call(graph, _ainvoke, model, input, config, options))
    return await _ainvoke(model, input, config, **options)


def _stream_in_step(model: BaseChatModel, *args: Any, **options: Any) -> Iterator[Any]:
    """The user gets the tokens as they come, and the node gets them in one chunk."""
    if current_graph():
        yield _as_chunk(_invoke_in_step(model, *args, **options))
    else:
        yield from _stream(model, *args, **options)


def _astream_in_step(model: BaseChatModel, *args: Any, **options: Any) -> AsyncIterator[Any]:
    if current_graph():
        return _one_chunk(_ainvoke_in_step(model, *args, **options))
    return _astream(model, *args, **options)


async def _one_chunk(reply: Awaitable[lc.AIMessage]) -> AsyncIterator[lc.AIMessageChunk]:
    yield _as_chunk(await reply)


def _as_chunk(message: lc.AIMessage) -> lc.AIMessageChunk:
    return lc.AIMessageChunk(**{name: value for name, value in message if name != "type"})


BaseChatModel.invoke = _invoke_in_step  # type: ignore[method-assign,assignment]
BaseChatModel.ainvoke = _ainvoke_in_step  # type: ignore[method-assign,assignment]
BaseChatModel.stream = _stream_in_step  # type: ignore[method-assign,assignment]
BaseChatModel.astream = _astream_in_step  # type: ignore[method-assign,assignment]
