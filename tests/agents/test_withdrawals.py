"""The log's order says whether an approval is still open, whether or not a worker is up."""

import json
import threading
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from highway_engine.store.store import Store
from highway_engine.testing import LocalEngine
from tests.agents.deciding import shields
from tests.agents.stage import is_summary, said
from tests.rig import eventually
from tests.rig.api import Run, data
from tests.rig.cluster import run_async
from tests.rig.model import Call, Say

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
MALFORMED = [
    None,
    "text",
    ["message"],
    {"text": "Wait"},
    {"message": 5},
    {"message": SPACES},
    {"message": "Wait", "timezone": 2},
]
WITHDRAWALS = {
    "update": ("superseded", lambda chat: chat.tell("Wait")),
    "signal": ("superseded", lambda chat: chat.signal("user_message", {"message": "\x00"})),
    "stop": ("cancelled", lambda chat: chat.signal("stop")),
    "end_chat": ("cancelled", lambda chat: chat.signal("end_chat")),
    "cancel": ("cancelled", lambda chat: chat.do("cancel")),
    "force": ("cancelled", lambda chat: chat.do("cancel", force=True)),
}


def calls_when_asked(request):
    """Calls its first tool for a message that says so. So does each sub-agent."""
    if is_summary(request) or not request.last["content"].startswith(("Book", "Leave")):
        return "Fine."
    name = "tip" if "tip" in request.tools else request.tools[0]
    return Call(name, {"task": "Book", "flight_id": "QF12", "amount": 5})


@pytest.fixture
def asking(stage, model, book):
    """Starts a chat whose agent, or a sub-agent so many levels down, waits to book."""
    model.respond = calls_when_asked

    def start(depth=0):
        tool = book
        for level in range(depth):
            tool = {"name": f"Desk{level}", "agent": {"tools": [tool], "grounding": False}}
        chat = stage.chat(tool, grounding=False)
        chat.say("Book QF12")
        return chat, chat.pending()[0]

    return start


@pytest.fixture(scope="module")
def engine():
    """Its clock skips the time that a child gives a cancel to arrive."""
    with LocalEngine() as engine:
        yield engine


def status_of(stage, card):
    return data(stage.api.get(f"/approvals/{card['approval_key']}"))["status"]


def asker_of(stage, card):
    return Run(stage.api, card["workflow_run_id"])


def test_a_withdrawal_holds_from_its_acknowledgement(stage, asking, bookings):
    cases = [(*asking(depth), how) for depth in (0, 2) for how in WITHDRAWALS]
    stage.worker.stop()
    for chat, card, how in cases:
        verdict, withdraw = WITHDRAWALS[how]
        withdraw(chat)
        assert chat.approvals() == [], how
        assert [each["approval_key"] for each in chat.approvals(verdict)] == [card["approval_key"]]
        assert [chat.decide(card, way).status_code for way in ("approve", "reject")] == [409, 409]

    stage.start_worker()
    for chat, card, how in cases:
        verdict, asker = WITHDRAWALS[how][0], asker_of(stage, card)
        if how in ("cancel", "force"):
            assert asker.ended()["status"] == "cancelled"
        else:
            assert chat.wait_event("approval_resolved")["status"] == verdict
            chat.turn(2)
        assert status_of(stage, card) == verdict
    assert bookings.count == 0


def test_a_decision_that_came_first_stands(stage, asking, bookings):
    cases = [(*asking(depth), how) for depth in (0, 1) for how in ("update", "stop", "end_chat")]
    stage.worker.stop()
    for chat, card, how in cases:
        data(chat.decide(card))
        WITHDRAWALS[how][1](chat)
    stage.start_worker()
    for chat, card, _ in cases:
        chat.turn(2)
        assert status_of(stage, card) == "approved"
    assert bookings.count == len(cases)


def test_a_paused_chat_is_withdrawn_from_too(stage, asking):
    chat, card = asking(1)
    chat.do("pause")
    chat.tell("Wait")
    assert chat.decide(card).status_code == 409


def test_a_stop_sent_to_a_sub_agent_withdraws_what_is_below_it(stage, asking):
    chat, card = asking(2)
    middle = Run(stage.api, chat.wait_event("child_started")["run_id"])
    middle.do("pause")
    middle.signal("stop")
    assert chat.decide(card).status_code == 409


def test_what_the_agent_will_refuse_or_has_dealt_with_withdraws_nothing(stage, asking, bookings):
    chat, _ = asking()
    chat.signal("stop")
    chat.say("Book QF12 after all")
    chat.do("pause")
    chat.signal("unheard_of")
    for payload in MALFORMED:
        chat.signal("user_message", payload)
    assert len(chat.approvals()) == 1
    chat.do("resume")
    chat.wait_event("message_refused", len(MALFORMED))
    chat.approve()
    bookings.wait_for_calls(1)


def test_a_message_that_a_sub_agent_has_yet_to_get_withdraws_its_next_request(
    stage, model, book, bookings
):
    def respond(request):
        if request.tools == ["BookTicket"] and not chat.payloads("workflow_paused"):
            chat.do("pause")  # so that nothing is passed down
            chat.tell("Wait")
        return calls_when_asked(request)

    model.respond = respond
    chat = stage.chat({"name": "Desk", "agent": {"tools": [book], "grounding": False}})
    chat.tell("Book QF12")
    (card,) = eventually(lambda: chat.approvals("superseded"))
    assert chat.decide(card).status_code == 409
    chat.do("resume")
    eventually(lambda: "Wait" in said(model.requests[-1], "user"))
    assert bookings.count == 0


def test_an_earlier_chat_of_the_run_withdraws_nothing_from_the_next(stage, model):
    model.respond = calls_when_asked
    chat = stage.start("porter_per_guest")
    chat.signal("guest"), chat.signal("guest")
    chat.pending()
    chat.signal("end_chat")
    chat.wait_event("approval_requested", 2)
    chat.approve()


