"""No conversation stays stuck, in whatever words its server turns a request down."""

import json

import pytest

from tests.agents.stage import is_summary, said
from tests.rig.model import Call, Chunks, Fail, Say

FLAGGED = [
    Fail(400, body={"error": {"code": "invalid_prompt", "message": "Not this."}}),
    Fail(403, "Your input was flagged."),
    Chunks([{"error": {"code": "data_inspection_failed", "message": "Not this."}}]),
]
UNFAMILIAR = Fail(400, "tokens in request more than max tokens allowed")


def limited_to(characters, failure=UNFAMILIAR):
    def respond(request):
        if len(json.dumps(request.messages)) > characters:
            return failure
        return "They chatted." if is_summary(request) else "Fine."

    return respond


def assert_no_rejected_request_was_repeated(model):
    bodies = [
        json.dumps(r.body)
        for r in model.requests
        if model.respond(r) != "Fine." and not is_summary(r)
    ]
    assert len(bodies) == len(set(bodies))


@pytest.mark.parametrize("failure", [UNFAMILIAR, Fail(413)], ids=["unfamiliar", "known"])
def test_an_overflow_is_met_with_a_smaller_window(stage, model, failure):
    model.respond = limited_to(4000, failure)
    chat = stage.chat()
    for text in [*(f"{n} {'word ' * 200}" for n in range(5)), "huge " * 5000, "Still there?"]:
        assert chat.say(text) == "Fine."
    assert "They chatted." in model.requests[-1].messages[0]["content"]
    assert_no_rejected_request_was_repeated(model)


@pytest.mark.parametrize("failure", FLAGGED, ids=["400", "403", "in the stream"])
def test_a_flagged_message_fails_its_own_turn_and_costs_no_history(stage, model, failure):
    model.respond = lambda request: failure if "taboo" in str(request.messages) else "Fine."
    chat = stage.chat()
    chat.say("I am Ada")
    assert chat.send("Something taboo")["error"]["code"] == "model_refused"
    assert chat.update("retry_turn")["error"]["code"] == "conflict"
    assert chat.say("Something else") == "Fine."
    assert said(model.requests[-1], "user")[0] == "I am Ada"
    assert_no_rejected_request_was_repeated(model)


def test_a_reply_that_is_flagged_half_way_costs_no_history(stage, model):
    cut = Chunks([{"message": {"content": "Well"}}, {"error": {"code": "cyber_policy"}}])
    model.script("Fine.", cut, "Fine.")
    chat = stage.chat()
    chat.say("I am Ada")
    assert chat.send("Something taboo")["error"]["code"] == "model_refused"
    chat.say("Something else")
    assert said(model.requests[-1], "user")[0] == "I am Ada"


def test_a_message_that_leaves_the_model_speechless_is_left_behind(stage, model):
    model.respond = lambda request: Say("" if "taboo" in str(request.messages) else "Fine.")
    chat = stage.chat(temperature=0)
    assert chat.send("Something taboo")["error"]["code"] == "bad_model_reply"
    assert chat.say("Something else") == "Fine."


def test_a_flagged_result_is_left_out(stage, model, search):
    model.script(Call("Search", {"city": "Oslo"}))
    is_clean = lambda request: all("left out" in each for each in said(request, "tool"))  # noqa: E731
    model.respond = lambda request: "Fine." if is_clean(request) else FLAGGED[0]
    chat = stage.chat(search)
    assert chat.send("Search Oslo")["error"]["code"] == "model_refused"
    assert chat.say("And now?") == "Fine."


@pytest.mark.parametrize("where", ["message", "summary"])
def test_something_earlier_that_is_flagged_only_now_is_left_behind(stage, model, where):
    model.respond = lambda request: "It was taboo." if is_summary(request) else "Fine."
    chat = stage.chat(context_tokens=1024)
    for text in ["taboo"] if where == "message" else ["word " * 300] * 3:
        chat.say(text)
    model.respond = lambda request: FLAGGED[0] if "taboo" in str(request.messages) else "Fine."
    assert chat.say("Hello") == "Fine."


def test_a_hosted_model_that_is_down_during_a_trial_is_waited_for(stage, model):
    model.script(FLAGGED[0], "Fine.")
    model.respond = lambda request: Fail(503)
    assert stage.chat(model="anthropic/scripted").say("Hi") == "Fine."


def test_a_wrong_setting_costs_no_message_and_is_reported_as_it_is(stage, model):
    model.script("Fine.")
    model.respond = lambda request: Fail(400, "Unknown parameter")
    chat = stage.chat()
    chat.say("I am Ada")
    error = chat.send("Who am I?")["error"]
    assert (error["code"], len(model.requests)) == ("model_error", 3)
    assert "Unknown parameter" in error["message"]

    model.script("Ada.")
    assert chat.update("retry_turn")["response"]["response"] == "Ada."
    assert said(model.requests[-1], "user") == ["I am Ada", "Who am I?"]


def test_typing_over_an_approval_suits_a_server_that_wants_roles_to_alternate(stage, model, book):
    def respond(request):
        roles = " ".join(message["role"] for message in request.messages)
        return Fail(500, "Unexpected role 'user' after 'tool'") if "tool user" in roles else "Fine."

    model.script(Call("BookTicket", {"flight_id": "A1"}))
    model.respond = respond
    chat = stage.chat(book, model="openai/scripted")
    chat.send("Book A1")
    assert chat.say("No, wait") == chat.say("Hello?") == "Fine."


@pytest.mark.slow
def test_an_overflow_that_is_reported_as_a_crash_is_found_out(stage, model):
    model.respond = limited_to(2500, Fail(500, "it broke"))
    chat = stage.chat()
    assert chat.say("word " * 250) == chat.say("more " * 250) == "Fine."


@pytest.mark.slow
def test_a_message_that_crashes_the_server_is_not_waited_on_as_an_outage(stage, model):
    model.respond = lambda request: Fail(500) if "taboo" in str(request.messages) else "Fine."
    chat = stage.chat()
    chat.say("I am Ada")
    assert chat.send("Something taboo")["error"]["code"] == "model_refused"
    assert chat.say("Something else") == "Fine."
    assert said(model.requests[-1], "user")[0] == "I am Ada"


def test_values_that_a_capable_model_has_worked_out_are_not_refused(stage, model, book):
    model.script(Call("BookTicket", {"flight_id": "+14155550142"}))
    chat = stage.chat(book)
    chat.send("Buche den üblichen Flug")
    assert chat.pending()[0]["approval_data"]["arguments"] == {"flight_id": "+14155550142"}
