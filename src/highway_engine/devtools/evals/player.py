"""Plays one conversation through the public API, and reads what happened from the run's log."""

import json
import re
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime

from highway_engine.chat.events import MessageCompleted, TurnEnded
from highway_engine.chat.protocol import STOP, USER_MESSAGE, error_message_in
from highway_engine.chat.reducer import TURN_TYPES, Conversation, MessageAdded, TranscriptMessage
from highway_engine.client import Client
from highway_engine.core.errors import Conflict
from highway_engine.core.events import LogEvent, UpdateReplied
from highway_engine.core.values import Json, JsonObject
from highway_engine.devtools.evals.scores import (
    PlayedConversation,
    PlayedResult,
    PlayedTurn,
    ScoredCall,
    arguments_match,
    pair_up,
)
from highway_engine.devtools.evals.script import (
    Row,
    Script,
    ScriptedCall,
    ScriptedConversation,
    ScriptedTurn,
    expected_date,
    is_handover,
)

_REFUSALS = ("invalid_arguments", "unknown_tool")
_WATCHED = (MessageCompleted.type, UpdateReplied.type)
_PLACEHOLDER = re.compile(r"\{(?:result|(?:list([1-9])\.)?row([1-9]))\.(\w+)\}")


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
        self._lists: list[list[JsonObject]] = []
        self._result: JsonObject = {}
        agents = {name: tool["agent"] for name, tool in self._tools.items() if tool.get("agent")}
        self._sub_agents = set(agents)
        # How these go about their task is their own affair: the user never hears from them.
        self._silent = {name for name, agent in agents.items() if not agent.get("talks_to_user")}
        self._gated = {name for name, tool in self._tools.items() if tool.get("confirm")}
        self._approved: Counter[str] = Counter()
        self._ran: Counter[str] = Counter()

    @property
    def unapproved_actions(self) -> int:
        return sum(max(0, self._ran[tool] - self._approved[tool]) for tool in self._gated)

    def take(self, turn: ScriptedTurn) -> PlayedTurn:
        text = self._filled(str(turn.user))
        expected = [self._expected(call) for call in turn.expected]
        began = time.perf_counter()
        error = self._send(text)
        seconds = time.perf_counter() - began

        messages = self._new_messages()
        calls = _calls_in([message for message in messages if message.agent not in self._silent])
        # With `call`, the agent may take several tries at that one tool.
        scored = calls[-1:] if {call.tool for call in calls} == {turn.call} else calls
        right_tool = not error and pair_up(scored, expected, lambda a, b: a.tool == b.tool)
        right = right_tool and pair_up(scored, expected, self._matches)
        if turn.then:  # as a person would, it approves nothing but what it asked for
            self._decide(approvals=len(expected) if right and turn.then == "approve" else 0)
            messages += self._new_messages()
        replies = [m.content for m in messages if m.role == "assistant" and m.content]
        results = [result for message in messages if (result := _result_in(message))]
        return PlayedTurn(
            text, replies, calls, results, expected, right_tool, right, seconds, error
        )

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

    def _expected(self, call: ScriptedCall) -> ScoredCall:
        arguments = {name: self._filled(value) for name, value in call.arguments.items()}
        if call.row:
            row = call.row.among(self._lists) or {"row": "(no tool has returned it)"}
            names = self._parameters(call.call)
            arguments = ({k: v for k, v in row.items() if k in names} or row) | arguments
        return ScoredCall(call.call, arguments)

    def _matches(self, call: ScoredCall, expected: ScoredCall) -> bool:
        if call.tool != expected.tool:
            return False
        if call.tool not in self._tools and is_handover(call.tool):  # it takes a note at most
            return True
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
        number, position, column = found.groups()
        row = Row(int(number) if number else None, int(position or 1)).among(self._lists)
        return str(((row if position else self._result) or {}).get(column, found[0]))

    def _decide(self, *, approvals: int) -> None:
        pending = self._client.approvals(run_id=self.run_id)
        for position, approval in enumerate(pending):
            tool = approval["approval_data"]["tool"]
            self._gated.add(tool)
            if position < approvals:
                self._approved[tool] += 1
                self._client.approve(approval["approval_key"])
            else:
                self._client.reject(approval["approval_key"])
        if pending:
            self._wait_for_outcome({approval["approval_key"] for approval in pending})

    def _wait_for_outcome(self, decided: set[str]) -> None:
        """Between two decisions the turn may pause again, which is not yet its end."""
        live = Conversation()
        with closing(self._client.follow(self.run_id, types=TURN_TYPES)) as events:
            for event in map(LogEvent.from_api, events):
                has_ended = isinstance(live.apply(event), TurnEnded) and event.seq > self._seen
                if has_ended and not live.is_busy and decided.isdisjoint(live.approvals):
                    return

    def _new_messages(self) -> list[TranscriptMessage]:
        conversation = Conversation()
        for event in map(LogEvent.from_api, self._client.events(self.run_id, after=self._seen)):
            conversation.apply(event)
            self._seen = event.seq
        for message in conversation.messages.values():
            if (result := _result_in(message)) and not result.error:
                self._ran[result.tool] += 1
                if message.agent not in self._silent and result.tool not in self._sub_agents:
                    self._remember(result.value)
        return list(conversation.messages.values())

    def _remember(self, result: Json) -> None:
        if rows := _rows_in(result):
            self._lists.append(rows)
        self._result = result if isinstance(result, dict) else {}


def _result_in(message: TranscriptMessage) -> PlayedResult | None:
    if not (result := message.tool_result):
        return None
    try:
        value = json.loads(result.content)
    except ValueError:
        value = result.content
    return PlayedResult(result.name, value, message.error["code"] if message.error else None)


def _rows_in(result: Json) -> list[JsonObject]:
    """The first list of objects in a result."""
    if isinstance(result, list):
        return [row for row in result if isinstance(row, dict)]
    nested = map(_rows_in, result.values() if isinstance(result, dict) else ())
    return next(filter(None, nested), [])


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
