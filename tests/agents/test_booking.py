"""The whole path: a message, a search, an approval, a dead worker, and exactly one ticket."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from agentic_bot import workflow_path

from tests.agents.stage import on_screen
from tests.rig.bookings import Answer
from tests.rig.model import Call, Say, proposal


def test_one_booking_survives_a_killed_worker(stage, model, bookings, book, search):
    model.script(
        Call("Search", {"city": "Oslo"}),
        Say("I will book SK42.", calls=[Call("BookTicket", {"flight_id": "SK42"})]),
        Say("Your ticket is T1.", delay=0.03),
        "They booked SK42 to Oslo.",
    )
    chat = stage.chat(search, book)
    with ThreadPoolExecutor() as pool:
        watched = pool.submit(list, chat.stream())
        try:
            result = chat.send("Book SK42 to Oslo")
            (approval,) = chat.approvals()
            assert result["response"] == {
                "response": "I will book SK42.",
                "approval_keys": [approval["approval_key"]],
            }
            call = {"tool": "BookTicket", "arguments": {"flight_id": "SK42"}}
            assert approval["approval_data"] == call

            stage.worker.kill()
            chat.approve()
            assert bookings.count == 0
            stage.start_worker()
            assert chat.turn(2) == "answered"
        finally:
            chat.signal("end_chat")
        seen = watched.result()

    assert [booking.json for booking in bookings.calls] == [{"flight_id": "SK42"}]
    assert len(model.requests) == 4
    task, transcript = (message["content"] for message in model.requests[-1].messages)
    assert transcript.endswith(task)  # or a small model carries the conversation on
    assert seen == chat.events()
    assert [event["seq"] for event in seen] == list(range(1, len(seen) + 1))
    assert on_screen(seen) == ["I will book SK42.", "Your ticket is T1."]

    stage.worker.kill()
    assert chat.output()["summary"] == chat.query("summary") == "They booked SK42 to Oslo."
    assert chat.query("tool_data") == call | {"missing": []}
    assert chat.words()[-2:] == [("tool", '{"ticket":"T1"}'), ("assistant", "Your ticket is T1.")]
    assert chat.post("/updates", update_name="user_message", update_payload={}).status_code == 409


def test_the_shipped_travel_agent_books_an_offered_flight(stage, model):
    day = str(datetime.now(UTC).date() + timedelta(days=30))
    offered = {}

    def list_flights(request):
        offered.update(json.loads(request.last["content"])["flights"][0])
        return "The cheapest is first."

    def book(discount):
        return lambda request: Call(
            "BookTicket",
            {"flight_id": offered["flight_id"], "price_usd": offered["price_usd"] - discount},
        )

    trip = {"origin": "San Francisco", "destination": "New York", "date": day}
    model.script(Call("SearchFlights", trip), list_flights, book(50), book(0), "Booked.")
    chat = stage.start(json.loads(workflow_path("travel_agent").read_text()))
    assert chat.say(f"From San Francisco to New York on {day}") == "The cheapest is first."

    stage.kill_and_replace_worker()
    chat.say("Book the cheapest")
    (approval,) = chat.approvals()
    assert str(offered["price_usd"]) in approval["description"]
    chat.approve()
    assert chat.turn(3) == "answered"

    _, wrong_price, ticket = chat.messages("tool")
    assert wrong_price["error"]
    assert json.loads(ticket["content"])["status"] == "booked"


def test_the_shipped_scout_reads_its_guide_when_it_is_guided(stage, model, searches):
    page = b"<html><body><p>Lisbon has seven hills.</p></body></html>"
    searches.respond = lambda request: Answer(page, headers={"Content-Type": "text/html"})
    source = workflow_path("trip_planner").read_text()
    planner = json.loads(source.replace("https://en.wikivoyage.org", searches.url))
    planner["tasks"]["chat"]["guided"] = True
    model.script(proposal("ScoutDestination", place="Lisbon"))
    model.script(proposal("ReadPage", url=f"{searches.url}/wiki/Lisbon"), "It has seven hills.")

    chat = stage.start(planner)
    assert chat.say("What is there to see in Lisbon?") == "What would you like to do next?"
    assert [call.path for call in searches.calls] == ["/wiki/Lisbon"]
    assert "seven hills" in model.requests[-1].last["content"]
    assert chat.on_screen() == ["It has seven hills.", "What would you like to do next?"]


def test_the_guided_planner_learns_that_a_dropped_booking_failed(stage, model):
    planner = json.loads(workflow_path("trip_planner").read_text())
    planner["tasks"]["chat"]["guided"] = True
    eve = datetime.now(UTC).date() + timedelta(days=20)
    day = f"{eve:%B} {eve.day}"
    trip = {"origin": "London", "destination": "Sydney", "date_of": "arrival"}
    model.script(proposal("ArrangeFlight", **trip, date=str(eve)))
    model.script(proposal("SearchFlights", **trip, date=str(eve)))
    chat = stage.start(planner)
    assert chat.say(f"Fly me from London to Sydney, arrival by {day}") == "I found 3 flights."
    search = json.loads(chat.messages("tool")[0]["content"])
    assert search["arrives_by"] == str(eve)
    flight = {name: search["flights"][0][name] for name in ("flight_id", "price_usd")}
    model.script(proposal("BookTicket", **flight))
    chat.say("Book the first flight")
    chat.pending()

    model.script(proposal("finish"), proposal("just_reply"), "It is booked. Where else?")
    assert chat.say("Forget the flight") == "Where else?"
