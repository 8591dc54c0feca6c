"""Reserved types, the end of a list of events, and what OpenAPI says of events."""

import jsonschema_rs
import pytest

from highway_engine.event_catalog import ENGINE_EVENTS
from tests.rig.api import Api, Run


def emitting(name):
    task = {"task_id": "e", "operator_type": "emit_event", "event_name": name, "payload": {"n": 1}}
    return {"name": "emitting", "tasks": {"e": task}}


def test_no_workflow_can_emit_one_of_the_engines_types(api):
    runs = {type: api.start(emitting("{{name}}"), name=type) for type in ENGINE_EVENTS}
    for type, run in runs.items():
        assert f"'{type}' is one of the engine's event types" in run.ended()["error"]["message"]
        assert {"n": 1} not in run.payloads(type)


@pytest.mark.parametrize("type", ["step_started", "turn_ended", "route_chosen"])
def test_a_definition_that_names_one_is_refused_when_it_is_submitted(api, type):
    refused = api.post("/workflows", json={"workflow_definition": emitting(type)})
    assert refused.status_code == 400
    assert "engine's event types" in refused.text


@pytest.mark.parametrize(("limit", "has_more"), [(1, True), (2, False), (3, False)])
def test_a_page_of_some_types_has_more_only_if_one_of_them_follows(api, limit, has_more):
    run = api.start("fan_out", width=2)
    run.output()
    assert run.get("/events", types="step_started", limit=limit)["has_more"] is has_more


def test_a_page_has_no_more_if_the_rest_is_hidden_from_the_token(api, server):
    run = api.start("chat")
    run.signal("user_message", "Hello"), run.signal("user_message", "Again")
    run.update("say", "private")
    with Api(server.url, run.do("tokens")["token"]) as browser:
        pages = [Run(browser, run.id).get("/events", limit=limit) for limit in (1, 100)]
    assert [(len(page["events"]), page["has_more"]) for page in pages] == [(1, True), (2, False)]


def test_openapi_has_the_payload_of_each_type_and_allows_a_workflows_own(api):
    components = api.get("/openapi.json").json()["components"]
    schema = {"$ref": "#/components/schemas/EventView", "components": components}
    is_valid = jsonschema_rs.validator_for(schema).is_valid
    runs = [
        api.start(emitting("order_paid")),
        api.start("parent", child="raising", inputs={"message": "no"}),
        api.start("asks", timeout=0.01),
    ]
    events = [event for run in runs if run.ended() for event in run.events()]
    assert {"order_paid", "child_ended", "approval_resolved"} <= {e["event_type"] for e in events}
    assert [event for event in events if not is_valid(event)] == []
    for event in events:
        assert is_valid(event | {"payload": {}}) is (event["event_type"] == "order_paid")


def test_openapi_names_the_idempotency_key_where_it_is_honoured(api):
    keyed = {
        f"{method} {path}"
        for path, methods in api.get("/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
        if "X-Idempotency-Key" in [each["name"] for each in operation["parameters"]]
    }
    of_runs = [
        f"post /workflows/{{run_id}}/{end}"
        for end in ("updates", "updates/stream", "signals", "retry", "fork")
    ]
    of_staff = [
        f"post /workflows/{{run_id}}/staff/{end}" for end in ("take-over", "messages", "give-back")
    ]
    assert keyed == {"post /workflows", "post /schedules", *of_runs, *of_staff}
