"""What each Python workflow and agent is for and what it takes, for callers that are models."""

from contextlib import suppress

from highway_engine.core.registry import Registry, WorkflowFunction
from highway_engine.core.values import decode, encode
from highway_engine.core.workflows import is_public
from highway_engine.schemas.definitions import WorkflowDescription
from highway_engine.tools.signatures import ToolSignature

_AGENT = "agent_description"


def mark_as_agent(workflow: WorkflowFunction, description: str) -> None:
    vars(workflow)[_AGENT] = description


def describe_workflows(registry: Registry) -> list[WorkflowDescription]:
    return [_describe(name, function) for name, function in registry.workflows.items()]


def _describe(name: str, function: WorkflowFunction) -> WorkflowDescription:
    if (description := getattr(function, _AGENT, None)) is not None:
        return WorkflowDescription(name, description, is_agent=True)
    if is_public(name):
        with suppress(Exception):  # a type that has no schema must not keep a worker from starting
            description, schema = ToolSignature(function, skip=1).describe()
            schema = {"additionalProperties": False} | decode(encode(schema))
            return WorkflowDescription(name, description, schema)
    return WorkflowDescription(name)
