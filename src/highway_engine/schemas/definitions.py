"""Stored definitions."""

from datetime import datetime

import msgspec

from highway_engine.core.values import JsonObject
from highway_engine.schemas.common import Paged


class StoredDefinition(msgspec.Struct):
    definition_id: str
    tenant_id: str
    workflow_name: str
    version: int
    definition_hash: str
    created_at: datetime
    definition_json: JsonObject | None = None
    python_dsl: str | None = None
    json_dsl: str | None = None
    """`definition_json` as text."""


class WorkflowSource(msgspec.Struct, kw_only=True):
    """Exactly one of the first five fields says what to run."""

    workflow_definition: JsonObject | None = None
    python_dsl: str | None = None
    workflow_name: str | None = None
    definition_id: str | None = None
    definition_hash: str | None = None
    inputs: JsonObject | None = None


class Registered(msgspec.Struct):
    definition_id: str
    workflow_name: str
    version: int
    definition_hash: str
    warnings: list[JsonObject]


class DefinitionQuery(Paged, kw_only=True):
    workflow_name: str | None = None


class DefinitionList(msgspec.Struct):
    definitions: list[StoredDefinition]
    python_workflows: list[str]


class WorkflowDescription(msgspec.Struct):
    name: str
    description: str = ""
    input_schema: JsonObject = msgspec.field(default_factory=lambda: {"type": "object"})
    is_agent: bool = False
    """It chats, and takes its first message as the input `message`."""
    is_inferred: bool = False
    """The inputs are those that a definition reads. A run may not come to a required one."""


class DslSource(msgspec.Struct):
    code: str


class Converted(msgspec.Struct):
    workflow_definition: JsonObject
