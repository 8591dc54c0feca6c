"""What a model is sent, within its context: for a reply, a summary or a structured result."""

from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from highway_engine.agents.callback import Callback
from highway_engine.agents.function_model import call_function
from highway_engine.agents.hooks import only_passed
from highway_engine.agents.outages import waiting_out_outages
from highway_engine.agents.plans import schema_of
from highway_engine.agents.rejections import (
    PROBE,
    SMALLEST_TRIAL,
    Cause,
    Diagnosis,
    follows_failed_turn,
    may_be_about_the_messages,
    needs_diagnosis,
)
from highway_engine.agents.spec import AgentSpec
from highway_engine.agents.window import clip, clip_to_fit, cut_in_half, find_cut, with_turn_notes
from highway_engine.chat.events import Usage
from highway_engine.chat.writer import MessageRef, ReplyStream
from highway_engine.core.errors import NonRetryable, describe
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, encode
from highway_engine.llm import (
    BadReply,
    ChatMessage,
    ContextOverflow,
    ModelError,
    ModelRefused,
    ModelRequest,
    Reply,
    RequestRejected,
    ToolSchema,
    call_llm,
    context_window,
    estimate_tokens,
    spent_by_this_step,
)
from highway_engine.llm.files import heading, with_texts_inlined
from highway_engine.llm.model import OnDelta, ignore
from highway_engine.tools import ToolSpec
from highway_engine.tools.builtin.memory import memory_prompt
from highway_engine.tools.context import ToolContext
from highway_engine.tools.secrets import with_secrets

_LONGEST_REPLY_TOKENS = 4096
_LONGEST_SUMMARY_TOKENS = 600
_CHARACTERS_PER_TOKEN = 4
_SMALLEST_BUDGET = 32
_UNSEEN_WAIT_SECONDS = 3
"""For an outage during a summary that no reply waits for, since nobody could `stop` that wait."""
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
    budget: int | None = None
    """The most tokens that the messages may take, if an earlier step has found that out."""

    @property
    def today(self) -> date:
        return current_step().engine.clock.steady.now().astimezone(ZoneInfo(self.timezone)).date()


class Answer(NamedTuple):
    reply: Reply
    clipped: int = 0
    """How many messages the model saw only in part."""


class WindowFull(msgspec.Struct, tag="Crowded", omit_defaults=True):
    """There is no reply yet, because the window must first be split at `cut`."""

    cut: int
    budget: int | None = None
    drops_summary: bool = False
    """In place of a split, since the summary is what the server rejects."""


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
    instructions, memories = await _instructions(spec), await memory_prompt(spec.tools)
    system = _system_message(instructions, prompt, memories)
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
        return await _answer_by_function(spec, prompt, request, function, name)

    async def send(sent: list[ChatMessage], on_delta: OnDelta, **more: Any) -> Reply:
        options = {"tools": tools, "timezone": prompt.timezone, "max_tokens": spec.max_tokens}
        return await _call(spec, prompt.account, sent, on_delta=on_delta, **options, **more)

    context = await _context_tokens(spec)
    budget = min(_room(context, spec, system, tools), prompt.budget or context)
    rejected, has_shrunk, overflow = None, bool(prompt.budget), None
    while budget >= _SMALLEST_BUDGET:
        if cut := find_cut(prompt.messages, budget):
            return WindowFull(cut, budget if has_shrunk else None)
        if (shown := clip_to_fit(messages, budget)) == rejected:
            break
        try:
            reply = await send([system, *shown], on_delta, on_discard=on_discard)
        except ContextOverflow as error:
            budget, overflow = min(budget, estimate_tokens(shown)) // 2, error
        except ModelError as error:
            if not needs_diagnosis(error, shown):
                raise
            on_discard()
            without_summary = _system_message(instructions, replace(prompt, summary=""), memories)
            match await Diagnosis(send, error).find_cause(system, without_summary, shown):
                case int(size):
                    budget = size
                case Cause.SUMMARY:
                    return WindowFull(0, drops_summary=True)
                case Cause.EARLIER_TURNS:
                    return WindowFull(cut_in_half(prompt.messages))
        else:
            return Answer(reply, sum(a is not b for a, b in zip(shown, messages, strict=True)))
        on_discard()
        rejected, has_shrunk = shown, True
    raise overflow or _too_long(context)  # the server's words may point to a setting


async def _answer_by_function(
    spec: AgentSpec, prompt: Prompt, request: ModelRequest, function: Callback, name: str
) -> Answer | WindowFull:
    """The function may ignore the request's messages, so no smaller request can be tried."""
    window = prompt.messages
    if spec.context_tokens and (cut := find_cut(window, spec.context_tokens)):
        return WindowFull(cut)
    try:
        return Answer(await call_function(function, name, request, prompt.account))
    except ContextOverflow:
        if cut := find_cut(window, estimate_tokens(window) - 1):
            return WindowFull(cut)
        raise
    except RequestRejected as error:
        # First the latest input is left out. If that did not help, the earlier turns are.
        is_long = estimate_tokens(window) > SMALLEST_TRIAL
        if is_long and follows_failed_turn(window):
            return WindowFull(cut_in_half(window))
        raise ModelRefused(str(error)) from None


