"""Tools as agents and tasks call them, through the API and a real worker."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from agentic_bot import workflow_path

from tests.rig.api import data
from tests.rig.bookings import Answer, Bookings
from tests.rig.model import Call, ModelServer


@pytest.fixture(scope="module")
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture(scope="module")
def cluster(new_cluster, model):
    with new_cluster() as cluster:
        cluster.serve(env=model.env() | {"HWE_ALLOW_HOSTS": "127.0.0.1"})
        yield cluster


@pytest.fixture
def api(cluster):
    with cluster.api() as api:
        yield api


@pytest.fixture
def service():
    with Bookings() as service:
        yield service


def agent_with(*tools):
    chat = {"task_id": "chat", "operator_type": "agent", "tools": tools}
    return {"name": "agent", "tasks": {"chat": chat}}


def say(run, message):
    return run.update("user_message", {"message": message})["response"]["response"]


def test_busy_service_is_tried_again_with_the_same_key(api, model, service):
    answers = iter([Answer(status=503, headers={"Retry-After": 0}), Answer({"ticket": "T9"})])
    service.respond = lambda _: next(answers)
    model.script(Call("BookTicket", {"flight_id": "SK42"}), lambda seen: seen.last["content"])
    run = api.start(agent_with(service.tool(confirm=False, repeatable=True)))
    assert json.loads(say(run, "Book SK42")) == {"ticket": "T9"}
    assert service.keys == [service.keys[0]] * 2


def test_confirmed_call_that_got_no_answer_is_not_sent_again(api, model, service):
    service.respond = lambda _: None
    model.script(Call("BookTicket", {"flight_id": "SK42"}), "I cannot tell.")
    run = api.start(agent_with(service.tool()))
    say(run, "Book SK42")
    data(api.post(f"/approvals/{run.approvals()[0]['approval_key']}/approve", json={}))
    run.wait_event("turn_ended", 2)
    [failure] = run.payloads("step_failed")
    assert (failure["error"]["code"], failure["retry_at"]) == ("outcome_unknown", None)
    assert service.count == 1


def test_secret_reaches_the_service_and_nothing_else(api, cluster, model, service):
    data(api.put("/secrets/crm", json={"value": "s3cr3t-value"}))
    service.respond = lambda call: Answer({"you_sent": call.headers["Authorization"]})
    http = {"url": service.url, "headers": {"Authorization": "Bearer {{secrets.crm}}"}}
    model.script(Call("BookTicket", {"flight_id": "SK42"}), lambda seen: seen.last["content"])
    run = api.start(agent_with(service.tool(confirm=False, http=http)))
    assert json.loads(say(run, "Book SK42")) == {"you_sent": "Bearer [secret]"}
    assert service.calls[0].headers["Authorization"] == "Bearer s3cr3t-value"
    assert "s3cr3t" not in json.dumps(run.events())


def test_trip_planner_scouts_and_then_books(api, model, service):
    day = str(datetime.now(UTC).date() + timedelta(days=30))
    trip = {"origin": "London", "destination": "Lisbon", "date": day}
    page = b"<html><body><article><p>Lisbon has seven hills and trams.</p></article></body></html>"
    service.respond = lambda _: Answer(page, headers={"Content-Type": "text/html"})

    def book_first(seen):
        flight = json.loads(seen.last["content"])["flights"][0]
        return Call("BookTicket", {name: flight[name] for name in ("flight_id", "price_usd")})

    model.script(
        Call("ScoutDestination", {"place": "Lisbon"}),
        Call("ReadPage", {"url": service.url}),
        lambda seen: json.loads(seen.last["content"])["text"],
        lambda seen: seen.last["content"],
        Call("ArrangeFlight", trip),
        Call("SearchFlights", trip),
        book_first,
        "Enjoy Lisbon.",
    )
    run = api.start(json.loads(workflow_path("trip_planner").read_text()))
    assert "seven hills" in say(run, "Tell me about Lisbon")
    say(run, f"Fly me there from London on {day}")
    approval = run.wait_event("approval_requested")
    assert "London (LHR) to Lisbon (LIS)" in approval["description"]
    data(api.post(f"/approvals/{approval['approval_key']}/approve", json={}))
    run.wait_event("turn_ended", 3)
    [ticket] = [m for m in run.payloads("message_completed") if m.get("name") == "BookTicket"]
    assert json.loads(ticket["content"])["status"] == "booked"
    assert run.query("history")[-1] == {"role": "assistant", "content": "Enjoy Lisbon."}


def tasks(*calls):
    """A definition that makes these calls in turn. Each is a built-in's name and its arguments."""
    chain = {
        f"t{n}": {
            "task_id": f"t{n}",
            "operator_type": "task",
            "function": f"tools.{name}",
            "kwargs": arguments,
            "dependencies": [f"t{n - 1}"] if n else [],
        }
        for n, (name, arguments) in enumerate(calls)
    }
    return {"name": "tasks", "tasks": chain}


def test_model_call_gives_tool_calls_and_usage(api, model):
    model.script(Call("weather", {"city": "Oslo"}))
    offered = [{"type": "function", "function": {"name": "weather"}}]
    asked = {"messages": [{"role": "user", "content": "Oslo?"}], "tools": offered}
    run = api.start(tasks(("llm.call", asked)))
    output = run.output()
    assert output["tool_calls"][0]["function"] == {"name": "weather", "arguments": {"city": "Oslo"}}
    assert output["usage"]["total_tokens"] > 0


def test_secrets_tools_keep_the_value_out_of_the_log(api, service):
    service.respond = lambda call: Answer(call.headers["X-Key"])
    run = api.start(
        tasks(
            ("secrets.set_secret", {"name": "key", "value": "s3cr3t-value"}),
            ("secrets.get_secret", {"name": "key"}),
            ("http.request", {"url": service.url, "headers": {"X-Key": "{{t1}}"}}),
            ("long_running.execute_no_manual_heartbeat", {"iterations": 2, "delay_seconds": 0}),
            ("secrets.delete_secret", {"name": "key"}),
            ("secrets.list_secrets", {}),
        )
    )
    assert "key" not in run.output()
    assert service.calls[0].headers["X-Key"] == "s3cr3t-value"
    assert "s3cr3t" not in json.dumps(run.events())
