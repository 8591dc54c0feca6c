"""An edit passes every check that the call did, or the approval stays open."""

import json

import pytest

from highway_engine.core.errors import InvalidInput
from tests.rig.api import data
from tests.rig.model import Call

FARES = """
def preview(flight_id, price):
    if price < 100:
        raise ValueError(f"No fare is as low as {price}.")
    return f"{flight_id} for {price}"

def run(flight_id, price):
    return {"paid": price}
"""
PARAMETERS = {
    "type": "object",
    "properties": {"flight_id": {"type": "string"}, "price": {"type": "number"}},
    "required": ["flight_id", "price"],
}


def refusal(chat, **edits):
    answer = chat.decide(chat.pending()[0], arguments=edits)
    assert (answer.status_code, len(chat.approvals())) == (400, 1), answer.text
    return f"{answer.json()['code']}: {answer.json()['message']}"


def result_of(chat):
    chat.turn(2)
    return json.loads(chat.messages("tool")[0]["content"])


def test_what_the_schema_can_tell_needs_no_worker(stage, model, bookings):
    seat = {"type": "object", "properties": {"row": {"type": "integer", "default": 9}}}
    properties = PARAMETERS["properties"] | {"seats": {"type": "array", "items": seat}}
    model.script(Call("BookTicket", {"flight_id": "A1", "price": 120}), "Booked.")
    chat = stage.chat(bookings.tool(parameters=PARAMETERS | {"properties": properties}))
    chat.say("Book A1")
    stage.worker.stop()

    assert "prize: There is no such argument" in refusal(chat, prize=100)
    assert "seats.0.rwo: There is no such" in refusal(chat, seats=[{"rwo": 1}])
    assert "Missing required arguments: flight_id" in refusal(chat, flight_id=" ")
    assert "price" in refusal(chat, price="cheap")
    approved = data(chat.decide(chat.pending()[0], arguments={"seats": [{}]}))["arguments"]
    assert approved == {"flight_id": "A1", "price": 120, "seats": [{"row": 9}]}
    stage.start_worker()
    chat.turn(2)
    assert [booking.json for booking in bookings.calls] == [approved]


def test_an_edit_must_pass_the_preview(stage, model):
    tool = {"name": "Book", "parameters": PARAMETERS, "confirm": True, "python": FARES}
    model.script(
        Call("Desk", {"task": "A1"}), Call("Book", {"flight_id": "A1", "price": 120}), "Ok.", "Ok."
    )
    chat = stage.chat({"name": "Desk", "agent": {"tools": [tool]}})
    chat.say("Book A1")
    assert "No fare is as low as 5" in refusal(chat, price=5)

    stage.worker.stop()
    assert "No fare is as low as 6" in refusal(chat, price=6)
    chat.approve(arguments={"price": 150})
    stage.start_worker()
    assert result_of(chat) == {"paid": 150}


def test_a_preview_reads_earlier_results_with_the_run_paused(stage, model):
    fares = {"name": "Fares", "python": "def run(): return [120, 150]"}
    source = FARES.replace("price):", "price, call):", 1)
    source = source.replace("price < 100", "price not in call['results'][0]['result']")
    tool = {"name": "Book", "parameters": PARAMETERS, "confirm": True, "python": source}
    model.script(Call("Fares", {}), Call("Book", {"flight_id": "A1", "price": 120}), "Ok.")
    chat = stage.chat(fares, tool | {"reads": ["Fares"]})
    chat.say("Book A1")
    chat.do("pause")
    assert "No fare is as low as 130" in refusal(chat, price=130)
    chat.approve(arguments={"price": 150})
    chat.do("resume")
    chat.turn(2)
    assert json.loads(chat.messages("tool")[1]["content"]) == {"paid": 150}


def test_an_edit_must_fit_the_functions_types(stage, model):
    model.script(Call("reserve", {"stay": {"first_day": 3, "last_day": 5}}), "Reserved.")
    chat = stage.start("porter")
    chat.say("A room, please")
    assert "cannot end before it begins" in refusal(chat, stay={"first_day": 3, "last_day": 1})
    chat.do("pause")
    assert "cannot end before it begins" in refusal(chat, stay={"first_day": 3, "last_day": 2})
    chat.approve(arguments={"stay": {"first_day": 3, "last_day": 9}})
    chat.do("resume")
    assert result_of(chat) == 6


def test_the_run_checks_a_function_that_the_api_knows_in_another_form(stage, model):
    model.script(Call("reserve", {"stay": {"first_day": 3, "last_day": 5}}), "Reserved.")
    parameters = {"type": "object", "properties": {"stay": {"type": "object"}}}
    chat = stage.chat({"name": "reserve", "function": "reserve", "parameters": parameters})
    chat.say("A room, please")
    assert "cannot end before it begins" in refusal(chat, stay={"first_day": 3, "last_day": 1})
    chat.do("pause")
    assert refusal(chat, stay={"first_day": 3, "last_day": 9}).startswith("edit_not_checked")
    chat.do("resume")
    chat.approve(arguments={"stay": {"first_day": 3, "last_day": 9}})
    assert result_of(chat) == 6


def test_no_client_approves_a_field_that_the_tool_lacks(stage, model, book, bookings):
    model.script(Call("BookTicket", {"flight_id": "A1"}), "Booked.")
    chat = stage.chat(book)
    chat.say("Book A1")
    key, edit = chat.pending()[0]["approval_key"], {"seat": "1A"}

    with stage.cluster.client() as client, pytest.raises(InvalidInput, match="seat: There is no"):
        client.approve(key, arguments=edit)
    command = stage.cluster.hwe("approvals", "approve", key, "--arguments", json.dumps(edit))
    assert command.returncode == 1
    assert "seat: There is no" in command.stderr
    resume = {"interruptId": key, "status": "resolved"}
    for payload in ({"arguments": edit}, edit):
        turn = {"resume": [resume | {"payload": {"approved": True} | payload}], "messages": []}
        answer = chat.post("/agui", threadId="t", runId="r", **turn)
        assert '"RUN_ERROR"' in answer.text
        assert "seat" in answer.text
    assert chat.decide(chat.pending()[0], **edit).status_code == 400
    assert (len(chat.approvals()), bookings.count) == (1, 0)


def test_a_function_of_plain_types_is_checked_by_its_schema_alone(stage, model):
    model.script(Call("tip", {"amount": 5}), "Thanks.")
    chat = stage.start("porter")
    chat.say("Leave a tip")
    chat.do("pause")
    assert "currency: There is no such" in refusal(chat, currency="EUR")
    chat.approve(arguments={"amount": 7})
    chat.do("resume")
    assert result_of(chat) == 7


def test_a_workflows_request_takes_no_misspelt_field(stage):
    run = stage.start("asks_to_pay")
    assert "ammount: There is no such" in refusal(run, ammount=5)
    run.approve(arguments={"amount": 5})
    assert run.output() == "approved"
