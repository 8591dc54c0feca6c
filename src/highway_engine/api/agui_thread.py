"""A run's log, told as AG-UI events."""

import msgspec

from highway_engine.core.errors import Failure
from highway_engine.core.events import FINAL_TYPES, EventType, LogEvent
from highway_engine.core.values import JsonObject

USER_MESSAGE = "user_message"
_TURN_ENDED = "turn_ended"

THREAD_TYPES = [
    *FINAL_TYPES,
    EventType.UPDATE_RECEIVED,
    EventType.UPDATE_REPLIED,
    EventType.MESSAGE_COMPLETED,
    EventType.APPROVAL_REQUESTED,
    EventType.APPROVAL_RESOLVED,
    EventType.VARIABLE_SET,
    _TURN_ENDED,
]
"""All that the past is needed for. Streamed pieces are not."""


class Thread:
    def __init__(self) -> None:
        self._messages: dict[str, JsonObject] = {}
        self._state: JsonObject = {}
        self._interrupts: dict[str, JsonObject] = {}
        self._calls: dict[str, JsonObject] = {}
        """Tool calls that have no result yet."""
        self._unanswered: set[int] = set()
        self._sent: set[int] = set()
        self._streamed: dict[str, str] = {}
        self._thinking: set[str] = set()
        self._in_turn = False
        self._final: LogEvent | None = None
        self._error: Failure | None = None
        self._stopped = False

    @property
    def is_busy(self) -> bool:
        return self._final is None and (self._in_turn or bool(self._unanswered))

    def take(self, event: LogEvent) -> list[JsonObject]:
        if event.type != EventType.MESSAGE_DELTA and event.type not in THREAD_TYPES:
            is_discard = event.type == EventType.MESSAGE_DISCARDED
            return self._discard(event.payload["message_id"]) if is_discard else []
        payload = event.payload
        match event.type:
            case EventType.MESSAGE_DELTA if payload["channel"] == "thinking":
                return self._think(payload)
            case EventType.MESSAGE_DELTA:
                return self._write(payload, payload["text"])
            case EventType.MESSAGE_COMPLETED:
                return self._complete(payload)
            case EventType.UPDATE_RECEIVED if payload["name"] == USER_MESSAGE:
                self._hear(event.seq, payload["payload"])
            case EventType.UPDATE_REPLIED:
                self._unanswered.discard(payload["update_id"])
            case EventType.VARIABLE_SET if payload["name"] in ("tool_data", "summary"):
                self._state = self._state | {payload["name"]: payload["value"]}
                return [{"type": "STATE_SNAPSHOT", "snapshot": self._state}]
            case EventType.APPROVAL_REQUESTED:
                self._interrupts[payload["approval_key"]] = self._interrupt(payload)
            case EventType.APPROVAL_RESOLVED:
                self._interrupts.pop(payload["approval_key"], None)
                self._in_turn = True
            case kind if kind == _TURN_ENDED:
                # The approval that the turn stopped for may have been decided meanwhile.
                self._in_turn = payload["status"] == "waiting" and not self._interrupts
                self._stopped = payload["status"] == "stopped"
                self._error = self._error if payload["status"] == "failed" else None
            case kind if kind in FINAL_TYPES:
                self._final, self._error = event, payload.get("error")
                self._stopped = kind == EventType.WORKFLOW_CANCELLED
                self._interrupts.clear()
        return []

    def snapshots(self) -> list[JsonObject]:
        return [
            {"type": "MESSAGES_SNAPSHOT", "messages": list(self._messages.values())},
            {"type": "STATE_SNAPSHOT", "snapshot": self._state},
        ]

    def finish(self, turn: JsonObject) -> list[JsonObject]:
        unfinished = sorted({*self._streamed, *self._thinking})
        events = [event for message_id in unfinished for event in self._close(message_id)]
        if self._error:
            error = {"message": self._error["message"], "code": self._error["code"]}
            return [*events, {"type": "RUN_ERROR", **error}]
        outcome: JsonObject = {"type": "cancelled" if self._stopped else "success"}
        if self._interrupts:
            outcome = {"type": "interrupt", "interrupts": list(self._interrupts.values())}
        result = self._final.payload.get("output") if self._final else None
        return [*events, _present(type="RUN_FINISHED", **turn, outcome=outcome, result=result)]

    def _hear(self, seq: int, sent: object) -> None:
        """A message keeps the id that its AG-UI client gave it."""
        self._unanswered.add(seq)
        if isinstance(sent, dict) and all(isinstance(sent.get(k), str) for k in ("id", "message")):
            self._sent.add(seq)
            self._remember(sent["id"], "user", sent["message"])

    def _think(self, piece: JsonObject) -> list[JsonObject]:
        message = {"messageId": f"{piece['message_id']}-thinking"}
        events: list[JsonObject] = []
        if piece["message_id"] not in self._thinking:
            self._thinking.add(piece["message_id"])
            events.append({"type": "REASONING_START", **message})
            events.append({"type": "REASONING_MESSAGE_START", **message, "role": "reasoning"})
        return [*events, {"type": "REASONING_MESSAGE_CONTENT", **message, "delta": piece["text"]}]

    def _write(self, message: JsonObject, text: str) -> list[JsonObject]:
        if not text:
            return []
        message_id = message["message_id"]
        events = self._stop_thinking(message_id)
        if message_id not in self._streamed:
            by = {"role": message.get("role", "assistant"), "name": message.get("agent")}
            events.append(_present(type="TEXT_MESSAGE_START", messageId=message_id, **by))
        self._streamed[message_id] = self._streamed.get(message_id, "") + text
        return [*events, {"type": "TEXT_MESSAGE_CONTENT", "messageId": message_id, "delta": text}]

    def _discard(self, message_id: str) -> list[JsonObject]:
        """The protocol cannot take text back, so the whole transcript is sent without it."""
        events = self._close(message_id)
        return events and events + self.snapshots()

    def _close(self, message_id: str) -> list[JsonObject]:
        events = self._stop_thinking(message_id)
        if self._streamed.pop(message_id, None) is not None:
            events.append({"type": "TEXT_MESSAGE_END", "messageId": message_id})
        return events

    def _stop_thinking(self, message_id: str) -> list[JsonObject]:
        if message_id not in self._thinking:
            return []
        self._thinking.remove(message_id)
        kinds = "REASONING_MESSAGE_END", "REASONING_END"
        return [{"type": kind, "messageId": f"{message_id}-thinking"} for kind in kinds]

    def _complete(self, message: JsonObject) -> list[JsonObject]:
        message_id, role, content = message["message_id"], message["role"], message["content"]
        self._in_turn |= role == "user"
        if message_id in self._messages or message.get("source_seq") in self._sent:
            return []
        if role == "tool":
            answers = {"toolCallId": message["tool_call_id"]}
            self._calls.pop(message["tool_call_id"], None)
            self._remember(message_id, role, content, **answers)
            result = {"messageId": message_id, "content": content}
            return [{"type": "TOOL_CALL_RESULT", **result, **answers}]

        self._error = message.get("error") if role == "assistant" else self._error
        # A client that joined in mid-reply has missed its beginning.
        joined_late = not content.startswith(self._streamed.get(message_id, ""))
        events = self._discard(message_id) if joined_late else []
        events += self._write(message, content[len(self._streamed.get(message_id, "")) :])
        events += self._close(message_id)
        calls = [self._call(call, message_id, events) for call in message.get("tool_calls") or ()]
        if content or calls:
            name = message.get("agent")
            self._remember(message_id, role, content, name=name, toolCalls=calls or None)
        return events

    def _call(self, call: JsonObject, message_id: str, events: list[JsonObject]) -> JsonObject:
        self._calls[call["id"]] = call
        arguments = msgspec.json.encode(call["arguments"]).decode()
        about = {"toolCallId": call["id"]}
        start = {"toolCallName": call["name"], "parentMessageId": message_id}
        events.append({"type": "TOOL_CALL_START", **about, **start})
        events.append({"type": "TOOL_CALL_ARGS", **about, "delta": arguments})
        events.append({"type": "TOOL_CALL_END", **about})
        function = {"name": call["name"], "arguments": arguments}
        return {"id": call["id"], "type": "function", "function": function}

    def _interrupt(self, request: JsonObject) -> JsonObject:
        data = request["approval_data"]
        call_ids = [
            call_id
            for call_id, call in self._calls.items()
            if data == {"tool": call["name"], "arguments": call["arguments"]}
        ]
        answer = _present(
            approved={"type": "boolean"},
            comment={"type": "string"},
            arguments=request["arguments_schema"],
        )
        return _present(
            id=request["approval_key"],
            reason="tool_call" if call_ids else "confirmation",
            message=request["description"] or request["title"],
            toolCallId=call_ids[0] if len(call_ids) == 1 else None,
            responseSchema={"type": "object", "properties": answer, "required": ["approved"]},
            expiresAt=request["expires_at"],
            metadata=_present(approvalData=data),
        )

    def _remember(self, message_id: str, role: str, content: str, **fields: object) -> None:
        self._messages[message_id] = _present(id=message_id, role=role, content=content, **fields)


def _present(**fields: object) -> JsonObject:
    """The protocol leaves out what is absent, and refuses null."""
    return {name: value for name, value in fields.items() if value is not None}