async def summarise(
    spec: AgentSpec, prompt: Prompt, function: Callback | None, ref: MessageRef | None
) -> Completion:
    """A summary of these messages and of the summary before them."""
    context = await _context_tokens(spec, function)
    tokens = min(context // 8, _LONGEST_SUMMARY_TOKENS)
    async with waiting_out_outages(spec.outage_seconds if ref else _UNSEEN_WAIT_SECONDS, ref):
        reply = await _try_summary(spec, prompt, function, tokens)
        # A reasoning model may spend all of those tokens on thinking, so try again with more.
        if reply.truncated and len(reply.text) < 2 * tokens:
            more = min(context // 4, _LONGEST_REPLY_TOKENS)
            again = await _try_summary(spec, prompt, function, more)
            reply = Reply(again.text or reply.text, usage=await spent_by_this_step(prompt.account))
    summary = clip(reply.text.strip(), tokens * _CHARACTERS_PER_TOKEN)
    return Completion(summary or prompt.summary, reply.usage)


async def _try_summary(
    spec: AgentSpec, prompt: Prompt, function: Callback | None, max_tokens: int
) -> Reply:
    """A window that can never be summarised would fail every later turn, so it is done without."""
    try:
        return await _complete_task(spec, prompt, SUMMARISE, function, max_tokens=max_tokens)
    except BadReply:
        return Reply(truncated=True)
    except (ContextOverflow, ModelRefused):
        return Reply()
    except ModelError as error:
        if not may_be_about_the_messages(error):
            raise
    with suppress(BadReply):  # but if every request fails, the window must not be lost
        await _ask(spec, prompt, function, [PROBE], max_tokens=max_tokens)
    return Reply()


async def write_output(spec: AgentSpec, prompt: Prompt, correction: str = "") -> Completion:
    """The structured result of a conversation."""
    task = f"{_WRITE_OUTPUT} {_date_line(prompt, prompt.today)} {correction}".rstrip()
    async with waiting_out_outages(spec.outage_seconds, None):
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
    context = await _context_tokens(spec, function)
    budget = _room(context, spec, system, []) - estimate_tokens([reminder])
    if budget < _SMALLEST_BUDGET:
        raise _too_long(context)
    while True:
        parts = earlier + clip_to_fit(lines, budget - estimate_tokens(earlier))
        whole = ChatMessage("user", "\n".join(part.content for part in parts))
        (document,) = clip_to_fit([whole], budget)
        text = f"<conversation>\n{document.content}\n{reminder.content}"
        try:
            return await _ask(
                spec, prompt, function, [system, ChatMessage("user", text)], **options
            )
        except ModelError as error:
            budget = min(budget, estimate_tokens([document])) // 2
            may_be_too_long = isinstance(error, ContextOverflow) or may_be_about_the_messages(error)
            if budget < SMALLEST_TRIAL or not may_be_too_long:
                raise


async def _ask(
    spec: AgentSpec,
    prompt: Prompt,
    function: Callback | None,
    messages: list[ChatMessage],
    **options: Any,
) -> Reply:
    if function:
        return await call_function(function, "", ModelRequest(messages, **options), prompt.account)
    return await _call(spec, prompt.account, messages, **options)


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
        grounding=spec.grounding,
        temperature=spec.temperature,
        context_tokens=spec.context_tokens,
        thinking=spec.thinking,
        effort=spec.effort,
        headers=spec.headers and await with_secrets(spec.headers),
        extra_body=spec.extra_body,
        account=account,
        **options,
    )
    if current_step().attempt > 1:
        reply.usage = await spent_by_this_step(account)
    return reply


def _room(context: int, spec: AgentSpec, system: ChatMessage, tools: list[ToolSchema]) -> int:
    """The tokens that are left for messages."""
    for_reply = min(spec.max_tokens or min(context // 4, _LONGEST_REPLY_TOKENS), context // 2)
    return context - for_reply - estimate_tokens([system], tools)


def _too_long(context: int) -> ContextOverflow:
    return ContextOverflow(
        f"The instructions, tools and latest message do not fit into {context:,} tokens. "
        "Shorten them, or raise the agent's `context_tokens`."
    )


async def _context_tokens(spec: AgentSpec, function: Callback | None = None) -> int:
    if function:
        return spec.context_tokens or _ASSUMED_CONTEXT_TOKENS
    return await context_window(spec.model, spec.provider, spec.context_tokens)


async def _instructions(spec: AgentSpec) -> str:
    if isinstance(spec.instructions, str):
        return spec.instructions
    try:
        text = await spec.instructions.call(ToolContext.current())
    except Exception as error:
        cause = "{type}: {message}".format_map(describe(error))
        raise NonRetryable(f"The agent's instructions failed: {cause}") from error
    if not isinstance(text, str):
        raise NonRetryable(f"The agent's instructions must be text, not a {type(text).__name__}.")
    return text


def _system_message(instructions: str, prompt: Prompt, memories: str) -> ChatMessage:
    parts = [instructions, _date_line(prompt, prompt.today), memories]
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
