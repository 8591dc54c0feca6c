"""Language models behind one call and one message format. See `docs/reference/models.md`."""

from highway_engine.llm.call import call_llm, context_window, current_gateway
from highway_engine.llm.errors import (
    MODEL_RETRY,
    BadReply,
    ContextOverflow,
    ModelError,
    ModelRefused,
    ModelUnavailable,
    ToolsUnsupported,
)
from highway_engine.llm.gateway import ModelGateway
from highway_engine.llm.messages import (
    Channel,
    ChatMessage,
    Draft,
    Reply,
    ToolCall,
    ToolSchema,
    Usage,
)
from highway_engine.llm.metering import spent_by_this_step, spent_on
from highway_engine.llm.model import Model, ModelRequest
from highway_engine.llm.parsing import parse_messages, parse_tool_choice, parse_tools
from highway_engine.llm.tokens import estimate_tokens

__all__ = [
    "MODEL_RETRY",
    "BadReply",
    "Channel",
    "ChatMessage",
    "ContextOverflow",
    "Draft",
    "Model",
    "ModelError",
    "ModelGateway",
    "ModelRefused",
    "ModelRequest",
    "ModelUnavailable",
    "Reply",
    "ToolCall",
    "ToolSchema",
    "ToolsUnsupported",
    "Usage",
    "call_llm",
    "context_window",
    "current_gateway",
    "estimate_tokens",
    "parse_messages",
    "parse_tool_choice",
    "parse_tools",
    "spent_by_this_step",
    "spent_on",
]
