"""Highway Engine: durable AI agents and workflows on PostgreSQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from highway_engine.agents import Agent as Agent
    from highway_engine.client import Client as Client
    from highway_engine.core.context import Context as Context
    from highway_engine.core.context import Event as Event
    from highway_engine.core.errors import ChildFailed as ChildFailed
    from highway_engine.core.errors import EngineError as EngineError
    from highway_engine.core.errors import EventTimeout as EventTimeout
    from highway_engine.core.errors import NonRetryable as NonRetryable
    from highway_engine.core.errors import OutcomeUnknown as OutcomeUnknown
    from highway_engine.core.errors import ReplayMismatch as ReplayMismatch
    from highway_engine.core.errors import StepFailed as StepFailed
    from highway_engine.core.registry import Registry as Registry
    from highway_engine.core.steps import Retry as Retry
    from highway_engine.core.steps import current_step as current_step
    from highway_engine.core.workflows import workflow as workflow
    from highway_engine.llm import call_llm as call_llm
    from highway_engine.tools import tool as tool

# Loaded on first use, so that `hwe --help` does not pay for the engine.
_HOMES = {
    "Agent": "agents",
    "ChildFailed": "core.errors",
    "Client": "client",
    "Context": "core.context",
    "EngineError": "core.errors",
    "Event": "core.context",
    "EventTimeout": "core.errors",
    "NonRetryable": "core.errors",
    "OutcomeUnknown": "core.errors",
    "Registry": "core.registry",
    "ReplayMismatch": "core.errors",
    "Retry": "core.steps",
    "StepFailed": "core.errors",
    "call_llm": "llm",
    "current_step": "core.steps",
    "tool": "tools",
    "workflow": "core.workflows",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
