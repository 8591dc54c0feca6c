"""A JSON Schema of definitions, for editors. It checks shapes; only the compiler checks meaning."""

import msgspec

from highway_engine.agents import AgentSpec
from highway_engine.agents.hooks import HOOKS
from highway_engine.core.values import JsonObject
from highway_engine.definitions.builtins import CONTROL_TOOLS
from highway_engine.definitions.document import Workflow
from highway_engine.definitions.operators import OPERATORS
from highway_engine.tools.builtin import BUILTINS


def definition_schema() -> JsonObject:
    _, shapes = msgspec.json.schema_components([Workflow, AgentSpec, *OPERATORS.values()])
    shapes = {_title(name): shape | {"title": _title(name)} for name, shape in shapes.items()}
    del shapes["Agent"]["properties"]["agent"]
    shapes["Agent"]["properties"] |= shapes.pop("AgentSpec")["properties"]
    for name in HOOKS:  # one tool's body or a list of them, which need no name
        shapes["Agent"]["properties"][name] = {"anyOf": [{"type": ["object", "array", "null"]}]}
    shapes["Workflow"]["properties"]["tasks"]["additionalProperties"] = _ref("Operator")
    for name in ("While", "Foreach"):
        shapes[name]["properties"]["loop_body"]["items"] = _ref("Operator")
    shapes["Branch"] = shapes["Workflow"] | {"title": "Branch", "required": []}
    for name in ("Parallel", "MultiChoice"):
        shapes[name]["properties"]["branch_workflows"]["additionalProperties"] = _ref("Branch")
    for name in ("Task", "Activity"):
        shapes[name]["properties"]["function"] = {"enum": sorted([*BUILTINS, *CONTROL_TOOLS])}
    shapes = {name: _with_nulls(shape) for name, shape in shapes.items()}
    # With `if`, an editor reports the faults of the operator that was meant, not of all sixteen.
    shapes["Operator"] = {
        "type": "object",
        "required": ["operator_type"],
        "properties": {"operator_type": {"enum": list(OPERATORS)}},
        "allOf": [
            {
                "if": {
                    "required": ["operator_type"],
                    "properties": {"operator_type": {"const": tag}},
                },
                "then": _ref(_title(operator.__name__)),
            }
            for tag, operator in OPERATORS.items()
        ],
    }
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {**draft, **shapes.pop("Workflow"), "$defs": shapes}


def _title(class_name: str) -> str:
    return class_name.removesuffix("Operator")


def _ref(name: str) -> JsonObject:
    return {"$ref": f"#/$defs/{name}"}


def _with_nulls(shape: JsonObject) -> JsonObject:
    """A null counts as a field left out."""
    properties = {
        name: schema | {"type": [schema["type"], "null"]}
        if "type" in schema and name not in shape["required"]
        else schema
        for name, schema in shape["properties"].items()
    }
    return shape | {"properties": properties}