def test_messages_withdraw_nothing_where_no_agent_listens(stage, model):
    model.respond = calls_when_asked
    for workflow, kind in [("asks_porter", "tool_call"), ("asks_to_pay", "workflow")]:
        run = stage.start(workflow)
        (card,) = run.pending()
        for how in ("update", "stop", "end_chat"):
            WITHDRAWALS[how][1](run)
        assert card["kind"] == kind
        data(run.decide(card))
        run.output()


def test_a_cancel_anywhere_above_withdraws_a_workflows_request(stage):
    cases = []
    for level, force in [(0, False), (0, True), (1, False), (1, True), (2, False)]:
        root = stage.start("above", depth=2)
        (card,) = root.pending()
        middle = Run(stage.api, root.wait_event("child_started")["run_id"])
        cases.append((root, card, [root, middle, asker_of(stage, card)][level], force))
    stage.worker.stop()
    for root, card, cancelled, force in cases:
        cancelled.do("cancel", force=force)
        assert root.decide(card).status_code == 409
    stage.start_worker()
    for _, card, _, _ in cases:
        asker = asker_of(stage, card)
        assert asker.ended()["status"] == "cancelled"
        assert asker.payloads("variable_set") == []  # it did not go on as if refused


@pytest.mark.parametrize("child", [False, True])
def test_a_withdrawal_holds_if_the_server_dies_before_it_closes_the_request(stage, child):
    run = stage.start("shields", child=child)
    (card,) = run.pending()
    run.wait_status("sleeping")

    async def only_ask():
        async with Store.open(stage.cluster.database_url, str) as store:
            await store.control._cancel("acme", run.id, "No longer needed.", "ops", force=False)

    run_async(only_ask())
    run.wait_event("cancel_delivered")
    assert run.decide(card).status_code == 409
    run.do("cancel")
    assert asker_of(stage, card).wait_event("approval_resolved")["status"] == "cancelled"
    run.post("/cancel", force=True)


def test_a_child_that_clean_up_starts_can_ask(stage):
    run = stage.start("asks_to_undo")
    run.wait_status("sleeping")
    run.do("cancel")
    run.approve()
    assert run.output() == "approved"


@pytest.mark.parametrize(("workflow", "force"), [("asks_to_pay", False), ("above", True)])
def test_what_clean_up_asks_can_be_decided(stage, workflow, force):
    run = stage.start(workflow, tidies=True)
    asker = asker_of(stage, run.pending()[0])
    run.do("cancel", force=force)
    (undo,) = run.pending()
    asker.do("cancel")  # a repeat changes nothing
    assert undo["title"] == "Undo"
    data(run.decide(undo))
    assert asker.ended()["status"] == "cancelled"
    assert asker.query("undo") == "approved"


@pytest.mark.parametrize("child", [False, True])
def test_code_that_a_cancel_does_not_reach_is_told_of_the_withdrawal(engine, child):
    run_id = engine.client.submit(shields.__name__, {"child": child})["workflow_run_id"]
    eventually(lambda: list(engine.client.approvals(run_id=run_id)))
    engine.client.cancel(run_id)
    assert engine.result(run_id) == "cancelled"


def test_ag_ui_and_webhooks_withdraw_too(stage, asking):
    (by_hook, hook_card), (by_thread, thread_card) = asking(1), asking(1)
    with stage.cluster.client() as client:
        hook = client.set_webhook("halt", signal="stop", run_id_field="run")
    by_hook.do("pause"), by_thread.do("pause")

    at, body = datetime.now(UTC), json.dumps({"run": by_hook.id})
    headers = {"webhook-id": "1", "webhook-timestamp": str(int(at.timestamp()))}
    headers["webhook-signature"] = Webhook(hook["secrets"][0]).sign("1", at, body)
    data(stage.api.post(hook["path"].removeprefix("/api/v1"), content=body, headers=headers))
    assert by_hook.decide(hook_card).status_code == 409

    path, turn = f"/workflows/{by_thread.id}/agui", {"threadId": "t", "runId": "r", "messages": []}
    wait = {"id": "1", "role": "user", "content": "Wait"}
    with stage.api.stream("POST", path, json=turn | {"messages": [wait]}):
        yes = {"interruptId": thread_card["approval_key"], "payload": {"approved": True}}
        answer = stage.api.post(path, json=turn | {"resume": [yes | {"status": "resolved"}]})
    assert '"code":"conflict"' in answer.text


def test_a_message_that_one_sub_agent_has_answered_reaches_a_slower_one(
    stage, model, book, bookings
):
    gate = threading.Event()

    def respond(request):
        if "Slow" in request.tools and request.last["role"] == "user":
            return Say(calls=[Call("Quick", {"task": "Chat"}), Call("Slow", {"task": "Book"})])
        if request.tools != ["BookTicket"] or bookings.count:
            return "Fine."
        flight = "QF13" if "Make it QF13" in said(request, "user") else "QF12"
        return Say(calls=[Call("BookTicket", {"flight_id": flight})], gate=gate)

    model.respond = respond
    slow = {"name": "Slow", "agent": {"tools": [book], "grounding": False}}
    chat = stage.chat({"name": "Quick", "agent": {"talks_to_user": True}}, slow, grounding=False)
    chat.tell("Book QF12")
    eventually(lambda: len(model.requests) == 3)
    chat.tell("Make it QF13")
    eventually(lambda: len(chat.messages("assistant")) == 3)
    gate.set()
    (card,) = chat.pending()
    assert card["approval_data"]["arguments"] == {"flight_id": "QF13"}
    data(chat.decide(card))
    bookings.wait_for_calls(1)
