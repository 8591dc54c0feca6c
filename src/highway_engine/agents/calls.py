"""Tool calls: approved if need be, run side by side, and each answered exactly once."""

import asyncio
from collections.abc import Awaitable

import msgspec
from msgspec.structs import replace

from highway_engine import tools
from highway_engine.agents.chat import Chat, NotRun, Stopped
from highway_engine.agents.consent import Consent
from highway_engine.agents.delegation import Delegation
from highway_engine.agents.plans import Plan
from highway_engine.agents.state import Answer, Doubt
from highway_engine.agents.window import clip
from highway_engine.core.errors import EngineError, Failure, OutcomeUnknown, describe
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.llm import ChatMessage, ToolCall

LONGEST_RESULT = 100_000
"""The characters of one result that a model is shown. The transcript has all of them."""

_UNKNOWN = (
    "The outcome of {} is unknown: it was cut off, and may or may not have taken effect. "
    "It will not be run again by itself. An operator can find out what happened."
)


class Result(msgspec.Struct):
    content: str
    error: Failure | None = None


class Call:
    """One call, from the model's request to its result."""

    def __init__(self, chat: Chat, request: ToolCall, plan: Plan) -> None:
        self._chat = chat
        self._request = request
        self._plan = plan
        self._arguments = request.arguments
        self._slot = chat.transcript.new_slot()
        self._asker: Consent | Delegation | None = None
        self.met_goal = False

    @property
    def question(self) -> Answer | None:
        """What this call is waiting to hear from the user, if anything."""
        return self._asker.question if self._asker else None

    async def answer(self) -> ChatMessage:
        """The message that answers the model's request, whatever becomes of the call."""
        call_id, name = self._request.id, self._request.name
        result = await self._result_of(self._perform())
        await self._chat.transcript.write(
            self._slot.completed(
                "tool", result.content, tool_call_id=call_id, name=name, error=result.error
            )
        )
        content = clip(result.content, LONGEST_RESULT)
        if self._arguments != self._request.arguments:
            edited = _as_json(self._arguments)
            content = f'{{"arguments_as_edited_by_the_user":{edited},"result":{content}}}'
        return ChatMessage(
            "tool", content, tool_call_id=call_id, name=name, is_error=bool(result.error)
        )

    async def settle(self, resolution: JsonObject) -> ChatMessage:
        """The message that tells everyone how a call with an unknown outcome really ended."""
        result = await self._result_of(self._follow(resolution))
        content = clip(result.content, LONGEST_RESULT)
        notice = (
            f"An operator has looked into the {self._request.name} call whose outcome was unknown. "
            f"It {'failed' if result.error else 'succeeded'}: {content}"
        )
        await self._chat.transcript.write_notice(notice)
        return ChatMessage("user", f"[Notice from the system, to pass on to the user] {notice}")

    async def _perform(self) -> Json:
        chat, plan, name = self._chat, self._plan, self._request.name
        if plan.action == "finish":
            return self._arguments
        if chat.spec.tool(name):
            known = {k: v for k, v in self._arguments.items() if k not in plan.missing}
            chat.show_tool(name, known, plan.missing)
        if plan.action == "refuse":
            raise NotRun("invalid_call", plan.complaint)
        if chat.stopped:
            raise Stopped

        doubts = [doubt for doubt in chat.state.doubts if doubt.call.name == name]
        if not all(doubt.user_has_spoken for doubt in doubts):
            raise NotRun("not_repeated", f"{_UNKNOWN.format(f'the last {name}')} Tell the user.")
        if plan.confirm or doubts:
            self._asker = Consent(chat)
            self._arguments = await self._asker.obtain(self._tool_call(), in_doubt=bool(doubts))

        if plan.action == "delegate":
            self._asker = Delegation(chat)
            return await self._asker.run(self._tool_call())
        if plan.confirm or not plan.repeatable:
            return await self._run()  # once begun, it is seen through
        return await chat.unless_stopped(self._run())

    async def _follow(self, resolution: JsonObject) -> Json:
        if resolution["outcome"] == "retry":
            return await self._run()
        if resolution["outcome"] == "completed":
            return resolution["output"]
        raise NotRun("resolved_as_failed", resolution["comment"] or "It did not take effect.")

    async def _run(self) -> Json:
        chat, call = self._chat, self._tool_call()
        result = await tools.call_tool(chat.ctx, call)
        chat.state.results = tools.remember(chat.state.results, chat.spec.tools, call, result)
        return result

    async def _result_of(self, work: Awaitable[Json]) -> Result:
        chat = self._chat
        try:
            value = await work
        except OutcomeUnknown as error:
            ran = replace(self._request, arguments=self._arguments)
            chat.add_doubt(Doubt(error.step_id, ran, self._plan))
            failure: Failure = {**error.failure, "message": _UNKNOWN.format(ran.name)}
            await chat.transcript.write_notice(failure["message"], failure)
        except EngineError as error:
            failure = describe(error)
        else:
            self.met_goal = self._plan.meets_goal
            chat.closing |= self.met_goal
            return Result(_as_json(value))
        return Result(_as_json({"error": failure["message"], "code": failure["code"]}), failure)

    def _tool_call(self) -> tools.ToolCall:
        chat, name = self._chat, self._request.name
        # A deploy may have removed the tool. Its finished calls still replay; a new one fails.
        tool = chat.spec.tool(name) or tools.ToolSpec(name, repeatable=self._plan.repeatable)
        return tools.ToolCall(
            tool, self._arguments, chat.state.results, chat.timezone, id=self._request.id
        )


async def run_calls(chat: Chat, calls: list[Call], preamble: str) -> list[ChatMessage]:
    """The results of one round, in the order of its calls.

    Whenever all that is left is waiting for the user, they get the word.
    """
    running = {chat.start(call.answer()): call for call in calls}
    asked: list[Answer] = []

    def questions() -> list[Answer]:
        waiting = [call.question for task, call in running.items() if not task.done()]
        return [question for question in waiting if question] if all(waiting) else []

    def must_ask() -> bool:
        now = questions()
        return bool(now and (now != asked or chat.state.unanswered or chat.user_left))

    while True:
        await chat.until(lambda: all(map(asyncio.Task.done, running)) or must_ask())
        if not (asked := questions()):
            return [task.result() for task in running]
        if chat.user_left:
            chat.stop()
        else:
            await chat.answer(_together(asked, preamble), mid_turn=True)
            preamble = ""


def _together(questions: list[Answer], preamble: str) -> Answer:
    keys = tuple(key for question in questions for key in question.approval_keys)
    said = [question.text for question in questions if question.text]
    text = "\n\n".join(said) or preamble or "Please approve or reject this before I go on."
    return Answer("waiting" if keys else questions[0].status, text, keys, questions[0].error)


def _as_json(value: Json) -> str:
    return encode(value).decode()
