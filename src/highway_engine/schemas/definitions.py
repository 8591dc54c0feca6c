"""Stored definitions."""

from datetime import datetime

import msgspec

from highway_engine.core.values import JsonObject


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
