"""What each framework offers keeps working."""

import json

import pytest

from tests.agents.stage import said
from tests.frameworks.stage import calls, steps
from tests.rig.api import data
from tests.rig.model import Call

REFUND = {"order": "A1", "amount": 5}


def test_pydantic_ai_gets_deps_and_may_do_io_in_its_callbacks(start, model):
    assert json.loads(start("pydantic_personal").say(calls(whoami={}))[4:]) == ["ada", "ada"]
    assert "The plan is gold." in str(model.requests[0].messages)
    assert "The customer is ada." in str(model.requests[0].messages)


def test_an_answer_that_a_validator_refuses_is_never_shown(start, model):
    chat = start("pydantic_personal")
    model.script("The secret is 42", "I cannot say")
    assert chat.say("Tell me") == "I cannot say"
    assert chat.on_screen() == []
    assert chat.words() == [("user", "Tell me"), ("assistant", "I cannot say")]
    assert chat.say("Thanks") == "Got Thanks"


def test_a_model_that_cannot_stream_works(start):
    chat = start("pydantic_unstreamed")
    assert [chat.say("One"), chat.say("Two")] == ["1 messages", "3 messages"]


@pytest.mark.parametrize(
    ("framework", "reply"),
    [
        ("pydantic", Call("final_result", {"score": 7})),
        ("openai", '{"score": 7}'),
        ("langgraph", Call("Verdict", {"score": 7})),
    ],
)
def test_structured_output(start, model, framework, reply):
    model.script(reply, reply, "They talked.")
    chat = start(f"{framework}_judge")
    assert [json.loads(chat.say(text)) for text in ("One", "Two")] == [{"score": 7}] * 2
    chat.signal("end_chat")
    assert chat.output()["output"] == {"score": 7}
    if framework != "langgraph":
        model.script(reply)
        assert start(f"{framework}_judging", request="Judge").output() == 7


@pytest.mark.parametrize("framework", ["pydantic", "openai"])
def test_a_frameworks_own_approvals_are_ours(start, shop, framework):
    chat = start(f"{framework}_approvals")
    assert "pay done" in chat.say(calls(pay={"amount": 5}))
    chat.send(calls(pay={"amount": 500}, refund=REFUND))
    asked = {each["approval_data"]["tool"]: each for each in chat.pending(2)}
    data(chat.decide(asked["refund"], "reject"))
    data(chat.decide(asked["pay"]))
    chat.wait_event("message_completed", 9)
    assert shop.calls(chat, "pay") == [{"amount": 5}, {"amount": 500}]
    assert shop.calls(chat, "refund") == []
    assert [m["name"] for m in chat.messages("tool")] == ["pay", "refund", "pay"]


@pytest.mark.parametrize(("framework", "field"), [("pydantic", "task"), ("openai", "input")])
def test_an_agent_within_a_tool_has_steps_and_approvals(start, shop, model, framework, field):
    chat = start(f"{framework}_delegating")
    model.script(Call("delegate", {field: "Refund"}, "same_id"), Call("refund", REFUND, "same_id"))
    waiting = chat.send("Go")
    assert len(waiting["response"]["approval_keys"]) == 1
    chat.approve()
    assert chat.turn(2) == "answered"
    assert shop.calls(chat, "refund") == [REFUND]
    assert steps(chat, "model", "tool") == [
        "model",
        "delegate",
        "model",
        "refund",
        "model",
        "model",
    ]
    assert len(chat.on_screen()) == 1


@pytest.mark.parametrize(("framework", "field"), [("pydantic", "task"), ("openai", "input")])
def test_a_message_or_stop_ends_the_wait_of_an_agent_within_a_tool(start, shop, framework, field):
    chat = start(f"{framework}_delegating")
    delegating = calls(delegate={field: calls(refund=REFUND)})
    chat.send(delegating)
    assert chat.say("Never mind") == "Got Never mind"
    chat.send(delegating)
    chat.signal("stop")
    assert chat.say("Hello") == "Got Hello"
    assert (chat.approvals(), shop.calls(chat, "refund")) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["pydantic", "openai"])
