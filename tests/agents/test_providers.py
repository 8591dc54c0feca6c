"""A long chat under the rules of hosted services."""

from tests.agents.stage import is_summary, said
from tests.rig import eventually
from tests.rig.api import data
from tests.rig.hosted import bound_thought, complaint
from tests.rig.model import Call, Fail, Say


def test_no_request_is_refused_whatever_came_before(stage, model, search, book):
    complaints, down = [], set()

    def respond(request):
        if problem := complaint(request):
            complaints.append(problem)
            return Fail(400, "refused")
        if request.wire in down:
            return Fail(404)
        text = "" if is_summary(request) else request.last["content"]
        if text.endswith("Count"):
            return Say("one two three", hang_after=2)
        wanted = {
            "Search": Call("Search", {"city": "Oslo"}, id="functions.Search:0"),
            "Book": Call("BookTicket", {"flight_id": "A1"}),
            "Guess": Call("multi_tool_use.parallel"),
        }.get(text.rpartition(" ")[2])
        calls = [wanted] if wanted else []
        return Say("" if calls else "Done.", calls, **bound_thought(request))

    model.respond = respond
    models = {"model": "anthropic/scripted", "fallback_models": ["openai/spare"]}
    chat = stage.chat(search, book, context_tokens=2048, grounding=False, **models)
    assert chat.say("Please Search") == "Done."
    chat.tell("Please Count")
    eventually(lambda: any("two" in text for text in chat.on_screen()))
    chat.signal("stop")
    chat.send("Please Book")
    data(chat.decide(chat.pending()[0], "reject"))
    eventually(lambda: chat.words()[-1] == ("assistant", "Done."))
    down |= {"anthropic", "openai"}
    assert chat.send("Anybody there?")["status"] == "error"
    down.remove("openai")
    assert chat.say("Please Guess") == chat.say("Please Search") == "Done."
    down.clear()
    for _ in range(4):
        assert chat.say(f"{'word ' * 200}Search") == "Done."

    # A summary makes the thinking after it stale. That costs one request, and not one a call.
    assert set(complaints) <= {"the conversation before this block has changed"}
    assert len(complaints) <= sum(map(is_summary, model.requests))
    assert any(map(is_summary, model.requests))
    assert "signature" in str(model.requests[-1].body)


def test_a_model_that_thinks_first_gets_room_to_summarise(stage, model):
    def respond(request):
        if is_summary(request) and request.body["options"]["num_predict"] <= 600:
            return Say(thinking="Let me see.", truncated=True)
        return "They said hello." if is_summary(request) else "Hello."

    model.respond = respond
    chat = stage.chat()
    chat.say("Hi")
    chat.signal("end_chat")
    assert chat.output()["summary"] == "They said hello."


FILTERED = Fail(400, body={"error": {"code": "content_filter", "message": "It was filtered."}})


def test_a_message_that_the_provider_declined_does_not_spoil_later_turns(stage, model):
    model.respond = lambda request: FILTERED if "taboo" in str(request.messages) else "Fine."
    chat = stage.chat()
    chat.say("Hi")
    assert chat.send("Something taboo")["error"]["code"] == "model_refused"
    stage.kill_and_replace_worker()
    assert chat.say("Something else") == "Fine."
    assert said(model.requests[-1], "user")[0] == "Hi"
    assert ("user", "Something taboo") in chat.words()


def test_the_model_still_knows_that_a_call_ran_whose_result_was_declined(stage, model, search):
    model.script(Call("Search", {"city": "Oslo"}), FILTERED, "Fine.")
    chat = stage.chat(search)
    assert chat.send("Search Oslo")["error"]["code"] == "model_refused"
    assert chat.say("And now?") == "Fine."
    (result,) = said(model.requests[-1], "tool")
    assert result.startswith("[The call succeeded.")
    assert said(model.requests[-1], "user") == ["Search Oslo", "And now?"]
