"""What a model is sent, within its context: for a reply, a summary or a structured result."""

from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from highway_engine.agents.callback import Callback
from highway_engine.agents.function_model import call_function
from highway_engine.agents.hooks import only_passed
from highway_engine.agents.plans import schema_of
from highway_engine.agents.spec import AgentSpec
from highway_engine.agents.window import clip, clip_to_fit, find_cut, with_turn_notes
from highway_engine.chat.events import Usage
from highway_engine.chat.writer import ReplyStream
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, encode
from highway_engine.llm import (
    BadReply,
    ChatMessage,
    ContextOverflow,
    ModelRefused,
    ModelRequest,
    Reply,
    ToolSchema,
    call_llm,
    context_window,
    estimate_tokens,
    spent_by_this_step,
)
from highway_engine.llm.files import heading, with_texts_inlined
from highway_engine.llm.model import ignore
from highway_engine.tools import ToolSpec
from highway_engine.tools.builtin.memory import memory_prompt

_LONGEST_REPLY_TOKENS = 4096
_LONGEST_SUMMARY_TOKENS = 600
_CHARACTERS_PER_TOKEN = 4
_ASSUMED_CONTEXT_TOKENS = 128_000
"""For a model that the engine knows only as a function."""

SUMMARISE = (
    "Summarise this conversation in a few sentences. Keep names, dates, numbers and ids exactly, "
    "and say what was done and what is still open. Write only the summary."
)
_WRITE_OUTPUT = "Give the outcome of this conversation as JSON. Use only facts that it states."


class Prompt(msgspec.Struct):
    messages: list[ChatMessage]
    summary: str
    timezone: str
    account: str = ""
    """The id of the message that its tokens are counted for."""
    client_tools: list[ToolSpec] = []

    @property
    def today(self) -> date:
        return current_step().engine.clock.steady.now().astimezone(ZoneInfo(self.timezone)).date()


class Answer(NamedTuple):
    reply: Reply
    clipped: int = 0
    """How many messages the model saw only in part."""
    evidence: list[ChatMessage] | None = None
    """The messages that the values in its calls must come from."""


class WindowFull(msgspec.Struct, tag="Crowded"):
    """The model was not called, because the window must first be split at `cut`."""

    cut: int


class Completion(msgspec.Struct):
    value: Json
    usage: Usage = Usage()


async def answer(
    spec: AgentSpec,
    prompt: Prompt,
    stream: ReplyStream | None,
    function: Callback | None,
    name: str,
) -> Answer | WindowFull:
    """The next reply, from the agent's model or from `function`, which calls the model `name`."""
    system = _system_message(spec, prompt, prompt.today, await memory_prompt(spec.tools))
    tools = [schema_of(tool) for tool in (*spec.offered_tools, *prompt.client_tools)]
    messages = await with_texts_inlined(with_turn_notes(prompt.messages))
    on_delta, on_discard = (stream.add, stream.discard) if stream else (ignore, ignore)

    if function:
        request = ModelRequest(
            [system, *messages],
            tools,
            temperature=spec.temperature,
            max_tokens=spec.max_tokens,
            on_delta=on_delta,
            on_discard=on_discard,
        )
        if spec.context_tokens and (cut := find_cut(prompt.messages, spec.context_tokens)):
            return WindowFull(cut)
        try:
            return Answer(await call_function(function, name, request, prompt.account))
        except ContextOverflow:
            if cut := find_cut(prompt.messages, estimate_tokens(prompt.messages) - 1):
                return WindowFull(cut)
            raise

    budgets = _shrinking_budgets(_context_tokens(spec), spec, system, tools)
    while not (cut := find_cut(prompt.messages, budget := next(budgets))):
        shown = clip_to_fit(messages, budget)
        try:
            reply = await _call(
                spec,
                prompt.account,
                [system, *shown],
                tools=tools,
                timezone=prompt.timezone,
                max_tokens=spec.max_tokens,
                on_delta=on_delta,
                on_discard=on_discard,
            )
        except ContextOverflow:
            on_discard()
            continue
        # Guidance has already checked a guided call for made-up values.
        is_checked = spec.grounding and not reply.draft
        # A value that the model has read in an image or a PDF is in no message's text.
        has_files = any(message.attachments for message in messages)
        evidence = [system, *messages] if is_checked and not has_files else None
        clipped = sum(a is not b for a, b in zip(shown, messages, strict=True))
        return Answer(reply, clipped, evidence)
    return WindowFull(cut)