def test_mcp_tools_are_steps(start, framework):
    chat = start(f"{framework}_mcp")
    chat.send(calls(stock={"item": "hats"}))
    chat.approve()
    assert chat.turn(2) == "answered"
    assert "3 of hats" in chat.messages("assistant")[-1]["content"]
    assert steps(chat, "tool") == ["stock"]


def test_a_hand_off_and_the_context_last_into_later_turns(start, model):
    chat = start("openai_triage")
    chat.say(calls(transfer_to_seats={}))
    chat.say(calls(choose_seat={"seat": "4F"}))
    chat.say("Thanks")
    assert said(model.requests[-1], "system") == ["Seat of ada: 4F"]
    assert not any(message.get("error") for message in chat.messages())
    chat.say(calls(transfer_to_triage={}))
    chat.say("Thanks")
    assert said(model.requests[-1], "system") == ["You route."]


def test_guardrails_show_nothing_that_they_refuse_and_the_chat_goes_on(start, model):
    chat = start("openai_guarded")
    assert "on_topic" in chat.send("My homework")["error"]["message"]
    assert "no_secrets" in chat.send("A secret")["error"]["message"]
    assert chat.say("Hello") == "Got Hello"
    assert not any("Got" in m["content"] for m in chat.messages("assistant")[:-1])
    assert steps(chat, "model") == ["model"] * 5


@pytest.mark.parametrize(
    "graph", ["prebuilt", "by_hand", "with_breakpoint", "reviewed", "reviewed_per_call"]
)
def test_a_graphs_tool_waits_for_its_approval(start, shop, graph):
    chat = start(graph)
    chat.send(calls(refund=REFUND))
    assert chat.pending()[0]["approval_data"] == {"tool": "refund", "arguments": REFUND}
    data(chat.decide(chat.pending()[0], "reject"))
    assert (chat.turn(2), shop.calls(chat, "refund")) == ("answered", [])
    chat.send(calls(refund=REFUND))
    chat.approve()
    assert (chat.turn(4), shop.calls(chat, "refund")) == ("answered", [REFUND])
    assert len(chat.messages("tool")) == 2
    (started,) = [step for step in chat.payloads("step_started") if step["name"] == "refund"]
    assert not started["repeatable"]
    assert chat.say("Thanks") == "Got Thanks"


def test_a_graphs_state_lasts_into_later_turns(start):
    chat = start("cart")
    replies = [chat.say(calls(add={"item": item})) for item in "abc"]
    assert replies == ["Got a", "Got a, b", "Got a, b, c"]
    added = [step["output"].get("appended") for step in chat.payloads("step_completed")]
    assert [len(each["items"]) for each in added if each] == [1, 1]  # and not the whole list


@pytest.mark.parametrize(
    ("verdict", "body", "reply"),
    [
        ("approve", {}, "Sent: True"),
        ("approve", {"arguments": {"answer": "by post"}}, "Sent: by post"),
        ("reject", {}, "Not sent"),
    ],
)
def test_an_interrupt_in_a_sub_graph_is_an_approval(start, shop, verdict, body, reply):
    chat = start("asks_in_node")
    chat.send("Go")
    (approval,) = chat.pending()
    assert approval["approval_data"]["arguments"] == {"question": "Send it?"}
    data(chat.decide(approval, verdict, **body))
    assert chat.turn(2) == "answered"
    assert chat.words()[-1] == ("assistant", reply)
    assert len(shop.calls(chat, "draft")) == 1


def test_an_interrupt_in_a_tool_does_not_repeat_its_sibling(start, shop):
    chat = start("asks_in_tool")
    chat.send(calls(lookup={"order": "A1"}, wire={"amount": 5}))
    chat.approve()
    assert chat.turn(2) == "answered"
    assert (len(shop.calls(chat, "lookup")), len(shop.calls(chat, "wire"))) == (1, 1)


