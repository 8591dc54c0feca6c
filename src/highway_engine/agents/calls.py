"""Runs a tool call: it is approved if need be, and gets exactly one result."""

from collections.abc import Awaitable
from typing import NamedTuple

from msgspec.structs import replace

from highway_engine import tools
from highway_engine.agents import history
from highway_engine.agents.active_chat import ActiveChat, NotRun, Stopped
from highway_engine.agents.approval import CallApproval
from highway_engine.agents.callback import Callback
from highway_engine.agents.client_calls import ClientCall
from highway_engine.agents.delegation import Delegation
from highway_engine.agents.fan_out import FanOut
from highway_engine.agents.plans import CallPlan
from highway_engine.agents.results import ToolOutput, as_json, use_tool
from highway_engine.agents.rewind import recorded_result
from highway_engine.agents.state import (
    ApprovalTerms,
    ApprovedCall,
    DeferredCall,
    DoneCall,
    RoleRequest,
    UnknownOutcome,
)
from highway_engine.agents.team import path_after
from highway_engine.chat.parts import ToolCall
from highway_engine.chat.protocol import TurnResult
from highway_engine.core.errors import EngineError, Failure, OutcomeUnknown, describe
from highway_engine.core.events import StepResolved
from highway_engine.core.redaction import redact_context
from highway_engine.core.values import JsonObject, decode
from highway_engine.llm import ChatMessage
from highway_engine.llm.markers import HANDED_OVER

_UNKNOWN = (
    "The outcome of {} is unknown: it was cut off, and may or may not have taken effect. "
    "It will not be run again by itself. An operator can find out what happened."
)
_PENDING = (
    "This call has not run yet: the {} must approve it first, which may take a while. Tell the "
    "user, and do not call it again. You will be told the outcome."
)


class _Pending(Exception):
    """The call has been deferred."""

    def __init__(self, request: RoleRequest) -> None:
        note = _PENDING.format(request.role)
        self.output = ToolOutput({"status": "pending", "approver": request.role, "note": note})


class CallOptions(NamedTuple):
    """What a loop asked of `Turn.call_tool`."""

    function: Callback | None = None
    confirm: bool = False
    repeatable: bool | None = None
    parameters: JsonObject | None = None
    output: ToolOutput | None = None
    """The result, if there is nothing to run."""

    def applied_to(self, plan: CallPlan) -> CallPlan:
        repeatable = plan.repeatable and not self.confirm
        return replace(
            plan,
            action="function" if self.function else plan.action,
            confirm=plan.confirm or self.confirm,
            repeatable=repeatable if self.repeatable is None else self.repeatable,
        )


