"""A handle on one conversation: send, stream and decide."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import TypeAlias

import msgspec

from highway_engine.chat.client_tools import ClientToolResult
from highway_engine.chat.events import (
    ClientToolRequested,
    MessageCompleted,
    TurnEnded,
    TurnStatus,
)
from highway_engine.chat.parts import ToolCall
from highway_engine.chat.protocol import (
    CLIENT_TOOL_RESULTS,
    END_CHAT,
    REGENERATE,
    RETRY_TURN,
    STOP,
    USER_MESSAGE,
    error_message_in,
)
from highway_engine.chat.reducer import STREAM_TYPES, TURN_TYPES, Conversation
from highway_engine.client.errors import RunFailed, TurnFailed
from highway_engine.client.records import ApprovalRecord, EventRecord, MessageRecord
from highway_engine.client.run_methods import RunMethods
from highway_engine.core.errors import Conflict, LogRewound
from highway_engine.core.events import (
    ApprovalResolved,
    LogEvent,
    Payload,
    StreamReset,
    UpdateReceived,
    UpdateReplied,
    WorkflowCancelled,
    WorkflowFailed,
)
from highway_engine.core.values import Json, JsonObject

_TIMEOUT_SECONDS = 120
_TYPES = [*STREAM_TYPES, *TURN_TYPES]
_FLAGS: tuple[TurnStatus, ...] = ("stopped", "with_staff")


class Reply(msgspec.Struct, frozen=True):
    """How a turn ended."""

    text: str
    status: TurnStatus = "answered"
    """`waiting` means for `approvals` or `client_calls`. A failed turn raises `TurnFailed`."""
    approvals: list[ApprovalRecord] = msgspec.field(default_factory=list)
    client_calls: list[ToolCall] = msgspec.field(default_factory=list)


ChatEvent: TypeAlias = Payload | Reply


class AsyncChatHandle:
    """The conversation of one run. It keeps no state, so any number of handles may share a run.

    `fields` go into the payload of `user_message`, such as `attachments`, or `replaces="last"` for
    an edit. After `timeout` seconds a call raises `WaitTimeout`, and the turn goes on.
    """

    def __init__(self, client: RunMethods, run_id: str) -> None:
        self._client = client
        self.run_id = run_id

    async def send(
        self,
        /,
        message: str,
        *,
        timeout: float = _TIMEOUT_SECONDS,
        idempotency_key: str | None = None,
        **fields: Json,
    ) -> Reply:
        """Send a message, and wait until it is the user's turn again."""
        payload = {"message": message, **fields}
        return await self._update(USER_MESSAGE, payload, timeout, idempotency_key)

    def stream(
        self,
        /,
        message: str,
        *,
        timeout: float = _TIMEOUT_SECONDS,
        idempotency_key: str | None = None,
        **fields: Json,
    ) -> AsyncGenerator[ChatEvent, None]:
        """As `send`, but yield the turn's events as they happen, and the `Reply` last."""
        return self._stream(USER_MESSAGE, {"message": message, **fields}, timeout, idempotency_key)

    async def regenerate(
        self, message_id: str | None = None, *, timeout: float = _TIMEOUT_SECONDS
    ) -> Reply:
        """Drop all that follows a user's message, by default the last, and answer it again."""
        return await self._update(REGENERATE, {"message_id": message_id}, timeout)

    def stream_regenerate(
        self, message_id: str | None = None, *, timeout: float = _TIMEOUT_SECONDS
    ) -> AsyncGenerator[ChatEvent, None]:
        return self._stream(REGENERATE, {"message_id": message_id}, timeout)

    async def retry(self, *, timeout: float = _TIMEOUT_SECONDS) -> Reply:
        """After `TurnFailed`: go on from the model call that failed. No tool runs again."""
        return await self._update(RETRY_TURN, {}, timeout)

    def stream_retry(self, *, timeout: float = _TIMEOUT_SECONDS) -> AsyncGenerator[ChatEvent, None]:
        return self._stream(RETRY_TURN, {}, timeout)

    async def send_results(
        self, *results: ClientToolResult, timeout: float = _TIMEOUT_SECONDS
    ) -> Reply:
        """Answer a reply's `client_calls`, and wait for what the agent says next."""
        return await self._update(CLIENT_TOOL_RESULTS, {"results": results}, timeout)

    def stream_results(
        self, *results: ClientToolResult, timeout: float = _TIMEOUT_SECONDS
    ) -> AsyncGenerator[ChatEvent, None]:
        return self._stream(CLIENT_TOOL_RESULTS, {"results": results}, timeout)

    async def approve(
        self,
        approval: ApprovalRecord | str,
        *,
        comment: str = "",
        arguments: JsonObject | None = None,
        timeout: float = _TIMEOUT_SECONDS,
    ) -> Reply:
        """Approve a request or its key, and wait for what the agent says next."""
        return await _last(
            self.stream_decision(
                approval, approved=True, comment=comment, arguments=arguments, timeout=timeout
            )
        )

    async def reject(
        self,
        approval: ApprovalRecord | str,
        *,
        comment: str = "",
        timeout: float = _TIMEOUT_SECONDS,
    ) -> Reply:
        """Reject a request or its key, and wait for what the agent says next."""
        return await _last(
            self.stream_decision(approval, approved=False, comment=comment, timeout=timeout)
        )

    async def stream_decision(
        self,
        approval: ApprovalRecord | str,
        *,
        approved: bool,
        comment: str = "",
        arguments: JsonObject | None = None,
        timeout: float = _TIMEOUT_SECONDS,
    ) -> AsyncGenerator[ChatEvent, None]:
        """As `approve` or `reject`, but yield the events that follow, and the `Reply` last."""
        client = self._client
        if isinstance(approval, str):
            approval = await client.approval(approval)
        key, after = approval.approval_key, (await client.run(self.run_id)).last_seq
        if approval.chat_run_id != self.run_id:  # no turn would follow the decision
            raise Conflict(f"This chat did not ask for '{key}'. Use the client's `approve`.")
        if approved:
            await client.approve(key, comment=comment, arguments=arguments)
        else:
            await client.reject(key, comment=comment)
        is_decided, said, reply = False, None, None
        records = client.follow(self.run_id, after=after, types=_TYPES, timeout=timeout)
        async with aclosing(self._payloads(records)) as events:
            async for event in events:
                is_decided |= isinstance(event, ApprovalResolved) and event.approval_key == key
                if isinstance(event, MessageCompleted) and event.role == "assistant":
                    said = said if event.agent or event.background else event
                if isinstance(event, TurnEnded):
                    if is_decided and (reply := await self._reply_after(event, said)):
                        break
                elif is_decided and not isinstance(event, UpdateReceived | UpdateReplied):
                    yield event
        yield reply or Reply(said.content if said else "")

    async def approvals(self) -> list[ApprovalRecord]:
        """The requests that wait for a decision, oldest first."""
        return (await self._client.approvals(run_id=self.run_id))[::-1]

    async def history(self) -> list[MessageRecord]:
        return MessageRecord.wrap_all(await self._client.query(self.run_id, "history") or [])

    async def stop(self) -> None:
        """Cut the current turn short."""
        await self._client.signal(self.run_id, STOP, {})

    async def end(self) -> None:
        """End the chat. The client's `result` waits for the run's output."""
        await self._client.signal(self.run_id, END_CHAT, {})

    async def _update(
        self, name: str, payload: JsonObject, timeout: float, key: str | None = None
    ) -> Reply:
        update = self._client.update
        return await self._reply_in(
            await update(self.run_id, name, payload, timeout=timeout, idempotency_key=key)
        )

    async def _stream(
        self, name: str, payload: JsonObject, timeout: float, key: str | None = None
    ) -> AsyncGenerator[ChatEvent, None]:
        records = self._client.follow_update(
            self.run_id, name, payload, types=_TYPES, timeout=timeout, idempotency_key=key
        )
        event = None
        async with aclosing(self._payloads(records)) as events:
            async for event in events:
                if not isinstance(event, UpdateReceived | UpdateReplied):
                    yield event
        if not isinstance(event, UpdateReplied):
            raise Conflict(f"Run {self.run_id} ended without replying.")
        yield await self._reply_in(event.result)

    async def _payloads(
        self, records: AsyncGenerator[EventRecord, None]
    ) -> AsyncGenerator[Payload, None]:
        async with aclosing(records):
            async for record in records:
                match record.data:
                    case StreamReset():
                        raise LogRewound(
                            "The database has failed over and lost the end of this conversation. "
                            "`history` shows what is left. Send again what is missing."
                        )
                    case WorkflowFailed() | WorkflowCancelled():
                        raise RunFailed(await self._client.run(self.run_id))
                    case Payload() as event:
                        yield event

    async def _reply_in(self, result: Json) -> Reply:
        if message := error_message_in(result):
            raise TurnFailed(message, details=result["error"])
        match result:
            case {"response": {"response": str(text)} as response}:
                keys, calls = response.get("approval_keys", ()), response.get("client_calls", [])
                flagged: list[TurnStatus] = [each for each in _FLAGS if response.get(each)]
                return Reply(
                    text,
                    "waiting" if keys or calls else next(iter(flagged), "answered"),
                    [await self._client.approval(key) for key in keys],
                    msgspec.convert(calls, list[ToolCall]),
                )
            case {"response": str(text)} | str(text):
                return Reply(text)
        raise Conflict(f"Run {self.run_id} replies unlike a chat. Use the client's `update`.")

    async def _reply_after(self, turn: TurnEnded, said: MessageCompleted | None) -> Reply | None:
        """None if the turn paused for approvals that have all been decided since."""
        if turn.status == "failed":
            raise TurnFailed(said.content if said else "", details=said and said.error)
        text = said.content if said else ""
        if turn.status != "waiting":
            return Reply(text, turn.status)
        approvals = [each for each in await self.approvals() if each.chat_run_id and not each.role]
        calls = await self._client_calls()
        return Reply(text, turn.status, approvals, calls) if approvals or calls else None

    async def _client_calls(self) -> list[ToolCall]:
        """Those that wait for a result."""
        events, asked = partial(self._client.events, self.run_id), ClientToolRequested.type
        requests = [event.seq async for event in events(types=[asked])]
        if not requests:
            return []
        conversation = Conversation()
        async for event in events(after=requests[0] - 1, types=[asked, MessageCompleted.type]):
            conversation.apply(LogEvent.from_api(event))
        waiting = conversation.client_calls.values()
        return [ToolCall(each.tool_call_id, each.name, each.arguments) for each in waiting]


async def _last(events: AsyncGenerator[ChatEvent, None]) -> Reply:
    return [event async for event in events if isinstance(event, Reply)][-1]