def test_a_state_may_be_a_pydantic_model(start):
    chat = start("counter")
    assert [chat.say("Go"), chat.say("Go")] == ["Turn 1", "Turn 2"]


def test_a_sub_graphs_tool_hands_over_to_another(start, model):
    assert start("team").say(calls(transfer={})) == "Got moved"
    assert said(model.requests[-1], "system") == ["You are second."]


def test_send_and_command(start):
    assert start("fans_out").say("Go") == "3 parts"


def test_a_graph_without_messages_shows_only_its_answer(start):
    chat = start("pipeline")
    assert chat.say("Why?") == "Got Got Classify: Why? for ada, gold"
    assert chat.on_screen() == ["Got Got Classify: Why? for ada, gold"]
    assert (len(chat.words()), steps(chat, "model")) == (2, ["model", "model"])


def test_a_graph_may_remove_messages(start, model):
    chat = start("forgetful")
    for text in ("One", "Two", "Three"):
        chat.say(text)
    assert [message["content"] for message in model.requests[-1].messages] == ["Three"]
    assert len(chat.words()) == 6


def test_a_tool_that_confirm_probably_means_does_not_run(start, shop):
    chat = start("pydantic_misnamed")
    assert "guards 'refund'" in chat.send(calls(shop_refund=REFUND))["error"]["message"]
    assert shop.calls(chat, "refund") == []
    assert "lookup done" in chat.say(calls(shop_lookup={"order": "A1"}))
    assert "refund done" in start("pydantic_unasked").say(calls(shop_refund=REFUND))


def test_a_hosted_tools_approval_is_ours(start):
    chat = start("openai_hosted")
    for turn, verdict, reply in (2, "approve", "True"), (4, "reject", "False"):
        chat.send("Go")
        (approval,) = chat.pending()
        assert approval["approval_data"] == {"tool": "erase", "arguments": {"page": 1}}
        data(chat.decide(approval, verdict))
        assert (chat.turn(turn), chat.words()[-1]) == ("answered", ("assistant", reply))


def test_a_human_interrupt_is_answered_in_its_own_format(start):
    chat, responses = start("human_interrupt"), []
    for verdict, body in ("approve", {}), ("approve", {"arguments": {"to": "bo"}}), ("reject", {}):
        chat.send("Go")
        data(chat.decide(chat.pending()[0], verdict, **body))
        assert chat.turn(2 * len(responses) + 2) == "answered"
        responses.append(json.loads(chat.words()[-1][1]))
    assert [response["type"] for response in responses] == ["accept", "edit", "response"]
    assert responses[1]["args"] == {"action": "send", "args": {"to": "bo"}}


def test_langchains_fake_model_keeps_its_tool_calls(start, shop):
    chat = start("fake_model")
    assert chat.say("Go") == "All done"
    assert (shop.calls(chat, "refund"), chat.on_screen()) == ([REFUND], ["Wait", "All done"])


@pytest.mark.parametrize("framework", ["pydantic", "openai"])
def test_a_tool_in_a_thread_may_run_an_agent(start, shop, framework):
    chat = start(f"{framework}_in_thread")
    chat.send(calls(delegate={"input": calls(refund=REFUND)}))
    chat.approve()
    assert (chat.turn(2), shop.calls(chat, "refund")) == ("answered", [REFUND])
    assert "refund done" in chat.words()[-1][1]


def test_a_hand_off_whose_result_is_filtered_out_has_not_failed(start, model):
    model.script(Call("transfer_to_checker", {}), "Checked")
    chat = start("openai_filtering")
    assert chat.say("Go") == "Checked"
    assert [message.get("error") for message in chat.messages("tool")] == [None]
    assert chat.say("Thanks") == "Got Thanks"
    assert said(model.requests[-1], "system") == ["You check."]
