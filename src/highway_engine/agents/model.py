"""The steps that call the model.

Anything that depends on the agent's settings, the server's settings or the date is decided here,
inside a step, so that replay does not depend on it.
"""

from collections.abc import Iterator
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from highway_engine.agents.plans import CallPlan, plan_call, schema_of
from highway_engine.agents.spec import AgentSpec
from highway_engine.agents.window import clip, clip_to_fit, find_cut, with_turn_notes
from highway_engine.chat.events import Usage
from highway_engine.chat.writer import Delta, MessageRef, ReplyStream
from highway_engine.core.errors import LimitExceeded
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, encode
from highway_engine.llm import (
    BadReply,
    ChatMessage,
    ContextOverflow,
    ModelRefused,
    Reply,
    ToolSchema,
    call_llm,
    context_window,
    estimate_tokens,
    spent_by_this_step,
)
from highway_engine.tools import usable_tools

_LONGEST_REPLY_TOKENS = 4096
_LONGEST_SUMMARY_TOKENS = 600
_CHARACTERS_PER_TOKEN = 4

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

    @property
    def today(self) -> date:
        return current_step().engine.clock.steady.now().astimezone(ZoneInfo(self.timezone)).date()


class TurnProgress(msgspec.Struct):
    rounds: int
    turn_tokens: int
    chat_tokens: int
    stuck_on: str | None = None
    """The error of a call that the model keeps making."""


class ModelResponse(msgspec.Struct, tag="Move", omit_defaults=True):
    """What the model said, with a plan for each of its calls."""

    message: ChatMessage
    usage: Usage
    plans: list[CallPlan] = []
    unsent: list[Delta | None] = []
    truncated: bool = False
    clipped: int = 0
    """How many messages the model saw only in part."""


class WindowFull(msgspec.Struct, tag="Crowded"):
    """The model was not called, because the window must first be split at `cut`."""

    cut: int


class Completion(msgspec.Struct):
    value: Json
    usage: Usage = Usage()


async def respond(
    spec: AgentSpec, prompt: Prompt, progress: TurnProgress, ref: MessageRef
) -> ModelResponse | WindowFull:
    """Ask the model for its next reply, and stream that to the conversation."""
    _check_caps(spec, progress)
    spec, today = replace(spec, tools=await usable_tools(spec.tools)), prompt.today
    system = _system_message(spec, prompt, today)
    tools = [schema_of(tool) for tool in spec.offered_tools]
    messages = with_turn_notes(prompt.messages)

    async with ReplyStream(ref) as stream:
        for budget in _shrinking_budgets(spec, system, tools):
            if cut := find_cut(prompt.messages, budget):
                return WindowFull(cut)
            shown = clip_to_fit(messages, budget)
            try:
                reply = await _call(
                    spec,
                    prompt.account,
                    [system, *shown],
                    tools=tools,
                    timezone=prompt.timezone,
                    max_tokens=spec.max_tokens,
                    on_delta=stream.add,
                    on_discard=stream.discard,
                )
                break
            except ContextOverflow:
                stream.discard()

    if reply.tool_calls and progress.rounds >= spec.max_tool_rounds:
        raise _used_up("max_tool_rounds", spec.max_tool_rounds, "rounds of tools for this turn")
    # Workflow code gets only the text, and could not tell that it is incomplete.
    goes_to_code = ref.background and not (reply.tool_calls or spec.output)
    if goes_to_code and reply.truncated and spec.max_tokens is None:
        raise LimitExceeded(
            "The answer was cut short at the model's limit on its length. Ask for less, or set "
            "the agent's `max_tokens`, which also accepts an answer that it cuts."
        )
    # Guidance has already checked a guided call for made-up values.
    evidence = [system, *prompt.messages] if spec.grounding and not reply.draft else None
    plans = [plan_call(spec, call, evidence, today) for call in reply.tool_calls]
    clipped = sum(a is not b for a, b in zip(shown, messages, strict=True))
    return ModelResponse(reply.message, reply.usage, plans, stream.unsent, reply.truncated, clipped)


