"""What a user can rely on, whichever framework the agent is written in."""

import json

import pytest

from tests.agents.stage import said
from tests.frameworks.stage import KINDS, calls, steps
from tests.rig import eventually
from tests.rig.api import Api, data
from tests.rig.model import Call, Fail, Say

REFUND = {"order": "A1", "amount": 5}
PNG = bytes.fromhex("89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489")


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def chat(start, kind):
    return start(kind)


def test_replies_are_streamed_remembered_and_counted(chat, model):
    model.script(Say("Good day to you", usage=(11, 4)))
    assert chat.say("Hello") == "Good day to you"
    assert chat.on_screen() == ["Good day to you"]
    model.script(Say("Ada", usage=(20, 1)), Say("They talked.", usage=(5, 2)))
    assert chat.say("Who am I?") == "Ada"
    system, *rest = [(m["role"], m["content"]) for m in model.requests[1].messages]
    assert "You serve a shop" in system[1]
    assert rest == [("user", "Hello"), ("assistant", "Good day to you"), ("user", "Who am I?")]
    chat.signal("end_chat")
    result = chat.output()
    assert (result["response"], result["summary"]) == ("Ada", "They talked.")
    assert (result["usage"]["input_tokens"], result["usage"]["output_tokens"]) == (36, 7)


def test_each_model_call_and_tool_call_is_a_step_that_knows_the_user(chat, shop):
    assert "search done" in chat.say(calls(lookup={"order": "A1"}, search={"words": "hat"}))
    assert sorted(steps(chat, "model", "tool")) == ["lookup", "model", "model", "search"]
    assert [call.json["user"] for call in shop.requests(chat, "lookup")] == ["ada"]
    assert [m["role"] for m in chat.messages()] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
    ]
    assert json.loads(chat.messages("tool")[0]["content"])["result"].endswith("done")
    assert chat.say("Thanks") == "Got Thanks"


def test_a_confirmed_tool_runs_once_as_edited_while_its_sibling_does_not_wait(chat, shop):
    waiting = chat.send(calls(refund=REFUND, lookup={"order": "A1"}))["response"]
    (approval,) = chat.pending()
    assert waiting["approval_keys"] == [approval["approval_key"]]
    assert approval["approval_data"] == {"tool": "refund", "arguments": REFUND}
    assert (len(shop.calls(chat, "lookup")), shop.calls(chat, "refund")) == (1, [])
    chat.wait_status("sleeping")
    assert chat.decide(approval, arguments={"order": "A1", "amount": "much"}).status_code == 400
    chat.approve(arguments={"order": "A1", "amount": 3})
    assert chat.turn(2) == "answered"
    assert shop.calls(chat, "refund") == [{"order": "A1", "amount": 3}]


def test_a_rule_decides_whether_to_ask(start, kind, shop):
    chat = start(f"{kind}_with_rules")
    assert "refund done" in chat.say(calls(refund=REFUND))
    assert chat.send(calls(refund=REFUND | {"amount": 500}))["response"]["approval_keys"]
    assert shop.calls(chat, "refund") == [REFUND]


def test_the_model_learns_that_arguments_were_edited(chat, model):
    chat.send(calls(refund=REFUND))
    chat.approve(arguments={"order": "A1", "amount": 3})
    assert chat.turn(2) == "answered"
    assert "arguments_as_edited_by_the_user" in model.requests[-1].last["content"]


def test_a_rejected_or_superseded_call_does_not_run(chat, shop, model):
    chat.send(calls(refund=REFUND))
    data(chat.decide(chat.pending()[0], "reject", comment="Too much"))
    assert chat.turn(2) == "answered"
    assert "Too much" in model.requests[-1].last["content"]
    chat.send(calls(refund=REFUND))
    assert chat.say("Never mind") == "Got Never mind"
    assert "superseded" in said(model.requests[-1], "tool")[-1]
    assert (chat.approvals(), shop.calls(chat, "refund")) == ([], [])


def test_a_confirmed_tool_that_times_out_has_an_unknown_outcome(chat):
    chat.send(calls(refund={"order": "lost", "amount": 5}))
    chat.approve()
    assert chat.turn(2) == "answered"
    assert "outcome of refund is unknown" in chat.messages("system")[0]["content"]


def test_stop_keeps_the_text_so_far_and_closes_the_connection(chat, model):
    chat.tell("hang")
    eventually(lambda: chat.on_screen() == ["One two "])
    chat.signal("stop")
    assert chat.replies(1)[0]["response"] == {"response": "One two ", "stopped": True}
    assert model.requests[0].disconnected.wait(10)
    for text in ("Again", "And again"):
        assert chat.say(text) == f"Got {text}"
    assert said(model.requests[-1], "assistant")[0].count("stopped this turn") == 1


