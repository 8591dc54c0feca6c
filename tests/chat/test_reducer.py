"""The reducer, on logs that 0.1.0 stored and on the cases that those lack."""

import pytest

from highway_engine.chat.events import MessageCompleted
from highway_engine.chat.parts import Text, Thinking, ToolCall, ToolResult
from highway_engine.chat.reducer import TranscriptMessage
from highway_engine.chat.writer import MessageRef
from highway_engine.core.events import LogEvent
from tests.chat.logs import fold, log_event, stored_logs

RUNTIMES = ["native", "temporal"]
PAY = {"name": "Pay", "arguments": {"amount": 1}}


def calls(*ids):
    tool_calls = [{"id": id, **PAY} for id in ids]
    reply = {"message_id": "m", "role": "assistant", "content": ""}
    return log_event("message_completed", **reply, tool_calls=tool_calls)


def approval(**fields):
    shown = {"title": "Pay", "description": "", "arguments_schema": None, "expires_at": None}
    data = {"tool": "Pay", "arguments": {"amount": 1}}
    request = {"approval_key": "k", "workflow_run_id": "r", "approval_data": data}
    return log_event("approval_requested", **shown, **request, **fields)


def wait(event_type, *names):
    fields = {"events": names, "deadline": None, "label": None, "message_seq": None}
    return log_event(event_type, wait_id=f"{'|'.join(names)}:1", **fields)


def test_a_reply_is_a_list_of_parts_without_what_was_discarded():
    def delta(channel, text):
        return log_event("message_delta", message_id="m", channel=channel, text=text)

    log = [delta("thinking", "Wrong"), log_event("message_discarded", message_id="m")]
    log += [delta("thinking", "It is "), delta("thinking", "due."), delta("text", "I pay")]
    assert fold(log).streaming["m"].parts == [Thinking("It is due."), Text("I pay")]

    reply = {"role": "assistant", "content": "I pay it.", "tool_calls": [{"id": "c", **PAY}]}
    result = {"role": "tool", "content": "1", "tool_call_id": "c", "name": "Pay"}
    log.append(log_event("message_completed", message_id="m", **reply))
    log += [log_event("message_completed", message_id="n", **result)] * 2
    conversation = fold(log)
    assert [message.parts for message in conversation.messages.values()] == [
        [Thinking("It is due."), Text("I pay it."), ToolCall("c", **PAY)],
        [ToolResult("c", "Pay", "1")],
    ]
    assert (conversation.history(), conversation.streaming) == ([reply, result], {})


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_writer_stores_a_message_byte_for_byte_as_the_first_release_did(runtime):
    roles = set()
    for event in (event for log in stored_logs(runtime).values() for event in log):
        if stored := event.read_if(MessageCompleted):
            ref = MessageRef(stored.message_id, "run", stored.agent, stored.background)
            names = "source_seq", "usage", "stopped", "truncated", "error"
            fields = {name: getattr(stored, name) for name in names}
            written = ref.completed(stored.role, TranscriptMessage.of(stored).parts, **fields)
            assert LogEvent.new(written).data == event.data
            roles.add(stored.role)
    assert roles >= {"user", "assistant", "tool"}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_logs_of_the_first_release_show_which_chat_has_ended(runtime):
    ended = [label for label, log in stored_logs(runtime).items() if fold(log).chat_has_ended]
    assert ended == ["survey"]


@pytest.mark.parametrize("label", ["confirming", "delegating"])
def test_logs_of_the_first_release_show_which_call_an_approval_is_for(label):
    conversation = fold(stored_logs()[label])
    (call,) = [*conversation.messages.values()][-1].tool_calls
    assert [each.tool_call_ids for each in conversation.approvals.values()] == [[call.id]]
    assert not conversation.is_busy


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"kind": "tool_call", "tool_call_id": "b"}, ["b"]),
        ({"kind": "tool_call", "tool_call_id": "a child workflow's"}, []),
        ({"kind": "workflow"}, []),
        ({"kind": "tool_call"}, ["a", "b"]),
        ({}, ["a", "b"]),
    ],
)
def test_arguments_are_compared_only_if_the_log_does_not_name_the_call(fields, expected):
    assert fold([calls("a", "b"), approval(**fields)]).approvals["k"].tool_call_ids == expected


def test_waits_say_nothing_of_a_chats_end_once_the_log_states_it():
    listening = "user_message", "stop", "end_chat"
    log = [log_event("chat_started"), wait("wait_cancelled", *listening)]
    assert not fold(log).chat_has_ended
    log += [log_event("chat_ended"), wait("wait_started", *listening)]
    assert fold(log).chat_has_ended
    assert not fold([*log, log_event("chat_started")]).chat_has_ended


def test_an_event_that_a_workflow_emitted_under_one_of_the_names_is_ignored():
    conversation = fold([log_event("turn_ended", score=3)])
    assert (conversation.last_turn, conversation.is_busy) == (None, False)
