"""A turn: the model and its tools alternate until there is something to tell the user."""

from collections import Counter
from collections.abc import Awaitable, Callable

from highway_engine.agents import model
from highway_engine.agents.active_chat import ActiveChat, Stopped
from highway_engine.agents.calls import CallRunner, run_calls
from highway_engine.agents.model import Completion, ModelResponse, Prompt, TurnProgress, WindowFull
from highway_engine.agents.spec import AgentSpec
from highway_engine.agents.window import clip, split, without_latest_input
from highway_engine.chat.events import Usage
from highway_engine.chat.parts import Part, Text
from highway_engine.chat.protocol import SUMMARY, TurnResult
from highway_engine.chat.writer import MessageRef
from highway_engine.core.errors import StepFailed
from highway_engine.core.values import Json
from highway_engine.llm import MODEL_RETRY, ChatMessage, ModelRefused, spent_on

MAX_REPEATED_FAILURES = 4


class Turn:
    def __init__(self, chat: ActiveChat) -> None:
        self._chat = chat
        self._state = chat.state
        self._rounds = 0
        self._tokens_before = chat.state.tokens_used
        self._failures: Counter[str] = Counter()
        self._stuck_on: str | None = None

    async def take(self) -> None:
        """If new input arrives between rounds, this returns early, and the next turn reads it."""
        chat = self._chat
        await self._read_resolutions()
        self._read_messages()
        while not chat.stopped:
            reply, usage_before = chat.writer.new_message(), self._state.usage
            try:
                response = await chat.unless_stopped(self._call_model(reply))
            except Stopped:
                await self._count_unfinished_call(reply, usage_before)
                return await self._keep_streamed_text(reply)
            except StepFailed as error:
                await self._count_unfinished_call(reply, usage_before)
                return await self._end_failed(reply, error)

            await self._write_reply(reply, response)
            if not response.plans:
                return await chat.end_turn(TurnResult("answered", response.message.content))

            met_goal = await self._run_tools(response)
            if met_goal and not chat.audience.wants_final_reply:
                return await chat.end_turn(TurnResult("answered", response.message.content))
            if chat.has_new_input and not chat.stopped:
                return None
        return await self._end_stopped()

    async def _read_resolutions(self) -> None:
        state = self._state
        resolved = [(each, each.resolution) for each in state.unknown_outcomes if each.resolution]
        for unknown, resolution in resolved:
            state.unknown_outcomes.remove(unknown)
            call = CallRunner(self._chat, unknown.call, unknown.plan)
            state.window.append(await call.resolve(resolution))

    def _read_messages(self) -> None:
        messages, self._state.unread = self._state.unread, []
        self._state.window += [ChatMessage("user", message.text) for message in messages]
        self._state.unanswered += messages
        for unknown in self._state.unknown_outcomes:
            unknown.user_has_spoken |= bool(messages)

    async def _call_model(self, reply: MessageRef) -> ModelResponse:
        chat, state = self._chat, self._state
        while True:
            tokens = state.tokens_used
            response = await chat.ctx.step(
                "model",
                model.respond,
                chat.spec,
                Prompt(state.window, state.summary, chat.timezone, reply.id),
                TurnProgress(self._rounds, tokens - self._tokens_before, tokens, self._stuck_on),
                reply,
                retry=MODEL_RETRY,
                kind="model",
                logged_input={"message_id": reply.id, "messages": len(state.window)},
            )
            if not isinstance(response, WindowFull):
                state.usage += response.usage
                return response
            await self._trim_window(response.cut, reply)

    async def _count_unfinished_call(self, reply: MessageRef, before: Usage) -> None:
        """A model step that was stopped or failed returned no usage, so look that up."""
        ctx = self._chat.ctx
        ctx.keep_patch_marker("count-unfinished-calls")
        spent = await ctx.step("count_tokens", spent_on, reply.id, kind="internal")
        self._state.usage = before + spent

    async def _trim_window(self, cut: int, reply: MessageRef) -> None:
        chat, state = self._chat, self._state
        dropped, kept = split(state.window, cut)
        state.summary = await ask_model(chat, "summarise", model.summarise, dropped, reply.id)
        state.window = kept
        chat.set_variable(SUMMARY, state.summary)
        await chat.writer.write_window_trimmed(dropped=len(dropped))

    async def _write_reply(self, reply: MessageRef, response: ModelResponse) -> None:
        message, writer = response.message, self._chat.writer
        self._state.window.append(message)
        if response.clipped:
            await writer.write_window_trimmed(clipped=response.clipped)
        parts: list[Part] = [Text(message.content), *message.tool_calls]
        await writer.write(
            *map(reply.delta, response.unsent),
            reply.completed("assistant", parts, usage=response.usage, truncated=response.truncated),
        )
        if draft := message.draft:
            self._chat.set_tool_data(draft.tool, draft.arguments, draft.missing)

    async def _run_tools(self, response: ModelResponse) -> bool:
        """Run one round of calls, and return whether it met the agent's goal."""
        self._rounds += 1
        planned = zip(response.message.tool_calls, response.plans, strict=True)
        calls = [CallRunner(self._chat, request, plan) for request, plan in planned]
        self._state.window += await run_calls(self._chat, calls, response.message.content)
        self._count_failures(calls)
        return any(call.met_goal for call in calls)

    def _count_failures(self, calls: list[CallRunner]) -> None:
        errors = {call.failure_key: call.error for call in calls if call.error}
        if not all(call.error for call in calls):
            self._failures.clear()
            return
        for key, error in errors.items():
            self._failures[key] += 1
            if self._failures[key] == MAX_REPEATED_FAILURES:
                self._stuck_on = f"It was told: {clip(error['message'], 500)}"

    async def _keep_streamed_text(self, reply: MessageRef) -> None:
        writer = self._chat.writer
        text = await writer.streamed_text(reply)
        if text:
            self._state.window.append(ChatMessage("assistant", text))
        await writer.write(reply.completed("assistant", [Text(text)], stopped=True))
        await self._end_stopped(text)

    async def _end_stopped(self, text: str = "") -> None:
        self._read_messages()  # `stop` also applies to the messages before it
        self._state.window[-1].cut_short = "stopped"
        await self._chat.end_turn(TurnResult("stopped", text))

    async def _end_failed(self, reply: MessageRef, error: StepFailed) -> None:
        if error.failure["code"] == ModelRefused.code:  # or every later turn would be refused too
            self._state.window = without_latest_input(self._state.window)
        self._state.window[-1].cut_short = "failed"
        await self._chat.writer.write(
            reply.completed("assistant", [Text(str(error))], error=error.failure)
        )
        await self._chat.end_turn(TurnResult("failed", str(error), error=error.failure))


async def ask_model(
    chat: ActiveChat,
    step_name: str,
    function: Callable[[AgentSpec, Prompt], Awaitable[Completion]],
    messages: list[ChatMessage],
    account: str = "",
) -> Json:
    """Have the model write something about these messages. It is not added to the transcript."""
    prompt = Prompt(messages, chat.state.summary, chat.timezone, account)
    logged = {"message_id": account or None, "messages": len(messages)}
    completion = await chat.ctx.step(
        step_name, function, chat.spec, prompt, retry=MODEL_RETRY, kind="model", logged_input=logged
    )
    chat.state.usage += completion.usage
    return completion.value
