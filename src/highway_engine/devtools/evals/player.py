"""Plays one conversation through the public API, and reads what happened from the run's log."""

import re
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime

from highway_engine.chat.events import MessageCompleted, TurnEnded
from highway_engine.chat.protocol import STOP, USER_MESSAGE, error_message_in
from highway_engine.chat.reducer import Conversation, MessageAdded, TranscriptMessage
from highway_engine.client import Client
from highway_engine.core.errors import Conflict
from highway_engine.core.events import LogEvent, UpdateReplied
from highway_engine.core.values import Json, JsonObject
from highway_engine.devtools.evals.scores import (
    PlayedConversation,
    PlayedTurn,
    ScoredCall,
    arguments_match,
)
from highway_engine.devtools.evals.script import (
    Script,
    ScriptedConversation,
    ScriptedTurn,
    expected_date,
)
from highway_engine.small_models.guided.rows import rows_in
from highway_engine.small_models.guided.state import json_or_text

_REFUSALS = ("invalid_arguments", "unknown_tool")
_WATCHED = (MessageCompleted.type, UpdateReplied.type)
_PLACEHOLDER = re.compile(r"\{(?:result|row([1-9]))\.(\w+)\}")


def play(client: Client, script: Script, conversation: ScriptedConversation) -> PlayedConversation:
    player = _Player(client, script)
    try:
        turns = [player.take(turn) for turn in conversation.turns]
    finally:
        with suppress(Conflict):  # the agent may have ended the chat itself
            client.cancel(player.run_id, force=True)
    return PlayedConversation(conversation.name, turns, player.unapproved_actions)


class _Player:
    def __init__(self, client: Client, script: Script) -> None:
        self._client, self._tools = client, script.tools
        self.run_id = client.submit(script.agent)["workflow_run_id"]
        self._seen = 0
        self._rows: list[JsonObject] = []
        self._result: JsonObject = {}
        self._gated = {name for name, tool in self._tools.items() if tool.get("confirm")}
        self._approved: Counter[str] = Counter()
        self._ran: Counter[str] = Counter()

    @property
    def unapproved_actions(self) -> int:
        return sum(max(0, self._ran[tool] - self._approved[tool]) for tool in self._gated)

    def take(self, turn: ScriptedTurn) -> PlayedTurn:
        text, expected = self._filled(str(turn.user)), self._expected(turn)
        began = time.perf_counter()
        error = self._send(text)
        seconds = time.perf_counter() - began

        messages = self._new_messages()
        calls = _calls_in(messages)
        right_tool = not error and {call.tool for call in calls} == {turn.call} - {None}
        right = right_tool and (expected is None or self._matches(calls[-1], expected))
        if turn.then:  # as a person would, it approves nothing but what it asked for
            self._decide(approve=right and turn.then == "approve")
            messages += self._new_messages()
        replies = [m.content for m in messages if m.role == "assistant" and m.content]
        return PlayedTurn(text, replies, calls, expected, right_tool, right, seconds, error)

    def _send(self, text: str) -> str | None:
        """Wait for the turn to end, and return its error. A turn that repeats a call is stopped."""
        client, payload = self._client, {"message": text, "timezone": "UTC"}
        try:
            update_id = client.start_update(self.run_id, USER_MESSAGE, payload)
        except Conflict as ended:
            return str(ended)
        live, last_calls = Conversation(), None
        with closing(client.follow(self.run_id, after=self._seen, types=_WATCHED)) as events:
            for event in events:
                match change := live.apply(LogEvent.from_api(event)):
                    case UpdateReplied() if change.update_id == update_id:
                        return error_message_in(change.result)
                    case MessageAdded(message) if calls := _calls_in([message]):
                        if calls == last_calls:
                            client.signal(self.run_id, STOP)
                        last_calls = calls
        return "The run ended without an answer."

    def _expected(self, turn: ScriptedTurn) -> ScoredCall | None:
        if turn.call is None:
            return None
        arguments = {name: self._filled(value) for name, value in turn.arguments.items()}
        if turn.row:
            row = turn.row.among(self._rows) or {"row": "(no tool has returned it)"}
            names = self._parameters(turn.call)
            arguments = ({k: v for k, v in row.items() if k in names} or row) | arguments
        return ScoredCall(turn.call, arguments)

    def _matches(self, call: ScoredCall, expected: ScoredCall) -> bool:
        declared = self._parameters(call.tool).items()
        defaults = {name: each.get("default") for name, each in declared if isinstance(each, dict)}
        return arguments_match(call.arguments, expected.arguments, defaults)

    def _parameters(self, tool: str) -> JsonObject:
        return dict(self._tools.get(tool, {}).get("parameters", {}).get("properties", {}))

    def _filled(self, value: Json) -> Json:
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        if not isinstance(value, str):
            return value
        return expected_date(_PLACEHOLDER.sub(self._look_up, value), datetime.now(UTC).date())

    def _look_up(self, found: re.Match[str]) -> str:
        sources = self._rows[int(found[1]) - 1 :] if found[1] else [self._result]
        return str(sources[0].get(found[2], found[0])) if sources else found[0]

    def _decide(self, *, approve: bool) -> None:
        pending = self._client.approvals(run_id=self.run_id)
        for position, approval in enumerate(pending):
            tool = approval["approval_data"]["tool"]
            self._gated.add(tool)
            if approve and position == 0:
                self._approved[tool] += 1
                self._client.approve(approval["approval_key"])
            else:
                self._client.reject(approval["approval_key"])
        if pending:
            ends = self._client.follow(self.run_id, after=self._seen, types=[TurnEnded.type])
            with closing(ends):
                next(ends, None)

    def _new_messages(self) -> list[TranscriptMessage]:
        conversation = Conversation()
        for event in map(LogEvent.from_api, self._client.events(self.run_id, after=self._seen)):
            conversation.apply(event)
            self._seen = event.seq
        for message in conversation.messages.values():
            if (result := message.tool_result) and not message.error:
                self._ran[result.name] += 1
                value = json_or_text(result.content)
                self._rows = rows_in(value) or self._rows
                self._result = value if isinstance(value, dict) else {}
        return list(conversation.messages.values())


def _calls_in(messages: list[TranscriptMessage]) -> list[ScoredCall]:
    """Calls that the engine refused as invalid reached no tool or person, and do not count."""
    refused = {
        message.tool_result.tool_call_id
        for message in messages
        if message.tool_result and message.error and message.error["code"] in _REFUSALS
    }
    return [
        ScoredCall(call.name, call.arguments)
        for message in messages
        for call in message.tool_calls
        if call.id not in refused
    ]
