"""Importing this registers every route. Paths are matched in the order of these imports."""

# ruff: noqa: F401, I001
from highway_engine.api.routes import messages, submit, definitions, schedules, runs, events, steps
from highway_engine.api.routes import approvals, tenant, schema, server, agui, webhooks, highway