class CallRunner:
    """Takes one tool call from the model's request to its result."""

    def __init__(
        self, chat: ActiveChat, request: ToolCall, plan: CallPlan, options: CallOptions
    ) -> None:
        self._chat = chat
        self._request = request
        self._plan = options.applied_to(plan)
        self._options = options
        self._arguments = request.arguments
        self._result_ref = chat.writer.new_message()
        self._waiting_on: CallApproval | ClientCall | Delegation | FanOut | None = None
        self._editor = "user"
        self._was_done = False
        self.met_goal = False
        self.error: Failure | None = None

    @property
    def failure_key(self) -> str:
        """Equal for calls that count as the same mistake: identical ones, and all refused ones."""
        if self._plan.refusal:
            return "refused"
        return as_json([self._request.name, self._request.arguments])

    @property
    def question(self) -> TurnResult | None:
        """What this call needs from the user before it can go on, if anything."""
        return self._waiting_on.question if self._waiting_on else None

    async def run(self) -> tuple[ToolOutput, ChatMessage | None]:
        """The result, for the loop and for the window. A failure or a refusal is a result too."""
        call_id, name = self._request.id, self._request.name
        output = await self._output_of(self._follow_plan())
        if output.deferred:
            return output, None
        self.error = output.error
        if not output.excerpt:
            await self._chat.writer.write(output.as_event(self._result_ref, call_id, name))
        content = output.for_model
        if self._was_done:
            content = f'{{"already_done_and_not_repeated":true,"result":{content}}}'
        if self._arguments != self._request.arguments:
            content = self._with_edits(content)
        if self._plan.confirm or self._plan.meets_goal or not self._plan.repeatable:
            # A parent reads these within a result, where `on_tool_error` would not see them.
            hidden = output.error if self._chat.spec.on_tool_error else None
            shown = as_json({"code": hidden["code"]}) if hidden else content
            self._chat.add_actions([{"tool": name, "result": shown}])
        result = ChatMessage("tool", content, tool_call_id=call_id, name=name, raw=output.raw)
        result.is_error, result.attachments = bool(output.error), output.attachments
        result.id, result.unchecked = self._result_ref.id, result.is_error
        return replace(output, excerpt=content), result

    async def resolve(self, resolution: StepResolved) -> ChatMessage:
        """Tell the user how a call with an unknown outcome ended, and return that for the model."""
        output = await self._output_of(self._follow_resolution(resolution))
        notice = (
            f"An operator has looked into the {self._request.name} call whose outcome was unknown. "
            f"It {'failed' if output.error else 'succeeded'}: {output.for_model}"
        )
        await self._chat.writer.write_notice(notice, output.error, self._request.id)
        return history.notice(notice)

    async def resume(self, deferred: DeferredCall) -> None:
        """In the background: wait for the role, run the call, and leave a notice of the outcome."""
        chat, name = self._chat, self._request.name
        output = await self._output_of(self._follow_decisions(deferred))
        chat.state.deferred.remove(deferred)
        content = output.for_model
        if self._arguments != self._request.arguments:
            content = self._with_edits(content)
        subject = f"The {name} call with {as_json(self._request.arguments)}"
        if output.error:
            notice = f"{subject}, which waited for the {deferred.request.role}, failed: {content}"
        else:
            notice = f"{subject} was approved by the {deferred.request.role}. Result: {content}"
        chat.add_actions([{"tool": name, "result": content}])
        is_final = self._plan.action == "run" or output.error
        await chat.writer.write_notice(notice, output.error, self._request.id if is_final else None)
        chat.state.notices.append(replace(history.notice(notice), attachments=output.attachments))

    def _with_edits(self, content: str) -> str:
        key = as_json(f"arguments_as_edited_by_the_{self._editor}")
        return f'{{{key}:{as_json(self._arguments)},"result":{content}}}'

    async def _follow_plan(self) -> ToolOutput:
        chat, plan, name = self._chat, self._plan, self._request.name
        if self._options.output:
            return self._options.output
        if plan.action == "finish":
            return ToolOutput(self._arguments)
        if plan.action == "unknown":
            raise NotRun("unknown_tool", plan.refusal)
        known = {key: value for key, value in self._arguments.items() if key not in plan.missing}
        chat.set_tool_data(name, known, plan.missing)
        if plan.action == "refuse":
            raise NotRun("invalid_arguments", plan.refusal)
        if chat.stopped:
            raise Stopped

        if done := self._done_before():
            return await self._recorded(done)
        if plan.action == "client":
            self._waiting_on = ClientCall(chat, self._request)
            return await self._waiting_on.run()

        unknown = [each for each in chat.state.unknown_outcomes if each.call.name == name]
        if not all(each.user_has_spoken for each in unknown):
            raise NotRun("not_repeated", f"{_UNKNOWN.format(f'the last {name}')} Tell the user.")
        if (plan.confirm or unknown) and not self._take_approved():
            is_editable = not self._options.function or bool(self._options.parameters)
            await self._obtain_approval(ApprovalTerms(plan.has_rules, bool(unknown), is_editable))

        if plan.action == "handoff":
            chat.hand_off(path_after(plan.handed_to, name))
            return ToolOutput({HANDED_OVER: "You are now that agent. Go on from here."})
        if plan.action == "delegate":
            return ToolOutput(await self._delegate())
        if plan.confirm or not plan.repeatable:
            return await self._call_tool()  # `stop` does not interrupt it
        return await chat.unless_stopped(self._call_tool())

    async def _delegate(self) -> JsonObject:
        spec, call = self._chat.spec_at(self._plan.handed_to), self._tool_call()
        if isinstance(items := call.arguments.get(call.tool.for_each), list):
            self._waiting_on = FanOut(self._chat, spec)
            return await self._waiting_on.run(call, items)
        self._waiting_on = Delegation(self._chat, spec)
        return await self._waiting_on.run(call)

    async def _obtain_approval(self, terms: ApprovalTerms) -> None:
        chat = self._chat
        if same := next((d for d in chat.state.deferred if self._is_same(d.call)), None):
            raise _Pending(same.request)
        approval = self._waiting_on = CallApproval(chat, self._tool_call(), terms)
        request = await approval.obtain()
        self._arguments, self._editor = approval.call.arguments, approval.editor
        if request:
            call, parameters = self._as_approved(), self._options.parameters
            chat.state.deferred.append(DeferredCall(call, self._plan, terms, request, parameters))
            follow_deferred(chat, chat.state.deferred[-1])
            raise _Pending(request)

    async def _follow_decisions(self, deferred: DeferredCall) -> ToolOutput:
        chat = self._chat
        approval = CallApproval(chat, self._tool_call(), deferred.terms)
        request: RoleRequest | None = deferred.request
        while request:
            deferred.request, deferred.call = request, self._as_approved()
            chat.set_acting(False)
            decision = await approval.decision_on(request)
            chat.set_acting(True)
            request = await approval.go_on(request, decision)
            self._arguments, self._editor = approval.call.arguments, approval.editor
        if self._plan.action == "run":
            return await self._call_tool()
        chat.state.approved.append(ApprovedCall(self._as_approved(), self._plan))
        self._plan = replace(self._plan, meets_goal=False)
        again = f"It has not run yet. Call {self._request.name} again now, with these arguments."
        return ToolOutput({"status": "approved", "note": again, "arguments": self._arguments})

    def _take_approved(self) -> bool:
        approved = self._chat.state.approved
        if same := next((each for each in approved if self._is_same(each.call)), None):
            approved.remove(same)
        return same is not None

    def _is_same(self, call: ToolCall) -> bool:
        return DoneCall.digest_of(call) == DoneCall.digest_of(self._request)

    def _as_approved(self) -> ToolCall:
        return replace(self._request, arguments=self._arguments)

    def _done_before(self) -> DoneCall | None:
        """The same call, if it ran in a branch that an edit has dropped and may have an effect."""
        if not self._chat.state.done or self._plan.only_reads or self._plan.action == "delegate":
            return None
        digest = DoneCall.digest_of(self._request)
        return next((each for each in self._chat.state.done if each.digest == digest), None)

    async def _recorded(self, done: DoneCall) -> ToolOutput:
        chat, self._was_done = self._chat, True
        if self._plan.repeatable and not self._plan.confirm:  # such a tool may be polled
            chat.state.done.remove(done)
        result = await chat.ctx.step(
            "recorded_result", recorded_result, chat.writer.run_id, done, kind="internal"
        )
        value = decode(result.content) if result.role == "tool" else result.content
        return ToolOutput(value, attachments=result.attachments)

    async def _follow_resolution(self, resolution: StepResolved) -> ToolOutput:
        if resolution.outcome == "retry":
            if self._plan.action == "function":  # only the loop can run it
                raise NotRun("resolved_as_failed", "It did not take effect. Call it again.")
            return await self._call_tool()
        if resolution.outcome == "completed":
            return self._remember(ToolOutput(resolution.output))
        raise NotRun("resolved_as_failed", resolution.comment or "It did not take effect.")

    async def _call_tool(self) -> ToolOutput:
        ctx, call, ref = self._chat.ctx, self._tool_call(), self._result_ref
        function = self._options.function
        return self._remember(
            await tools.call_tool(
                ctx, call, use_tool, ref, function, was_repeatable=self._plan.repeatable
            )
        )

    def _remember(self, output: ToolOutput) -> ToolOutput:
        spec, state = self._chat.spec_at(self._plan.handed_to), self._chat.state
        if not (output.excerpt or output.error):
            state.results = tools.keep_result(
                state.results, spec.tools, self._tool_call(), output.value
            )
        return output

    async def _output_of(self, work: Awaitable[ToolOutput]) -> ToolOutput:
        chat = self._chat
        try:
            output = await work
        except _Pending as pending:
            return pending.output
        except OutcomeUnknown as error:
            ran = self._as_approved()
            chat.add_unknown_outcome(UnknownOutcome(error.step_id, ran, self._plan))
            notice = _UNKNOWN.format(ran.name)
            await chat.writer.write_notice(notice, error.failure)
            return self._failed(error.failure | {"message": f"{notice} Details: {error}"})
        except EngineError as error:
            return self._failed(describe(error))
        self.met_goal = self._plan.meets_goal and not (output.error or output.deferred)
        chat.closing |= self.met_goal
        return output

    def _failed(self, error: Failure) -> ToolOutput:
        """A library's error may quote the context, as in a URL, and the model must not see it."""
        message = redact_context(error["message"], self._chat.ctx.context)
        return ToolOutput.failed(error | {"message": message})

    def _tool_call(self) -> tools.ToolInvocation:
        chat, name = self._chat, self._request.name
        # A deploy may have removed the tool. Its finished calls still replay; a new one fails.
        spec = chat.spec_at(self._plan.handed_to)
        declared = spec.tool(name)
        tool = None if self._plan.action == "function" else declared
        tool = tool or tools.ToolSpec(
            name,
            parameters=self._options.parameters or {},
            confirm=declared.confirm if declared else spec.policy_for(name),
            repeatable=self._plan.repeatable,
        )
        return tools.ToolInvocation(
            tool, self._arguments, chat.state.results, chat.timezone, id=self._request.id
        )


def follow_deferred(chat: ActiveChat, deferred: DeferredCall) -> None:
    options = CallOptions(parameters=deferred.parameters)
    chat.start_background(CallRunner(chat, deferred.call, deferred.plan, options).resume(deferred))
