"""Language models behind one call and one message format. See `docs/reference/models.md`."""

from highway_engine.llm.call import call_llm as call_llm
from highway_engine.llm.call import context_window as context_window
from highway_engine.llm.call import current_gateway as current_gateway
from highway_engine.llm.errors import MODEL_RETRY as MODEL_RETRY
from highway_engine.llm.errors import BadReply as BadReply
from highway_engine.llm.errors import ContextOverflow as ContextOverflow
from highway_engine.llm.errors import ModelError as ModelError
from highway_engine.llm.errors import ModelRefused as ModelRefused
from highway_engine.llm.errors import ModelUnavailable as ModelUnavailable
from highway_engine.llm.errors import ToolsUnsupported as ToolsUnsupported
from highway_engine.llm.gateway import ModelGateway as ModelGateway
from highway_engine.llm.messages import Channel as Channel
from highway_engine.llm.messages import ChatMessage as ChatMessage
from highway_engine.llm.messages import Draft as Draft
from highway_engine.llm.messages import Reply as Reply
from highway_engine.llm.messages import ToolCall as ToolCall
from highway_engine.llm.messages import ToolSchema as ToolSchema
from highway_engine.llm.messages import Usage as Usage
from highway_engine.llm.metering import spent_by_this_step as spent_by_this_step
from highway_engine.llm.metering import spent_on as spent_on
from highway_engine.llm.model import Model as Model
from highway_engine.llm.model import ModelRequest as ModelRequest
from highway_engine.llm.parsing import parse_messages as parse_messages
from highway_engine.llm.parsing import parse_tool_choice as parse_tool_choice
from highway_engine.llm.parsing import parse_tools as parse_tools
from highway_engine.llm.tokens import estimate_tokens as estimate_tokens
