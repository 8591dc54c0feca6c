"""A turn: the model and its tools take rounds until there is something to tell the user."""

from collections import Counter
from collections.abc import Awaitable, Callable

from highway_engine.agents import model
from highway_engine.agents.calls import Call, run_calls
from highway_engine.agents.chat import Chat, Stopped
from highway_engine.agents.model import Crowded, Move, Prompt, Spent, Written
from highway_engine.agents.spec import AgentSpec
from highway_engine.agents.state import Answer
from highway_engine.agents.transcript import Slot
from highway_engine.agents.window import clip, split, without_latest_input
from highway_engine.core.errors import StepFailed
from highway_engine.core.values import Json
from highway_engine.llm import MODEL_RETRY, ChatMessage, ModelRefused, Usage, spent_on

MAX_SAME_MISTAKES = 4


class Turn:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._state = chat.state
        self._rounds = 0
        self._tokens_before = _tokens(chat)
        self._mistakes: Counter[str] = Counter()
        self._stuck_on: str | None = None

    async def take(self) -> None:
        """If news arrives between rounds, the turn gives way to one that takes it into account."""
        chat = self._chat
        await self._catch_up()
        while not chat.stopped:
            slot, usage_before = chat.transcript.new_slot(), self._state.usage
            try:
                move = await chat.unless_stopped(self._next_move(slot))
            except Stopped:
                await self._recount(slot, usage_before)
                return await self._keep_text_shown(slot)
            except StepFailed as error:
                await self._recount(slot, usage_before)
                return await self._report(slot, error)

            await self._say(slot, move)
            if not move.plans:
                return await chat.answer(Answer("answered", move.message.content))

            met_goal = await self._use_tools(move)
            if met_goal and not chat.audience.wants_closing_words:
                return await chat.answer(Answer("answered", move.message.content))
            if chat.has_news and not chat.stopped:
                return None
        return await self._end_stopped()

    async def _catch_up(self) -> None:
        for doubt in [doubt for doubt in self._state.doubts if doubt.resolution]:
            self._state.doubts.remove(doubt)
            call = Call(self._chat, doubt.call, doubt.plan)
            self._state.window.append(await call.settle(doubt.resolution or {}))
        self._read_messages()

    def _read_messages(self) -> None:
        messages, self._state.unread = self._state.unread, []
        self._state.window += [ChatMessage("user", message.text) for message in messages]
        self._state.unanswered += messages
        for doubt in self._state.doubts:
            doubt.user_has_spoken |= bool(messages)

    async def _next_move(self, slot: Slot) -> Move:
        chat, state = self._chat, self._state
        while True:
            tokens = _tokens(chat)
            move = await chat.ctx.step(
                "model",
                model.consult,
                chat.spec,
                Prompt(state.window, state.summary, chat.timezone, slot.id),
                Spent(self._rounds, tokens - self._tokens_before, tokens, self._stuck_on),
                slot,
                retry=MODEL_RETRY,
                kind="model",
                logged_input={"message_id": slot.id, "messages": len(state.window)},
            )
            if not isinstance(move, Crowded):
                state.usage += move.usage
                return move
            await self._trim_window(move.cut, slot)

    async def _recount(self, slot: Slot, before: Usage) -> None:
        """A step that was stopped or failed has no result to say what it cost."""
        ctx = self._chat.ctx
        ctx.keep_patch_marker("count-unfinished-calls")
        spent = await ctx.step("count_tokens", spent_on, slot.id, kind="internal")
        self._state.usage = before + spent

    async def _trim_window(self, cut: int, slot: Slot) -> None:
        chat, state = self._chat, self._state
        dropped, kept = split(state.window, cut)
        state.summary = await ask_model(chat, "summarise", model.summarise, dropped, slot.id)
        state.window = kept
        chat.show("summary", state.summary)
        await chat.transcript.write_trim(dropped=len(dropped))

    async def _say(self, slot: Slot, move: Move) -> None:
        message, transcript = move.message, self._chat.transcript
        self._state.window.append(message)
        if move.clipped:
            await transcript.write_trim(clipped=move.clipped)
        await transcript.write(
            *map(slot.piece, move.unsent),
            slot.completed(
                "assistant",
                message.content,
                tool_calls=message.tool_calls,
                usage=move.usage,
                truncated=move.truncated,
            ),
        )
        if draft := message.draft:
            self._chat.show_tool(draft.tool, draft.arguments, draft.missing)

    async def _use_tools(self, move: Move) -> bool:
        """Run one round of calls, and say whether it met the agent's goal."""
        self._rounds += 1
        planned = zip(move.message.tool_calls, move.plans, strict=True)
        calls = [Call(self._chat, request, plan) for request, plan in planned]
        self._state.window += await run_calls(self._chat, calls, move.message.content)
        self._note_mistakes(calls)
        return any(call.met_goal for call in calls)

    def _note_mistakes(self, calls: list[Call]) -> None:
        errors = {call.mistake: call.error for call in calls if call.error}
        if not all(call.error for call in calls):
            self._mistakes.clear()
            return
        for mistake, error in errors.items():
            self._mistakes[mistake] += 1
            if self._mistakes[mistake] == MAX_SAME_MISTAKES:
                self._stuck_on = f"It was told: {clip(error['message'], 500)}"

    async def _keep_text_shown(self, slot: Slot) -> None:
        chat = self._chat
        text = await chat.transcript.text_shown(slot)
        if text:
            self._state.window.append(ChatMessage("assistant", text))
        await chat.transcript.write(slot.completed("assistant", text, stopped=True))
        await self._end_stopped(text)

    async def _end_stopped(self, text: str = "") -> None:
        self._read_messages()  # `stop` also holds for the messages before it
        self._state.window[-1].cut_short = "stopped"
        await self._chat.answer(Answer("stopped", text))

    async def _report(self, slot: Slot, error: StepFailed) -> None:
        if error.failure["code"] == ModelRefused.code:  # or every later turn would be declined too
            self._state.window = without_latest_input(self._state.window)
        self._state.window[-1].cut_short = "failed"
        await self._chat.transcript.write(
            slot.completed("assistant", str(error), error=error.failure)
        )
        await self._chat.answer(Answer("failed", str(error), error=error.failure))


async def ask_model(
    chat: Chat,
    name: str,
    write: Callable[[AgentSpec, Prompt], Awaitable[Written]],
    messages: list[ChatMessage],
    account: str = "",
) -> Json:
    """Have the model write something about these messages, out of the user's sight."""
    prompt = Prompt(messages, chat.state.summary, chat.timezone, account)
    shown = {"message_id": account or None, "messages": len(messages)}
    written = await chat.ctx.step(
        name, write, chat.spec, prompt, retry=MODEL_RETRY, kind="model", logged_input=shown
    )
    chat.state.usage += written.usage
    return written.value


def _tokens(chat: Chat) -> int:
    return chat.state.usage.input_tokens + chat.state.usage.output_tokens