async def summarise(spec: AgentSpec, prompt: Prompt) -> Completion:
    """A summary of these messages and of the summary before them."""
    context = _context_tokens(spec)
    tokens = min(context // 8, _LONGEST_SUMMARY_TOKENS)
    reply = await _try_summary(spec, prompt, tokens)
    # A reasoning model may spend all of those tokens on thinking, so try again with more.
    if not reply.text or (reply.truncated and len(reply.text) < 2 * tokens):
        again = await _try_summary(spec, prompt, min(context // 4, _LONGEST_REPLY_TOKENS))
        reply = Reply(again.text or reply.text, usage=await spent_by_this_step(prompt.account))
    summary = clip(reply.text.strip(), tokens * _CHARACTERS_PER_TOKEN)
    return Completion(summary or prompt.summary, reply.usage)


async def _try_summary(spec: AgentSpec, prompt: Prompt, max_tokens: int) -> Reply:
    try:
        return await _complete_task(spec, prompt, SUMMARISE, max_tokens=max_tokens)
    except (BadReply, ContextOverflow, ModelRefused):
        return Reply()  # a window that can never be summarised would fail every later turn


async def write_output(spec: AgentSpec, prompt: Prompt) -> Completion:
    """The structured result of a conversation."""
    task = f"{_WRITE_OUTPUT} {_date_line(prompt, prompt.today)}"
    reply = await _complete_task(
        spec, prompt, task, output_schema=spec.output, max_tokens=spec.max_tokens
    )
    return Completion(reply.output, reply.usage)


async def _complete_task(spec: AgentSpec, prompt: Prompt, task: str, **options: Any) -> Reply:
    """Show the model a conversation as one document, so that it does not continue it.

    The task is given again at the end, or a small model invents more of the conversation.
    """
    system = ChatMessage("system", task)
    reminder = ChatMessage("user", f"</conversation>\n\n{task}")
    earlier = [ChatMessage("system", f"Earlier: {prompt.summary}")] if prompt.summary else []
    lines = [ChatMessage("user", _as_text(message)) for message in with_turn_notes(prompt.messages)]
    budgets = _shrinking_budgets(spec, system, [])
    while True:
        budget = next(budgets) - estimate_tokens([reminder])
        parts = earlier + clip_to_fit(lines, budget - estimate_tokens(earlier))
        document = ChatMessage("user", "\n".join(part.content for part in parts))
        text = f"<conversation>\n{clip_to_fit([document], budget)[0].content}\n{reminder.content}"
        try:
            return await _call(spec, prompt.account, [system, ChatMessage("user", text)], **options)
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
    spec: AgentSpec, system: ChatMessage, tools: list[ToolSchema]
) -> Iterator[int]:
    """The tokens left for messages, halved each time the provider reports an overflow."""
    context = _context_tokens(spec)
    for_reply = min(spec.max_tokens or min(context // 4, _LONGEST_REPLY_TOKENS), context // 2)
    budget = context - for_reply - estimate_tokens([system], tools)
    while budget >= 32:
        yield budget
        budget //= 2
    raise ContextOverflow(
        f"The instructions, tools and latest message do not fit into {context:,} tokens. "
        "Shorten them, or raise the agent's `context_tokens`."
    )


def _context_tokens(spec: AgentSpec) -> int:
    return context_window(spec.model, spec.provider, spec.context_tokens)


def _check_caps(spec: AgentSpec, progress: TurnProgress) -> None:
    if progress.stuck_on:
        raise LimitExceeded(
            f"The model kept making a call that fails, so the turn was ended. {progress.stuck_on}"
        )
    if spec.max_chat_tokens and progress.chat_tokens >= spec.max_chat_tokens:
        raise _used_up("max_chat_tokens", spec.max_chat_tokens, "tokens for this chat")
    if spec.max_turn_tokens and progress.turn_tokens >= spec.max_turn_tokens:
        raise _used_up("max_turn_tokens", spec.max_turn_tokens, "tokens for this turn")


def _used_up(setting: str, cap: int, what: str) -> LimitExceeded:
    return LimitExceeded(f"The agent has used up its {cap:,} {what} (`{setting}`).")


def _system_message(spec: AgentSpec, prompt: Prompt, today: date) -> ChatMessage:
    parts = [spec.instructions, _date_line(prompt, today)]
    if prompt.summary:
        parts.append(f"Earlier in this conversation: {prompt.summary}")
    return ChatMessage("system", "\n\n".join(filter(None, parts)))


def _date_line(prompt: Prompt, today: date) -> str:
    return f"Today is {today:%A}, {today}. The user's time zone is {prompt.timezone}."


def _as_text(message: ChatMessage) -> str:
    calls = [f"[calls {c.name} with {encode(c.arguments).decode()}]" for c in message.tool_calls]
    speaker = f"Result of {message.name}" if message.role == "tool" else message.role.title()
    return " ".join(filter(None, [f"{speaker}:", message.content, *calls]))
