"""A history that another has made: another agent, another system, or a member of staff."""

import json

import pytest

from tests.agents.stage import definition, is_summary, said
from tests.rig.api import Api, Run, data
from tests.rig.model import Call, Say


def talk(request):
    return [(m["role"], m["content"]) for m in request.messages[1:]]


def staff(chat, action, **body):
    return chat.post(f"/staff/{action}", **body)


def test_a_handoff_changes_the_agent_and_keeps_the_history(stage, model):
    model.script("Hello.", [Call("transfer_to_billing_desk"), Call("broken")], "How much?")
    chat = stage.start("front_desk")
    chat.say("I am Ada")
    assert chat.say("A refund") == "How much?"
    assert "password" in chat.messages("tool")[-1]["content"]  # the giver's tool still ran

    stage.restart_native_worker()
    model.script(Call("pay_back", {"amount": 5}), Call("hand_back"), "Anything else?")
    chat.say(f"5, to {'4242' * 4}")
    request = model.requests[-1]
    assert said(request, "system")[0].startswith("You bill.")
    assert request.tools == ["pay_back", "hand_back"]
    assert said(request, "user") == ["I am Ada", "A refund", "5, to [card]"]
    chat.approve()
    chat.turn(4)
    assert model.requests[-1].tools == ["broken", "transfer_to_billing_desk"]

    model.script("Which card?")
    chat.send("6", replaces="last")
    assert model.requests[-1].tools == ["pay_back", "hand_back"]
    assert "hand_back" not in said(model.requests[-1], "user")[-2]


def test_a_definition_hands_off_within_the_first_agents_cap(stage, model):
    model.script(Say(calls=[Call("transfer_to_sales")], usage=(60, 0)), Say("Hi.", usage=(60, 0)))
    sales = {"name": "sales", "agent": {"instructions": "You sell."}}
    chat = stage.chat(handoffs=[sales], max_chat_tokens=100)
    assert chat.say("Hello") == "Hi."
    assert said(model.requests[-1], "system")[0].startswith("You sell.")
    assert chat.send("More")["error"]["code"] == "limit_exceeded"


def test_the_next_chat_keeps_the_history_of_other_agents_where_that_is_safe(stage, model):
    model.respond = lambda request: "A summary." if is_summary(request) else "Yes."
    chat, seen = stage.start("many_desks"), []
    for text in "abcdefgh":
        chat.say(text)
        chat.update("regenerate")
        seen.append("".join(said(model.requests[-1], "user")))
        chat.signal("end_chat")
    assert seen == ["a", "ab", "c", "cd", "e", "f", "fg", "fgh"]


def test_a_sub_agent_may_keep_the_history(stage, model):
    model.script("Hello.", Call("Helper", {"task": "Help"}), "Helped.", "Done.")
    chat = stage.chat({"name": "Helper", "agent": {"keep_history": True}})
    chat.say("I am Ada")
    chat.say("Help me")
    assert [text for _, text in talk(model.requests[-2])] == [
        "I am Ada",
        "Hello.",
        "Help me",
        "Help",
    ]


def test_a_chat_starts_from_anothers_history(stage, model, search, searches):
    model.script(Call("Search", {"city": "Oslo"}), "Found.", "Yes.", "Again.")
    first = stage.chat(search)
    first.say("Oslo")
    history, seen = first.query("history"), talk(model.requests[-1])

    chat = stage.chat(search, inputs={"initial_messages": history})
    assert chat.say("Sure?") == "Yes."
    assert talk(model.requests[-1]) == [*seen, ("assistant", "Found."), ("user", "Sure?")]
    assert chat.query("history")[:-2] == history
    chat.send("Bergen", replaces=chat.messages("user")[0]["message_id"])
    assert chat.words() == [("user", "Bergen"), ("assistant", "Again.")]
    assert searches.count == 1