def test_stop_during_a_tool_leaves_a_history_that_the_model_takes(chat, shop):
    shop.held.add("search")
    chat.tell(calls(search={"words": "hat"}))
    shop.wait_for(chat, "search")
    chat.signal("stop")
    assert chat.turn(1) == "stopped"
    assert chat.say("Hello") == "Got Hello"


def test_a_failed_turn_or_a_cap_does_not_end_the_chat(chat, model):
    failed = chat.send("fail")
    assert (failed["status"], failed["error"]["code"][:5]) == ("error", "model")
    model.script(Say(calls=[Call("lookup", {"order": "A1"})], usage=(60_000, 1)))
    assert chat.send("Look")["error"]["code"] == "limit_exceeded"
    assert chat.say("Hello") == "Got Hello"


def test_a_model_call_that_hangs_is_made_again(chat, model):
    model.script(Say("Half a reply", hang_after=1), "A whole one.")
    chat.tell("Hello")
    chat.wait_event("message_delta")
    assert chat.update("retry_turn")["response"]["response"] == "A whole one."
    assert chat.on_screen() == ["A whole one."]


def test_a_wrong_setting_costs_no_message_and_a_flagged_one_only_itself(chat, model):
    model.respond = lambda request: Fail(400, "Unknown parameter")
    error = chat.send("I am Ada")["error"]
    assert (error["code"], "Unknown parameter" in error["message"]) == ("model_error", True)

    model.respond = lambda request: Fail(400) if "taboo" in str(request.messages) else "Fine."
    assert chat.update("retry_turn")["response"]["response"] == "Fine."
    assert chat.send("Something taboo")["error"]["code"] == "model_refused"
    assert chat.say("Something else") == "Fine."
    assert said(model.requests[-1], "user")[0] == "I am Ada"


def test_the_model_is_told_of_a_wrong_call(chat, shop):
    assert chat.say(calls(lookup={"ordre": "A1"}, nothing={})).startswith("Got ")
    assert [m["role"] for m in chat.messages()] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
    ]
    assert shop.calls(chat, "lookup") == []


def test_files_reach_the_model_and_stay_out_of_the_log(chat, stage, model):
    def upload(content, kind):
        sent = stage.api.post("/files?user_id=ada", content=content, headers={"Content-Type": kind})
        return data(sent)["file_id"]

    model.respond = lambda request: "Seen"
    chat.say("Look", attachments=[upload(b"Total: 42", "text/plain"), upload(PNG, "image/png")])
    chat.say("And now?")
    for request in model.requests:
        assert "Total: 42" in json.dumps(request.body)
        assert "data:image/png;base64,iVBOR" in json.dumps(request.body)
    assert "iVBOR" not in json.dumps(chat.events())


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_tool_of_the_users_page_is_offered_and_asked(chat):
    page = [
        {"name": "locate", "description": "Where the user is.", "parameters": {"type": "object"}}
    ]
    (asked,) = chat.send(calls(locate={}), client_tools=page)["response"]["client_calls"]
    results = [{"tool_call_id": asked["id"], "result": "Oslo"}]
    assert (
        "Oslo" in chat.update("client_tool_results", {"results": results})["response"]["response"]
    )


def test_an_edit_an_imported_history_and_hooks_apply(start, kind, model):
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    chat = start(f"{kind}_with_hooks", initial_messages=earlier)
    chat.say("One")
    assert chat.say("My card is 4111", replaces="last") == "Got My card is ****"
    assert chat.say("Say classified") == "Got Say ****"
    chat.say("Thanks")
    assert said(model.requests[-1], "user") == ["Hi", "My card is ****", "Say classified", "Thanks"]
    assert "classified" not in str(said(model.requests[-1], "assistant"))


def test_a_workflow_can_ask_and_chat(start, kind):
    chat = start("ask_then_chat", kind=kind, request="One")
    assert chat.say("Two") == "Got Two"
    chat.signal("end_chat")
    assert chat.output() == ["Got One", "Got Two"]


def test_a_role_decides_while_the_chat_goes_on(stage, start, kind, shop):
    chat, large = start(f"{kind}_supervised"), REFUND | {"amount": 500}
    assert "refund done" in chat.say(calls(refund=REFUND))
    assert "pending" in chat.say(calls(refund=large))
    assert chat.say("Any news?") == "Got Any news?"
    (approval,) = chat.pending()
    assert chat.decide(approval).status_code == 403
    with Api(stage.cluster.url, stage.cluster.new_token(roles=["supervisor"])) as supervisor:
        data(supervisor.post(f"/approvals/{approval['approval_key']}/approve"))
    assert chat.turn(4) == "answered"
    assert shop.calls(chat, "refund") == [REFUND, large]
