"""Shows a turn as the chunks of one assistant's message. Each of ours is one of its steps."""

from itertools import takewhile

import msgspec

from highway_engine.api.ai_sdk.inputs import REPLY_SUFFIX, UNFINISHED, UiMessage, UiPart
from highway_engine.api.ai_sdk.messages import call_outcome, is_step, reason
from highway_engine.api.turns import SentText
from highway_engine.chat.events import ModelRetrying, ToolProgress
from highway_engine.chat.parts import ToolCall
from highway_engine.chat.reducer import Change, OpenApproval, TranscriptMessage
from highway_engine.core.errors import Failure
from highway_engine.core.values import JsonObject
from highway_engine.service.turn_reader import TurnReader

_DONE = b"data: [DONE]\n\n"
_FINISH_REASONS = {"answered": "stop", "waiting": "tool-calls"}


class AiSdkView:
    """Sends what follows the user's message `after_id`, except what the client has in `reply`.

    A call has `providerExecuted` unless it waits for the page. That keeps the SDK from running it,
    and from sending a result again and again.
    """

    def __init__(self, turn: TurnReader, after_id: str | None, reply: UiMessage | None) -> None:
        self._turn = turn
        self._after_id = after_id
        self._id = reply.id if reply else (after_id or "") + REPLY_SUFFIX
        self._chunks: list[JsonObject] = []
        self._shown: set[str] = set()
        self._sent = SentText()
        self._is_thinking = False
        self._has_text = False
        self._step: str | None = None
        """The message whose step is the last, or "" if that step is empty."""
        parts = reply.parts if reply else []
        self._calls = {part.tool_call_id: part for part in parts if part.tool_call_id}
        texts = [part for part in parts if part.type == "text"]
        self._texts_to_skip = sum(part.state != "streaming" for part in texts)
        self._was_cut_off = any(part.state == "streaming" for part in parts)

    async def start(self) -> bytes:
        metadata = {"workflowRunId": self._turn.run_id, "status": UNFINISHED}
        self._add("start", messageId=self._id, messageMetadata=metadata)
        if self._was_cut_off:
            self._reset_step()
        return await self.update([])

    async def update(self, changes: list[Change]) -> bytes:
        conversation = self._turn.conversation
        later = conversation.messages_after(self._after_id)
        if self._after_id is None:
            later = list(conversation.messages.values())
        if self._sent.retracted(conversation):
            self._reset_step()
        if later is not None and not self._turn.is_rewinding:
            own = later
            if not self._turn.has_new_input:  # the request may be about an earlier turn
                own = list(takewhile(lambda message: message.role != "user", later))
            for message in [*own, *filter(lambda each: each.tool_result, later[len(own) :])]:
                if message.id not in self._shown and message.role != "user":
                    self._shown.add(message.id)
                    self._complete(message)
            self._ask_client()
            # Sub-agents may stream side by side, but only the last step can grow.
            streaming = conversation.streaming if len(own) == len(later) else {}
            if growing := streaming.get(self._step or "") or next(iter(streaming.values()), None):
                self._stream(growing)
        for change in changes:
            if isinstance(change, ToolProgress):
                self._add("data-progress", data=change, transient=True)
            elif isinstance(change, ModelRetrying):
                self._add("data-retrying", data=change, transient=True)
        return self._flush()

    def finish(self) -> bytes:
        conversation = self._turn.conversation
        self._close_text()
        for approval in conversation.approvals_for_user:
            if not approval.tool_call_ids and approval.request.approval_key not in self._calls:
                self._ask_without_call(approval)
        self._finish_step()
        if error := self._turn.error:
            self._add("message-metadata", messageMetadata={"status": "failed"})
            return self._flush() + error_frames(error)
        status = conversation.last_turn.status if conversation.last_turn else "answered"
        finish_reason = _FINISH_REASONS.get(status, "other")
        self._add("finish", finishReason=finish_reason, messageMetadata={"status": status})
        return self._flush() + _DONE

    def _complete(self, message: TranscriptMessage) -> None:
        if result := message.tool_result:
            part = self._calls.get(result.tool_call_id)
            if part and not (part.provider_executed and (part.state or "").startswith("output-")):
                self._end_call(result.tool_call_id, *call_outcome(message))
        elif not is_step(message):
            if message.id in self._sent:
                self._reset_step()
        elif not self._client_has(message):
            self._stream(message)
            self._close_text()
            self._sent.forget(message.id)
            for call in message.tool_calls:
                self._add_call(call)

    def _client_has(self, message: TranscriptMessage) -> bool:
        """A message's text is one part, so the client's parts count off those that it has."""
        if message.content and self._texts_to_skip:
            self._texts_to_skip -= 1
            return True
        return any(call.id in self._calls for call in message.tool_calls)

    def _ask_client(self) -> None:
        conversation = self._turn.conversation
        for request in conversation.client_calls.values():
            part = self._calls.get(request.tool_call_id)
            if part and part.provider_executed:
                self._add_call(ToolCall(request.tool_call_id, request.name, request.arguments))
        for approval in conversation.approvals_for_user:
            if approval.tool_call_ids:
                self._ask(approval.tool_call_ids[0], approval)
        for call_id, part in self._calls.items():  # those of `_ask_without_call`
            answer = part.approval
            is_decided = answer and answer.id == call_id and call_id not in conversation.approvals
            if answer and is_decided and part.state == "approval-responded":
                if answer.approved and not self._turn.refusal:
                    self._end_call(call_id, "output-available", {"output": {"approved": True}})
                else:
                    self._end_call(call_id, "output-denied", {})

    def _ask(self, call_id: str, approval: OpenApproval) -> None:
        key, part = approval.request.approval_key, self._calls.get(call_id)
        if part and key not in self._shown and not (part.approval and part.approval.id == key):
            self._shown.add(key)
            fields = {"approvalId": key, "toolCallId": call_id, "reason": reason(approval.request)}
            self._add("tool-approval-request", **fields)

    def _ask_without_call(self, approval: OpenApproval) -> None:
        """The SDK can ask only about a call, so a workflow's own request is shown as one."""
        request = approval.request
        self._begin_step(key := request.approval_key)
        self._add_call(ToolCall(key, str(request.title), request.approval_data), dynamic=True)
        self._ask(key, approval)

    def _add_call(self, call: ToolCall, **fields: object) -> None:
        is_ours = call.id not in self._turn.conversation.client_calls
        self._calls[call.id] = UiPart("tool", "input-available", provider_executed=is_ours)
        about = {"toolCallId": call.id, "toolName": call.name, "input": call.arguments}
        self._add("tool-input-available", **about, providerExecuted=is_ours, **fields)

    def _end_call(self, call_id: str, state: str, fields: JsonObject) -> None:
        self._calls[call_id].state, self._calls[call_id].provider_executed = state, True
        if state != "output-denied":
            fields = fields | {"providerExecuted": True}
        self._add(f"tool-{state}", toolCallId=call_id, **fields)

    def _stream(self, message: TranscriptMessage) -> None:
        self._begin_step(message.id)
        thinking, text = self._sent.advance(message)
        if thinking:
            if not self._is_thinking:
                self._is_thinking = True
                self._add("reasoning-start", id=message.id)
            self._add("reasoning-delta", id=message.id, delta=thinking)
        if text:
            self._close_thinking()
            if not self._has_text:
                self._has_text = True
                self._add("text-start", id=message.id)
            self._add("text-delta", id=message.id, delta=text)

    def _begin_step(self, message_id: str) -> None:
        if self._step == message_id:
            return
        if self._step and self._step in self._sent:  # unfinished, so it is sent again later
            self._reset_step()
        if self._step != "":
            self._finish_step()
            self._add("start-step")
        self._step = message_id

    def _finish_step(self) -> None:
        if self._step is not None:
            self._add("finish-step")

    def _reset_step(self) -> None:
        self._add("reset-step")
        self._step, self._sent, self._is_thinking, self._has_text = "", SentText(), False, False

    def _close_text(self) -> None:
        self._close_thinking()
        if self._has_text:
            self._has_text = False
            self._add("text-end", id=self._step)

    def _close_thinking(self) -> None:
        if self._is_thinking:
            self._is_thinking = False
            self._add("reasoning-end", id=self._step)

    def _add(self, type: str, **fields: object) -> None:
        self._chunks.append({"type": type, **fields})

    def _flush(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(map(_frame, chunks))


def error_frames(error: Failure) -> bytes:
    return _frame({"type": "error", "errorText": error["message"]}) + _DONE


def _frame(chunk: JsonObject) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(chunk)
