"""What the API says that a workflow takes."""

import pytest

from highway_engine.definitions import compile_definition
from tests.rig.api import data


def emitting(payload, **fields):
    task = {"operator_type": "emit_event", "event_name": "said", "payload": payload}
    return {"name": "team/say", "tasks": {"say": task | {"result_key": "said"}}} | fields


@pytest.mark.parametrize(
    ("template", "required", "optional"),
    [
        (
            "{{amount}} to {{inputs.to}} {{inputs['a b']}}",
            ["amount", "to", "a b"],
            [],
        ),
        ("{{workflow.amount}} {{workflow.inputs.to}} {{workflow.run_id}}", ["amount", "to"], []),
        ("{{default(note, fallback)}}", ["fallback"], ["note"]),
        ("{{default(note, 1)}} {{note}}", ["note"], []),
        ("{{default(rows[key], 0)}}", ["key"], ["rows"]),
        ("{{inputs}} {{inputs[which]}} {{workflow}}", ["which"], []),
        ("{{say}} {{said.payload}} {{secrets.KEY}} {{ds}} {{run.id}} {{user_id}}", [], []),
        ("{{inputs.said}}", ["said"], []),
        ("{{ '{{' }}text}}", [], []),
    ],
)
def test_a_definitions_inputs_are_what_it_reads_and_nothing_supplies(template, required, optional):
    schema = compile_definition(emitting(template)).description.input_schema
    assert schema["required"] == required
    assert schema["properties"].keys() == {*required, *optional}


def test_only_a_value_whose_fields_are_read_is_known_to_be_an_object():
    document = emitting("{{order.id}} {{order.lines[0]}} {{rows[0]}} {{text.length}}")
    inputs = compile_definition(document).description.input_schema["properties"]
    assert inputs["order"]["properties"] == {"id": {}, "lines": {}}
    assert [each.get("type") for each in inputs.values()] == ["object", None, None]


def test_a_name_means_its_latest_version_and_an_id_its_own(server, api):
    def store(document):
        body = {"workflow_definition": document, "execute": False}
        return data(api.post("/workflows", json=body))["definition_id"]

    with server.client() as client:
        first = store(emitting("{{old}}"))
        assert client.describe("team/say").input_schema["required"] == ["old"]
        store(emitting("{{new}} {{limit}}", variables={"limit": 5}, description="Says it."))
        latest = client.describe("team/say")
        assert client.describe(first).input_schema["required"] == ["old"]
        assert client.describe("raising").input_schema["required"] == ["message"]
    assert (latest.description, latest.is_inferred) == ("Says it.", True)
    assert latest.input_schema == {
        "type": "object",
        "properties": {
            "new": {"description": "Read by tasks.say.payload"},
            "limit": {"default": 5},
        },
        "required": ["new"],
    }
    with server.api("globex") as other:
        assert other.get(f"/workflows/descriptions/{first}").status_code == 404
