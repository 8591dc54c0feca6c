"""One reply of a model, on its way from the step to the transcript and the window."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from highway_engine.agents import model
from highway_engine.agents.active_chat import ActiveChat, Retried, Stopped
from highway_engine.agents.callback import Callback
from highway_engine.agents.history import first_id
from highway_engine.agents.hooks import LEFT_OUT, Rewritten
from highway_engine.agents.model import Completion, Prompt, WindowFull
from highway_engine.agents.model_step import ModelOptions, ModelResponse, TurnProgress, respond
from highway_engine.agents.window import split
from highway_engine.chat.parts import Part, Text
from highway_engine.chat.writer import MessageRef
from highway_engine.core.errors import StepFailed
from highway_engine.llm import MODEL_RETRY, ChatMessage, Usage, spent_on


class WindowChanged(Exception):
    """The loop must start afresh, since what it has made of `turn.messages` is out of date."""


class InputRefused(Exception):
    """A hook has refused the user's message. Its text is the reply."""


class PendingReply:
    def __init__(self, chat: ActiveChat, options: ModelOptions) -> None:
        self._chat = chat
        self._options = options
        self._usage = Usage()
        self.ref = chat.writer.new_message()

    async def receive(self, progress: TurnProgress) -> ModelResponse:
        """Raises Stopped, StepFailed or one of the above. The tokens are counted in any case."""
        chat = self._chat
        try:
            response = await self._ask_as_often_as_told(progress)
        except (Stopped, StepFailed):
            chat.ctx.keep_patch_marker("count-unfinished-calls")
            await self._count_unfinished()
            raise
        finally:
            chat.state.usage += self._usage
        if not self._options.aside:
            await write_reply(chat, self.ref, response)
        return response

    async def keep_streamed_text(self) -> str:
        """End a stopped reply with the text that the user has seen of it."""
        if self._options.aside:
            return ""
        writer = self._chat.writer
        text = await writer.streamed_text(self.ref)
        if text:
            self._chat.state.window.append(ChatMessage("assistant", text, id=self.ref.id))
        await writer.write(self.ref.completed("assistant", [Text(text)], stopped=True))
        return text

    async def _ask_as_often_as_told(self, progress: TurnProgress) -> ModelResponse:
        while True:
            with suppress(Retried):
                return await self._chat.unless_stopped(self._ask(progress), or_retried=True)
            await self._count_unfinished()
            await self._chat.writer.write(self.ref.delta(None))

    async def _count_unfinished(self) -> None:
        """A step that was cut off returned no usage, so look that up."""
        ctx = self._chat.ctx
        self._usage = await ctx.step("count_tokens", spent_on, self.ref.id, kind="internal")

    async def _ask(self, progress: TurnProgress) -> ModelResponse:
        chat, state, ref = self._chat, self._chat.state, self.ref
        client_tools = chat.spec.client_tools(state.client_tools)
        budget: int | None = None
        while True:
            messages = [*state.window]
            response = await chat.ctx.step(
                "model",
                respond,
                chat.spec,
                Prompt(messages, state.summary, chat.timezone, ref.id, client_tools, budget),
                progress,
                ref,
                self._options,
                retry=MODEL_RETRY,
                kind="model",
                logged_input={"message_id": ref.id, "messages": len(messages)},
            )
            for message in messages:
                message.unchecked = False
            match response:
                case ModelResponse():
                    self._usage += response.usage
                    state.mcp_tools |= response.mcp_tools
                    return response
                case WindowFull(drops_summary=True):
                    chat.set_summary("")
                case WindowFull(cut, budget):
                    self._usage += await trim_window(chat, cut, ref)
                case Rewritten(texts, refusal):
                    for index, text in texts.items():
                        _rewrite(messages[index], text)
                    if refusal is not None:
                        raise InputRefused(refusal)
            if self._options.function:
                raise WindowChanged


def _rewrite(message: ChatMessage, text: str) -> None:
    message.content, message.raw = text, None
    if text == LEFT_OUT:
        message.attachments = []


async def write_reply(chat: ActiveChat, ref: MessageRef, response: ModelResponse) -> None:
    message, writer = response.message, chat.writer
    message.id = ref.id
    chat.state.window.append(message)
    if response.clipped:
        await writer.write_window_trimmed(clipped=response.clipped)
    parts: list[Part] = [Text(message.content), *message.tool_calls]
    await writer.write(
        *map(ref.delta, response.unsent),
        ref.completed("assistant", parts, usage=response.usage, truncated=response.truncated),
    )
    if draft := message.draft:
        chat.set_tool_data(draft.tool, draft.arguments, draft.missing)


async def trim_window(chat: ActiveChat, cut: int, reply: MessageRef | None = None) -> Usage:
    """Replace the window's messages before `cut` with a summary, and return what that cost."""
    dropped, _ = split(chat.state.window, cut)
    summary = await summarise(chat, dropped, reply)
    _, chat.state.window = split(chat.state.window, cut)
    chat.state.first_message_id = first_id(chat.state.window)
    chat.save_view()
    await chat.writer.write_window_trimmed(dropped=len(dropped))
    return summary.usage


async def summarise(
    chat: ActiveChat, messages: list[ChatMessage], reply: MessageRef | None = None
) -> Completion:
    """Add these messages to the chat's summary. `reply` is the one that waits for that, if any."""
    code = chat.code
    if code.loop and not code.summarise:  # its conversation must not go to a model of our choice
        return Completion(chat.state.summary)
    function = Callback.of(code.summarise) if callable(code.summarise) else None
    account = reply.id if reply else ""
    summary = await ask_model(
        chat, "summarise", model.summarise, messages, account, function, reply
    )
    chat.set_summary(summary.value)
    return summary


async def ask_model(
    chat: ActiveChat,
    step_name: str,
    step: Callable[..., Awaitable[Completion]],
    messages: list[ChatMessage],
    account: str = "",
    *args: object,
) -> Completion:
    """Have the model write something about these messages. It is not added to the transcript."""
    prompt = Prompt(messages, chat.state.summary, chat.timezone, account)
    logged = {"message_id": account or None, "messages": len(messages)}
    return await chat.ctx.step(
        step_name,
        step,
        chat.spec,
        prompt,
        *args,
        retry=MODEL_RETRY,
        kind="model",
        logged_input=logged,
    )
