"""Plays one conversation through the public API, and reads what happened from the run's log."""

import re
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime

from highway_engine.client import Client
from highway_engine.core.errors import Conflict
from highway_engine.core.values import Json, JsonObject
from highway_engine.devtools.evals.scores import Call, Played, PlayedTurn, arguments_match
from highway_engine.devtools.evals.script import Conversation, Script, Turn, expected_date
from highway_engine.small_models.guided.rows import rows_in
from highway_engine.small_models.guided.state import json_or_text

_REFUSALS = ("invalid_arguments", "unknown_tool")
_WATCHED = ("message_completed", "update_replied")
_PLACEHOLDER = re.compile(r"\{(?:result|row([1-9]))\.(\w+)\}")


def play(client: Client, script: Script, conversation: Conversation) -> Played:
    player = _Player(client, script)
    try:
        turns = [player.take(turn) for turn in conversation.turns]
    finally:
        with suppress(Conflict):  # the agent may have ended the chat itself
            client.cancel(player.run_id, force=True)
    return Played(conversation.name, turns, player.unapproved_actions)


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

    def take(self, turn: Turn) -> PlayedTurn:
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
        replies = [m["content"] for m in messages if m["role"] == "assistant" and m["content"]]
        return PlayedTurn(text, replies, calls, expected, right_tool, right, seconds, error)

    def _send(self, text: str) -> str | None:
        """Wait out the turn, and return its error. One that goes in circles is stopped."""
        client, payload = self._client, {"message": text, "timezone": "UTC"}
        try:
            update_id = client.start_update(self.run_id, "user_message", payload)
        except Conflict as ended:
            return str(ended)
        last_calls = None
        with closing(client.follow(self.run_id, after=self._seen, types=_WATCHED)) as events:
            for said in (event["payload"] for event in events):
                if said.get("update_id") == update_id:
                    return _error_in(said["result"])
                if calls := _calls_in([said] if said.get("tool_calls") else []):
                    if calls == last_calls:
                        client.signal(self.run_id, "stop")
                    last_calls = calls
        return "The run ended without an answer."

    def _expected(self, turn: Turn) -> Call | None:
        if turn.call is None:
            return None
        arguments = {name: self._filled(value) for name, value in turn.arguments.items()}
        if turn.row:
            row = turn.row.among(self._rows) or {"row": "(no tool has returned it)"}
            names = self._parameters(turn.call)
            arguments = ({k: v for k, v in row.items() if k in names} or row) | arguments
        return Call(turn.call, arguments)

    def _matches(self, call: Call, expected: Call) -> bool:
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
            ends = self._client.follow(self.run_id, after=self._seen, types=["turn_ended"])
            with closing(ends):
                next(ends, None)

    def _new_messages(self) -> list[JsonObject]:
        events = list(self._client.events(self.run_id, after=self._seen))
        self._seen = events[-1]["seq"] if events else self._seen
        messages = [e["payload"] for e in events if e["event_type"] == "message_completed"]
        for message in messages:
            if message["role"] == "tool" and not message.get("error"):
                self._ran[message["name"]] += 1
                result = json_or_text(message["content"])
                self._rows = rows_in(result) or self._rows
                self._result = result if isinstance(result, dict) else {}
        return messages


def _error_in(answer: Json) -> str | None:
    match answer:
        case {"error": {"message": str(message)}}:
            return message
    return None


def _calls_in(messages: list[JsonObject]) -> list[Call]:
    """Calls that the engine refused as invalid reached no tool or person, and do not count."""
    refused = {
        message["tool_call_id"]
        for message in messages
        if message["role"] == "tool" and (message.get("error") or {}).get("code") in _REFUSALS
    }
    return [
        Call(call["name"], call["arguments"])
        for message in messages
        for call in message.get("tool_calls") or ()
        if call["id"] not in refused
    ]
