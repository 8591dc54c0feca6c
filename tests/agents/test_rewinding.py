"""Edit and regenerate."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agents.stage import is_summary, said
from tests.rig import eventually
from tests.rig.model import Call, Say

BOOK = Call("BookTicket", {"flight_id": "BA1"})


def echo(request):
    if is_summary(request):
        return f"Summary up to {request.last['content'].split('User: ')[-1].split()[0]}"
    return f"Re {request.last['content']}"


def edit(chat, key, text):
    return chat.send(text, replaces=key)


def id_of(chat, text):
    return [m["message_id"] for m in chat.messages() if m["content"] == text][-1]


def talk(request):
    return [(m["role"], m["content"]) for m in request.messages[1:]]


def test_the_view_goes_back_and_the_log_keeps_everything(stage, model):
    model.script("A1", "A2", "A3", "A3 again", "B2", "B2 again", "A1 again")
    chat = stage.chat()
    for text in "one", "two", "three":
        chat.say(text)

    assert chat.update("regenerate")["response"] == {"response": "A3 again"}
    assert talk(model.requests[-1]) == talk(model.requests[-2])

    edit(chat, id_of(chat, "two"), "zwei")
    assert talk(model.requests[-1]) == [("user", "one"), ("assistant", "A1"), ("user", "zwei")]
    chat.update("regenerate", {"message_id": id_of(chat, "B2")})
    assert [text for _, text in chat.words()] == ["one", "A1", "zwei", "B2 again"]

    first_update = chat.messages("user")[0]["source_seq"]
    chat.update("regenerate", {"message_id": first_update})
    assert chat.words() == [("user", "one"), ("assistant", "A1 again")]
    assert len(chat.messages()) == 11


def test_a_message_that_is_not_there_is_refused(stage, model):
    model.respond = echo
    chat = stage.chat()
    assert chat.wait_event("wait_started")["events"] == ["user_message", "stop", "end_chat"]
    assert "no message yet" in chat.update("regenerate")["error"]["message"]
    chat.say("one")
    chat.say("two")
    edit(chat, id_of(chat, "one"), "eins")

    assert edit(chat, id_of(chat, "two"), "zwei")["error"]["code"] == "conflict"
    assert edit(chat, id_of(chat, "Re eins"), "zwei")["error"]["code"] == "invalid_input"
    for key, status in ("nothing", 404), (10**6, 404), (True, 400), ("a\0", 400):
        payload = {"message": "zwei", "replaces": key}
        sent = chat.post("/updates", update_name="user_message", update_payload=payload)
        assert sent.status_code == status
    assert chat.say("zwei") == "Re zwei"
    assert said(model.requests[-1], "user") == ["eins", "zwei"]


def test_a_refused_edit_leaves_the_reply_under_way_alone(stage, model, book, bookings):
    gate = threading.Event()
    model.script("A1", "B1", Say(calls=[BOOK], gate=gate), "Booked.")
    chat = stage.chat(book)
    chat.say("one")
    edit(chat, "last", "eins")
    chat.tell("Book BA1")
    model.wait_for_requests(3)
    assert edit(chat, id_of(chat, "one"), "uno")["error"]["code"] == "conflict"
    gate.set()
    chat.approve()
    assert (chat.turn(4), bookings.count) == ("answered", 1)


def test_what_was_done_is_told_and_never_done_again(stage, model, book, bookings):
    model.script(Call("BookTicket", {"flight_id": "BA2"}), "Booked.")
    chat = stage.chat(book)
    chat.say("Book BA2")
    chat.approve(arguments={"flight_id": "BA1"})
    chat.turn(2)
    result = chat.messages("tool")[0]["content"]

    stage.restart_native_worker()
    for go_back in ["edit", "regenerate", "edit"]:
        model.script(BOOK, "It is booked already.")
        answer = edit(chat, "last", "Book BA1") if go_back == "edit" else chat.update("regenerate")
        assert answer["response"] == {"response": "It is booked already."}
        note, message = said(model.requests[-1], "user")
        assert f'BookTicket with {{"flight_id":"BA1"}} gave {result}' in note
        assert message == "Book BA1"
        assert json.loads(model.requests[-1].last["content"])["already_done_and_not_repeated"]
    assert bookings.count == len(chat.payloads("approval_requested")) == 1

    model.script(BOOK)
    assert "approval_keys" in chat.send("And BA1 once more, for my sister")["response"]


@pytest.mark.parametrize("delegated", [False, True])
def test_an_open_approval_is_withdrawn(stage, model, book, bookings, delegated):
    helper = {"name": "Helper", "agent": {"tools": [book]}}
    model.script(*[Call("Helper", {"task": "Book BA1"})] * delegated, BOOK, "Which flight?")
    chat = stage.chat(helper if delegated else book)
    chat.say("Book BA1")
    (approval,) = chat.pending()

    assert chat.update("regenerate")["response"] == {"response": "Which flight?"}
    assert chat.decide(approval).status_code == 409
    assert talk(model.requests[-1]) == [("user", "Book BA1")]
    assert bookings.count == 0


def test_a_sub_agent_does_not_repeat_its_call_either(stage, model, book, bookings):
    helper = {"name": "Helper", "agent": {"tools": [book | {"confirm": False}]}}
    turn = Call("Helper", {"task": "Book BA1"}), BOOK, "Booked.", "Done."
    model.script(*turn, *turn)
    chat = stage.chat(helper)
    chat.say("Book BA1")
    assert chat.update("regenerate")["response"] == {"response": "Done."}
    assert "had already run" in said(model.requests[-3], "user")[0]
    assert bookings.count == 1


def test_a_turn_under_way_is_stopped_but_a_call_that_has_begun_ends(stage, model, book, bookings):
    model.script(BOOK, "Shall I cancel BA1?")
    bookings.hang()
    chat = stage.chat(book | {"confirm": False})
    chat.tell("Book BA1")
    bookings.wait_for_calls()
    payload = {"message": "Book BA2", "replaces": "last"}
    chat.do("updates", update_name="user_message", update_payload=payload, wait=False)
    chat.wait_event("wait_completed", 2)
    bookings.release()

    stopped, answered = chat.replies(2)
    assert stopped["response"]["stopped"]
    assert answered["response"] == {"response": "Shall I cancel BA1?"}
    assert "BA1" in said(model.requests[-1], "user")[0]


def test_a_reply_that_ended_after_the_edited_message_came_stays(stage, model):
    model.script(Say("A1 takes a while", delay=0.1), "A2", "B2")
    chat = stage.chat()
    chat.tell("one")
    chat.wait_event("message_delta")
    chat.say("two")
    edit(chat, "last", "zwei")
    assert [text for _, text in chat.words()] == ["one", "A1 takes a while", "zwei", "B2"]
    assert talk(model.requests[-1]) == chat.words()[:-1]


def test_any_message_is_answered_again_from_the_view_that_it_had(stage, model):
    model.respond = echo
    chat = stage.chat(context_tokens=1024)
    texts = [f"m{number} {'x' * 60}" for number in range(106)]
    views = {}
    for text in texts:
        chat.say(text)
        views[text] = model.requests[-1].messages
    assert chat.payloads("snapshot_taken")
    assert len(chat.payloads("window_trimmed")) > 3

    stage.kill_and_replace_worker()
    for text in texts[::-6]:
        chat.update("regenerate", {"message_id": id_of(chat, text)})
        assert model.requests[-1].messages == views[text]
    assert chat.query("summary") == ""
    assert len(chat.words()) == 8


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/signals", {"signal_name": "regenerate"}, "superseded"),
        ("/staff/take-over", {}, "superseded"),
        ("/staff/give-back", {}, "pending"),
    ],
)
def test_a_withdrawal_holds_before_the_run_has_read_it(stage, model, book, path, body, status):
    model.script(BOOK, "Which flight?")
    chat = stage.chat(book)
    chat.say("Book BA1")
    chat.do("pause")
    sent = len(chat.events("signal_received", "update_received"))
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(chat.post, path, **body)
        eventually(lambda: len(chat.events("signal_received", "update_received")) > sent)
        assert len(chat.approvals(status)) == 1
        chat.do("resume")
        assert answer.result().is_success


@pytest.mark.parametrize("seed", range(2))
def test_any_mix_of_edits_leaves_one_branch(stage, model, book, bookings, seed):
    def respond(request):
        text = said(request, "user")[-1]
        if text.startswith("BA") and request.last["role"] == "user":
            return Call("BookTicket", {"flight_id": text})
        return f"Re {text}"

    model.respond, dice = respond, random.Random(seed)
    chat, branch, flights = stage.chat(book | {"confirm": False}), [], set()
    for number in range(25):
        action = dice.choice(["say", "say", "edit", "regenerate"]) if branch else "say"
        text = f"{dice.choice(['BA', 'hello'])}{number}"
        if action == "say":
            chat.say(text)
        else:
            index = dice.randrange(max(len(branch) - 3, 0), len(branch))
            old, branch = branch[index], branch[:index]
            if action == "edit":
                edit(chat, id_of(chat, old), text)
            else:
                chat.update("regenerate", {"message_id": id_of(chat, text := old)})
        branch.append(text)
        flights |= {text} if text.startswith("BA") else set()

        assert [t for t in said(model.requests[-1], "user") if not t.startswith("[")] == branch
        spoken = [text for role, text in chat.words() if role != "tool"]
        assert spoken == [each for text in branch for each in (text, f"Re {text}")]
        assert bookings.count == len(flights)
        assert all(flight in json.dumps(model.requests[-1].messages) for flight in flights)
