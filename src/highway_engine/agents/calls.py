"""Tool calls: approved if need be, run side by side, and each answered exactly once."""

from collections.abc import Awaitable

from msgspec.structs import replace

from highway_engine import tools
from highway_engine.agents.chat import Chat, NotRun, Stopped
from highway_engine.agents.consent import Consent
from highway_engine.agents.delegation import Delegation
from highway_engine.agents.plans import Plan
from highway_engine.agents.results import Result, as_json, use_tool
from highway_engine.agents.state import Answer, Doubt
from highway_engine.core.errors import EngineError, Failure, OutcomeUnknown, describe
from highway_engine.core.values import JsonObject
from highway_engine.llm import ChatMessage, ToolCall

_UNKNOWN = (
    "The outcome of {} is unknown: it was cut off, and may or may not have taken effect. "
    "It will not be run again by itself. An operator can find out what happened."
)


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
        self.error: Failure | None = None

    @property
    def mistake(self) -> str:
        """What a model that fails like this again is repeating. All refusals are alike."""
        if self._plan.complaint:
            return "refused"
        return as_json([self._request.name, self._request.arguments])

    @property
    def question(self) -> Answer | None:
        """What this call is waiting to hear from the user, if anything."""
        return self._asker.question if self._asker else None

    async def answer(self) -> ChatMessage:
        """The message that answers the model's request, whatever becomes of the call."""
        call_id, name = self._request.id, self._request.name
        result = await self._result_of(self._perform())
        self.error = result.error
        if not result.excerpt:
            await self._chat.transcript.write(result.line(self._slot, call_id, name))
        content = result.for_model
        if self._arguments != self._request.arguments:
            edited = as_json(self._arguments)
            content = f'{{"arguments_as_edited_by_the_user":{edited},"result":{content}}}'
        if self._plan.confirm or self._plan.meets_goal or not self._plan.repeatable:
            self._chat.add_actions([{"tool": name, "result": content}])
        return ChatMessage(
            "tool", content, tool_call_id=call_id, name=name, is_error=bool(result.error)
        )

    async def settle(self, resolution: JsonObject) -> ChatMessage:
        """The message that tells everyone how a call with an unknown outcome really ended."""
        result = await self._result_of(self._follow(resolution))
        notice = (
            f"An operator has looked into the {self._request.name} call whose outcome was unknown. "
            f"It {'failed' if result.error else 'succeeded'}: {result.for_model}"
        )
        await self._chat.transcript.write_notice(notice, result.error)
        return ChatMessage("user", f"[A notice to pass on to the user] {notice}", name="notice")

    async def _perform(self) -> Result:
        chat, plan, name = self._chat, self._plan, self._request.name
        if plan.action == "finish":
            return Result(self._arguments)
        if plan.action == "unknown":
            raise NotRun("unknown_tool", plan.complaint)
        known = {key: value for key, value in self._arguments.items() if key not in plan.missing}
        chat.show_tool(name, known, plan.missing)
        if plan.action == "refuse":
            raise NotRun("invalid_arguments", plan.complaint)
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
            return Result(await self._asker.run(self._tool_call()))
        if plan.confirm or not plan.repeatable:
            return await self._run()  # once begun, it is seen through
        return await chat.unless_stopped(self._run())

    async def _follow(self, resolution: JsonObject) -> Result:
        if resolution["outcome"] == "retry":
            return await self._run()
        if resolution["outcome"] == "completed":
            return self._remember(Result(resolution["output"]))
        raise NotRun("resolved_as_failed", resolution["comment"] or "It did not take effect.")

    async def _run(self) -> Result:
        ctx, call, planned = self._chat.ctx, self._tool_call(), self._plan.repeatable
        result = await tools.call_tool(ctx, call, use_tool, self._slot, was_repeatable=planned)
        return self._remember(result)

    def _remember(self, result: Result) -> Result:
        spec, state = self._chat.spec, self._chat.state
        if not result.excerpt:
            state.results = tools.remember(
                state.results, spec.tools, self._tool_call(), result.value
            )
        return result

    async def _result_of(self, work: Awaitable[Result]) -> Result:
        chat = self._chat
        try:
            result = await work
        except OutcomeUnknown as error:
            ran = replace(self._request, arguments=self._arguments)
            chat.add_doubt(Doubt(error.step_id, ran, self._plan))
            notice = _UNKNOWN.format(ran.name)
            await chat.transcript.write_notice(notice, error.failure)
            return Result.failed(error.failure | {"message": f"{notice} Details: {error}"})
        except EngineError as error:
            return Result.failed(describe(error))
        self.met_goal = self._plan.meets_goal
        chat.closing |= self.met_goal
        return result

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
        await chat.until(lambda: all(task.done() for task in running) or must_ask())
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