def test_a_long_history_in_openais_form_is_summarised(stage, model):
    model.respond = lambda request: "Long ago." if is_summary(request) else "Yes."
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    history = [
        {"role": "system", "content": "You are another bot."},
        *[{"role": role, "content": "x"} for _ in range(300) for role in ("user", "assistant")],
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    chat = stage.start("first_desk", initial_messages=history, message="Hello")
    assert chat.turn(1) == "answered"
    assert "Long ago." in said(model.requests[-1], "system")[0]
    assert "another bot" not in json.dumps(model.requests[-1].messages)
    assert len(chat.query("history")) == 602


@pytest.mark.parametrize(
    "history", ["text", [{"role": "boss"}], [{"role": "tool", "content": "1", "tool_call_id": "c"}]]
)
def test_a_bad_history_is_refused_at_submit(stage, history):
    body = {"workflow_definition": definition(), "inputs": {"initial_messages": history}}
    refused = stage.api.post("/workflows", json=body)
    assert refused.status_code == 400
    assert "initial_messages" in refused.text


def test_staff_take_over_write_and_give_back(stage, model, book, bookings):
    model.script(Call("BookTicket", {"flight_id": "BA1"}), "It is BA2, as Dana said.")
    chat = stage.chat(book)
    chat.say("Book BA1")
    (approval,) = chat.pending()
    assert staff(chat, "messages", message="Too soon").status_code == 409
    assert chat.pending() == [approval]

    assert data(staff(chat, "take-over", name="Dana"))["staff"] == "Dana"
    assert chat.decide(approval).status_code == 409
    assert chat.send("Anyone?")["response"] == {"response": "", "with_staff": True}
    assert chat.update("regenerate")["error"]["code"] == "conflict"
    stage.kill_and_replace_worker()
    for _ in range(2):
        data(staff(chat, "messages", key="once", message="I have moved you to BA2."))
    chat.say("Which flight?")
    assert len(model.requests) == 1

    assert data(staff(chat, "give-back"))["staff"] is None
    chat.wait_event("turn_ended", 5)
    asked, written, last = talk(model.requests[-1])[-3:]
    assert (asked, last) == (("user", "Anyone?"), ("user", "Which flight?"))
    assert written[0] == "assistant"
    assert written[1].startswith("[Dana, a member of staff")
    assert [m["content"] for m in chat.query("history") if m.get("staff") == "Dana"] == [
        "I have moved you to BA2."
    ]
    assert chat.words()[-1] == ("assistant", "It is BA2, as Dana said.")
    assert bookings.count == 0


def test_a_run_that_is_no_chat_cannot_be_taken_over(stage):
    run = stage.start({"name": "w", "tasks": {"w": {"operator_type": "wait", "wait_for": "PT1H"}}})
    run.wait_status("sleeping")
    assert staff(run, "take-over").status_code == 409


def test_no_user_passes_for_staff_or_imports_a_history(stage):
    chat = stage.api.post("/workflows", json={"workflow_name": "first_desk", "user_id": "ada"})
    chat = Run(stage.api, data(chat)["workflow_run_id"])
    widest = {"permissions": ["signal_workflows", "view_workflows"]}
    tokens = [
        data(chat.post("/tokens", **widest))["token"],
        data(stage.api.post("/users/ada/tokens", json={"workflows": ["first_desk"]}))["token"],
    ]
    data(staff(chat, "take-over"))
    for token in tokens:
        with Api(str(stage.api.base_url), token) as api:
            own = Run(api, chat.id)
            for action, body in (
                ("take-over", {}),
                ("messages", {"message": "x"}),
                ("give-back", {}),
            ):
                assert staff(own, action, **body).status_code == 403
            assert not own.post("/signals", signal_name="$staff", signal_payload={}).is_success
            body = {"workflow_name": "first_desk", "inputs": {"initial_messages": []}}
            assert api.post("/workflows", json=body).status_code == 403
            seen = own.events()
    assert [event["event_type"] for event in seen][-1] == "chat_taken_over"
    assert "@" not in json.dumps(seen)
    chat.post("/cancel")
