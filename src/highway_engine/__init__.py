"""Highway Engine: durable AI agents and workflows on PostgreSQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from highway_engine.agents import Agent as Agent
    from highway_engine.agents import Refuse as Refuse
    from highway_engine.agents import ToolOutput as ToolOutput
    from highway_engine.agents import Turn as Turn
    from highway_engine.api.sign_in import User as User
    from highway_engine.client import AsyncClient as AsyncClient
    from highway_engine.client import Client as Client
    from highway_engine.client.errors import RunFailed as RunFailed
    from highway_engine.client.errors import TurnFailed as TurnFailed
    from highway_engine.client.errors import WaitTimeout as WaitTimeout
    from highway_engine.core.breakers import CircuitOpen as CircuitOpen
    from highway_engine.core.context import Context as Context
    from highway_engine.core.context import Event as Event
    from highway_engine.core.dependencies import dependencies as dependencies
    from highway_engine.core.errors import ChildFailed as ChildFailed
    from highway_engine.core.errors import CodeError as CodeError
    from highway_engine.core.errors import Conflict as Conflict
    from highway_engine.core.errors import CrashLoop as CrashLoop
    from highway_engine.core.errors import EngineError as EngineError
    from highway_engine.core.errors import EventTimeout as EventTimeout
    from highway_engine.core.errors import Forbidden as Forbidden
    from highway_engine.core.errors import Interrupted as Interrupted
    from highway_engine.core.errors import InvalidInput as InvalidInput
    from highway_engine.core.errors import LimitExceeded as LimitExceeded
    from highway_engine.core.errors import LogRewound as LogRewound
    from highway_engine.core.errors import NonRetryable as NonRetryable
    from highway_engine.core.errors import NotFound as NotFound
    from highway_engine.core.errors import OutcomeUnknown as OutcomeUnknown
    from highway_engine.core.errors import RecordedError as RecordedError
    from highway_engine.core.errors import ReplayMismatch as ReplayMismatch
    from highway_engine.core.errors import StepFailed as StepFailed
    from highway_engine.core.errors import StepTimeout as StepTimeout
    from highway_engine.core.errors import Unauthenticated as Unauthenticated
    from highway_engine.core.errors import Unavailable as Unavailable
    from highway_engine.core.errors import WorkflowStalled as WorkflowStalled
    from highway_engine.core.files import Attachment as Attachment
    from highway_engine.core.files import File as File
    from highway_engine.core.flow import Debounce as Debounce
    from highway_engine.core.flow import Limit as Limit
    from highway_engine.core.json_schema import TooCostly as TooCostly
    from highway_engine.core.registry import Registry as Registry
    from highway_engine.core.steps import Retry as Retry
    from highway_engine.core.steps import current_step as current_step
    from highway_engine.core.usage import BudgetExceeded as BudgetExceeded
    from highway_engine.core.workflows import current_context as current_context
    from highway_engine.core.workflows import workflow as workflow
    from highway_engine.definitions.errors import InvalidDefinition as InvalidDefinition
    from highway_engine.definitions.errors import TaskFailed as TaskFailed
    from highway_engine.embedding import EngineApp as EngineApp
    from highway_engine.language.errors import ExpressionError as ExpressionError
    from highway_engine.language.errors import TaskError as TaskError
    from highway_engine.language.errors import Unresolved as Unresolved
    from highway_engine.llm import call_llm as call_llm
    from highway_engine.llm.errors import BadReply as BadReply
    from highway_engine.llm.errors import ContextOverflow as ContextOverflow
    from highway_engine.llm.errors import FilesUnsupported as FilesUnsupported
    from highway_engine.llm.errors import ModelError as ModelError
    from highway_engine.llm.errors import ModelRefused as ModelRefused
    from highway_engine.llm.errors import ModelUnavailable as ModelUnavailable
    from highway_engine.llm.errors import OutOfTokens as OutOfTokens
    from highway_engine.llm.errors import RequestRejected as RequestRejected
    from highway_engine.llm.errors import ToolsUnsupported as ToolsUnsupported
    from highway_engine.llm.providers.failures import FieldRefused as FieldRefused
    from highway_engine.outbound.addresses import Blocked as Blocked
    from highway_engine.outbound.fetch import Unreachable as Unreachable
    from highway_engine.outbound.proxy import ProxyRefused as ProxyRefused
    from highway_engine.tools import tool as tool
    from highway_engine.tools.builtin.memory import memory_tool as memory_tool
    from highway_engine.tools.context import ToolContext as ToolContext
    from highway_engine.tools.http import ServiceBusy as ServiceBusy
    from highway_engine.tools.mcp import McpServer as McpServer
    from highway_engine.tools.memory import Memory as Memory
    from highway_engine.tools.rules import Approver as Approver
    from highway_engine.tools.sandbox import SandboxError as SandboxError
    from highway_engine.tools.spec import ToolError as ToolError
    from highway_engine.tools.spec import UnreadableResult as UnreadableResult

# The same names by module. Each is imported on first use, so that `hwe --help` stays quick.
_EXPORTS = {
    "highway_engine.agents": "Agent Refuse ToolOutput Turn",
    "highway_engine.embedding": "EngineApp",
    "highway_engine.api.sign_in": "User",
    "highway_engine.client": "AsyncClient Client",
    "highway_engine.client.errors": "RunFailed TurnFailed WaitTimeout",
    "highway_engine.core.breakers": "CircuitOpen",
    "highway_engine.core.context": "Context Event",
    "highway_engine.core.dependencies": "dependencies",
    "highway_engine.core.errors": """
        ChildFailed CodeError Conflict CrashLoop EngineError EventTimeout Forbidden Interrupted
        InvalidInput LimitExceeded LogRewound NonRetryable NotFound OutcomeUnknown RecordedError
        ReplayMismatch StepFailed StepTimeout Unauthenticated Unavailable WorkflowStalled
    """,
    "highway_engine.core.files": "Attachment File",
    "highway_engine.core.flow": "Debounce Limit",
    "highway_engine.core.registry": "Registry",
    "highway_engine.core.json_schema": "TooCostly",
    "highway_engine.core.steps": "Retry current_step",
    "highway_engine.core.usage": "BudgetExceeded",
    "highway_engine.core.workflows": "current_context workflow",
    "highway_engine.definitions.errors": "InvalidDefinition TaskFailed",
    "highway_engine.language.errors": "ExpressionError TaskError Unresolved",
    "highway_engine.llm": "call_llm",
    "highway_engine.llm.errors": """
        BadReply ContextOverflow FilesUnsupported ModelError ModelRefused ModelUnavailable
        OutOfTokens RequestRejected ToolsUnsupported
    """,
    "highway_engine.llm.providers.failures": "FieldRefused",
    "highway_engine.outbound.addresses": "Blocked",
    "highway_engine.outbound.fetch": "Unreachable",
    "highway_engine.outbound.proxy": "ProxyRefused",
    "highway_engine.tools": "tool",
    "highway_engine.tools.builtin.memory": "memory_tool",
    "highway_engine.tools.memory": "Memory",
    "highway_engine.tools.context": "ToolContext",
    "highway_engine.tools.http": "ServiceBusy",
    "highway_engine.tools.mcp": "McpServer",
    "highway_engine.tools.rules": "Approver",
    "highway_engine.tools.sandbox": "SandboxError",
    "highway_engine.tools.spec": "ToolError UnreadableResult",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)
