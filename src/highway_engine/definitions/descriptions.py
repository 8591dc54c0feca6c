"""What a definition is for and what it takes, as far as its text shows."""

import re

from highway_engine.core.values import JsonObject, encode
from highway_engine.schemas.definitions import WorkflowDescription

_INPUT = re.compile(rb"\{\{[^{}]{0,200}?\binputs\.([A-Za-z_]\w*)")


def describe_definition(document: JsonObject) -> WorkflowDescription:
    """A definition declares no inputs, so they are those that its templates name."""
    tasks = document.get("tasks") or {}
    names = sorted({name.decode() for name in _INPUT.findall(encode(tasks))})
    return WorkflowDescription(
        document["name"],
        document.get("description") or "",
        {"type": "object", "properties": {name: {} for name in names}},
        any(task.get("operator_type") == "agent" for task in tasks.values()),
    )
