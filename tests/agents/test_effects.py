"""A call that has run, or may have, is not made again: not by the engine, and not by the model."""

import json
import socket

import pytest

from tests.rig.bookings import Answer
from tests.rig.model import Call

BOOK = Call("BookTicket", {"flight_id": "SK42"})


def insists_on(call):
    """A model that makes a call again if it is told of an error, up to three times."""

    def respond(request):
        results = [m["content"] for m in request.messages if m["role"] == "tool"]
        is_done = results and ("error" not in json.loads(results[-1]) or len(results) == 3)
        return "Done." if is_done else call

    return respond


def assert_told_that_it_ran(chat, model):
    [result] = chat.messages("tool")
    assert "error" not in result
    assert "The call ran" in result["content"]
    assert model.requests[-1].last["content"] == result["content"]


@pytest.mark.parametrize("receipt", ["nan", "object", "surrogate", "huge", "quotes", "loop"])
def test_a_function_whose_result_cannot_be_stored_has_run(stage, model, receipt):
    model.respond = insists_on(Call("pay", {"receipt": receipt}))
    chat = stage.chat({"name": "pay", "function": "pay"}, grounding=False)
    assert chat.say("Pay") == "Done."
    assert_told_that_it_ran(chat, model)


def test_a_confirmed_call_whose_answer_is_too_large_has_met_its_goal(stage, model, bookings, book):
    bookings.respond = lambda _: Answer(b"x" * 9 * 2**20)
    model.respond = insists_on(BOOK)
    chat = stage.chat(book, ends_after=["BookTicket"])
    chat.say("Book SK42")
    chat.approve()
    assert chat.output()["response"] == "Done."
    assert "The call ran" in chat.messages("tool")[0]["content"]
    assert bookings.count == 1


def test_sandboxed_code_whose_result_is_not_json_has_run(stage, model):
    model.respond = insists_on(Call("Count", {}))
    chat = stage.chat({"name": "Count", "python": "def run():\n    return float('nan')"})
    chat.say("Count")
    assert_told_that_it_ran(chat, model)


@pytest.mark.parametrize(
    ("method", "answer", "sent"),
    [("POST", None, 1), ("PATCH", Answer(status=500), 1), ("PUT", None, 3)],
)
def test_only_an_idempotent_request_is_sent_again(stage, model, bookings, method, answer, sent):
    bookings.respond = lambda _: answer if bookings.count < 3 else Answer({"ticket": "T1"})
    model.respond = insists_on(BOOK)
    chat = stage.chat(bookings.tool(confirm=False, http={"method": method, "url": bookings.url}))
    chat.say("Book SK42")
    assert bookings.count == sent


def test_a_post_that_found_no_server_is_tried_again(stage, model, bookings):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        http = {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        model.script(BOOK, "It is down.")
        chat = stage.chat(bookings.tool(confirm=False, http=http))
        chat.say("Book SK42")
    assert [f["error"]["code"] for f in chat.payloads("step_failed")] == ["unreachable"] * 3


def test_a_post_is_not_sent_again_by_the_next_worker(stage, model, bookings):
    bookings.hang()
    model.respond = insists_on(BOOK)
    chat = stage.chat(bookings.tool(confirm=False))
    chat.tell("Book SK42")
    bookings.wait_for_calls()
    stage.kill_and_replace_worker()
    chat.turn(1)
    assert chat.messages("tool")[0]["error"]["code"] == "outcome_unknown"
    assert bookings.count == 1


def test_a_deploy_makes_a_tool_unrepeatable_under_a_live_chat(stage, model, bookings):
    bookings.respond = lambda _: None
    model.respond = lambda request: "Sorry." if request.last["role"] == "tool" else BOOK
    chat = stage.start("booking_at", url=bookings.url)
    chat.say("Book SK42")
    stage.kill_and_replace_worker(RELEASE="2")
    chat.say("Book SK42")
    assert bookings.count == 3 + 1
    chat.signal("end_chat")
    chat.output()
    stage.worker.kill()
