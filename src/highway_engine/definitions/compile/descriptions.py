"""What a definition is for and what it takes, as far as its text shows."""

from collections.abc import Collection, Iterable

from highway_engine.core.values import JsonObject
from highway_engine.definitions.document import Workflow
from highway_engine.language.expressions import Keys, Path
from highway_engine.schemas.definitions import WorkflowDescription


def describe_definition(
    workflow: Workflow, reads: Iterable[tuple[Path, str]], supplied: Collection[str]
) -> WorkflowDescription:
    """A definition declares no inputs, so they are what it reads and nothing else supplies.

    Each of `reads` has the field that reads it. Initial variables are inputs with a default.
    """
    inputs: dict[str, JsonObject] = {}
    required: dict[str, None] = {}
    for path, field in reads:
        name, *keys = _within_inputs(path.static_keys(), supplied) or (None,)
        if name is None or name in workflow.variables:
            continue
        schema = inputs.setdefault(name, {"description": f"Read by {field}"})
        if keys and keys[0] and keys[0] != "length" and not keys[0].isdigit():
            schema["type"] = "object"
            schema.setdefault("properties", {})[keys[0]] = {}
        if not path.has_default:
            required[name] = None
    inputs |= {name: {"default": value} for name, value in workflow.variables.items()}
    return WorkflowDescription(
        workflow.name,
        workflow.description,
        {"type": "object", "properties": inputs, "required": list(required)},
        is_inferred=True,
        is_agent=any(task.get("operator_type") == "agent" for task in workflow.tasks.values()),
    )


def _within_inputs(keys: Keys, supplied: Collection[str]) -> Keys:
    """The path from the run's inputs to the same value. Empty if it is not an input's."""
    if keys[0] == "workflow" and keys[1:2] != ("run_id",):
        keys = keys[1:]
    if keys[:1] == ("inputs",):
        return keys[1:]
    return () if not keys or keys[0] in supplied else keys