async def summarise(spec: AgentSpec, prompt: Prompt, function: Callback | None) -> Completion:
    """A summary of these messages and of the summary before them."""
    context = _context_tokens(spec, function)
    tokens = min(context // 8, _LONGEST_SUMMARY_TOKENS)
    reply = await _try_summary(spec, prompt, function, tokens)
    # A reasoning model may spend all of those tokens on thinking, so try again with more.
    if not reply.text or (reply.truncated and len(reply.text) < 2 * tokens):
        more = min(context // 4, _LONGEST_REPLY_TOKENS)
        again = await _try_summary(spec, prompt, function, more)
        reply = Reply(again.text or reply.text, usage=await spent_by_this_step(prompt.account))
    summary = clip(reply.text.strip(), tokens * _CHARACTERS_PER_TOKEN)
    return Completion(summary or prompt.summary, reply.usage)


async def _try_summary(
    spec: AgentSpec, prompt: Prompt, function: Callback | None, max_tokens: int
) -> Reply:
    try:
        return await _complete_task(spec, prompt, SUMMARISE, function, max_tokens=max_tokens)
    except (BadReply, ContextOverflow, ModelRefused):
        return Reply()  # a window that can never be summarised would fail every later turn


async def write_output(spec: AgentSpec, prompt: Prompt) -> Completion:
    """The structured result of a conversation."""
    task = f"{_WRITE_OUTPUT} {_date_line(prompt, prompt.today)}"
    reply = await _complete_task(
        spec, prompt, task, None, output_schema=spec.output, max_tokens=spec.max_tokens
    )
    return Completion(reply.output, reply.usage)


async def _complete_task(
    spec: AgentSpec, prompt: Prompt, task: str, function: Callback | None, **options: Any
) -> Reply:
    """Show the model a conversation as one document, so that it does not continue it.

    The task is given again at the end, or a small model invents more of the conversation.
    """
    system = ChatMessage("system", task)
    reminder = ChatMessage("user", f"</conversation>\n\n{task}")
    earlier = [ChatMessage("system", f"Earlier: {prompt.summary}")] if prompt.summary else []
    passed = only_passed(spec.check_input, spec.on_tool_error, prompt.messages)
    lines = [ChatMessage("user", _as_text(message)) for message in with_turn_notes(passed)]
    lines = lines or [ChatMessage("user", "Nothing was said.")]
    budgets = _shrinking_budgets(_context_tokens(spec, function), spec, system, [])
    while True:
        budget = next(budgets) - estimate_tokens([reminder])
        parts = earlier + clip_to_fit(lines, budget - estimate_tokens(earlier))
        document = ChatMessage("user", "\n".join(part.content for part in parts))
        text = f"<conversation>\n{clip_to_fit([document], budget)[0].content}\n{reminder.content}"
        messages = [system, ChatMessage("user", text)]
        try:
            if function:
                request = ModelRequest(messages, **options)
                return await call_function(function, "", request, prompt.account)
            return await _call(spec, prompt.account, messages, **options)
        except ContextOverflow:
            continue


async def _call(
    spec: AgentSpec, account: str, messages: list[ChatMessage], **options: Any
) -> Reply:
    """Call the agent's model. The reply's usage includes the step's earlier attempts."""
    reply = await call_llm(
        messages=messages,
        provider=spec.provider,
        model=spec.model,
        fallbacks=spec.fallback_models,
        guided=spec.guided,
        temperature=spec.temperature,
        context_tokens=spec.context_tokens,
        account=account,
        **options,
    )
    if current_step().attempt > 1:
        reply.usage = await spent_by_this_step(account)
    return reply


def _shrinking_budgets(
    context: int, spec: AgentSpec, system: ChatMessage, tools: list[ToolSchema]
) -> Iterator[int]:
    """The tokens left for messages, halved each time the provider reports an overflow."""
    for_reply = min(spec.max_tokens or min(context // 4, _LONGEST_REPLY_TOKENS), context // 2)
    budget = context - for_reply - estimate_tokens([system], tools)
    while budget >= 32:
        yield budget
        budget //= 2
    raise ContextOverflow(
        f"The instructions, tools and latest message do not fit into {context:,} tokens. "
        "Shorten them, or raise the agent's `context_tokens`."
    )


def _context_tokens(spec: AgentSpec, function: Callback | None = None) -> int:
    if function:
        return spec.context_tokens or _ASSUMED_CONTEXT_TOKENS
    return context_window(spec.model, spec.provider, spec.context_tokens)


def _system_message(spec: AgentSpec, prompt: Prompt, today: date, memories: str) -> ChatMessage:
    parts = [spec.instructions, _date_line(prompt, today), memories]
    if prompt.summary:
        parts.append(f"Earlier in this conversation: {prompt.summary}")
    return ChatMessage("system", "\n\n".join(filter(None, parts)))


def _date_line(prompt: Prompt, today: date) -> str:
    return f"Today is {today:%A}, {today}. The user's time zone is {prompt.timezone}."


def _as_text(message: ChatMessage) -> str:
    calls = [f"[calls {c.name} with {encode(c.arguments).decode()}]" for c in message.tool_calls]
    files = [heading(file) for file in message.attachments]
    speaker = f"Result of {message.name}" if message.role == "tool" else message.role.title()
    return " ".join(filter(None, [f"{speaker}:", message.content, *files, *calls]))
