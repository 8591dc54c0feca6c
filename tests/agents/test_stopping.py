"""However a turn is stopped, the model is told, and does not take its request to stand."""

from itertools import pairwise

import pytest

from tests.agents.stage import is_summary
from tests.rig import eventually
from tests.rig.model import Call, Say

BOOK = Call("BookTicket", {"flight_id": "QF12"})
NOTE = "[The user stopped this turn."


def is_told_before_hello(request):
    note, hello = request.messages[-2:]
    roles = [message["role"] for message in request.messages]
    assert ("assistant", "assistant") not in pairwise(roles)
    return (note["role"], hello["content"]) == ("assistant", "hello") and NOTE in note["content"]


@pytest.mark.parametrize("during", ["thinking", "a call", "an approval", "a sub-agent's approval"])
def test_the_model_is_told_what_was_stopped(stage, model, book, search, searches, during):
    searches.hang()
    replies, has_begun = {
        "thinking": ([Say("One moment", hang_after=0)], lambda: model.requests),
        "a call": ([Call("Search", {"city": "Oslo"})], lambda: searches.count),
        "an approval": ([BOOK], lambda: chat.approvals()),
        "a sub-agent's approval": (
            [Call("Desk", {"task": "QF12"}), BOOK],
            lambda: chat.approvals(),
        ),
    }[during]
    model.script(*replies, "Hi.")
    chat = stage.chat(book, search, {"name": "Desk", "agent": {"tools": [book]}})
    chat.tell("book QF12")
    eventually(has_begun)
    chat.tell("in business") if during == "thinking" else None
    chat.signal("stop")
    assert chat.say("hello") == "Hi."
    assert is_told_before_hello(model.requests[-1])
    assert NOTE not in str(chat.words())


def test_a_request_stopped_before_any_worker_saw_it(stage, model):
    model.respond = lambda request: "Hi."
    chat = stage.chat(model="openai/scripted")
    stage.worker.stop()
    chat.tell("book QF12")
    chat.signal("stop")
    chat.tell("hello")
    stage.start_worker()
    assert chat.replies(2)[1]["response"] == {"response": "Hi."}
    assert is_told_before_hello(model.requests[-1])

    chat.signal("end_chat")
    chat.output()
    assert is_summary(model.requests[-1])
    assert NOTE in model.requests[-1].last["content"]
