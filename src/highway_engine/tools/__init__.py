"""Tools: how one is declared, how its arguments are checked, and how a call runs."""

from highway_engine.tools.arguments import Arguments, prepare_arguments
from highway_engine.tools.calls import (
    call_to_check,
    call_tool,
    check_call,
    preview_tool,
    remember,
    run_tool,
)
from highway_engine.tools.check import parse_tools
from highway_engine.tools.functions import OwnTool, declare, spec_of, tool, usable_tools
from highway_engine.tools.signatures import schema_of
from highway_engine.tools.spec import ToolCall, ToolSpec

__all__ = [
    "Arguments",
    "OwnTool",
    "ToolCall",
    "ToolSpec",
    "call_to_check",
    "call_tool",
    "check_call",
    "declare",
    "parse_tools",
    "prepare_arguments",
    "preview_tool",
    "remember",
    "run_tool",
    "schema_of",
    "spec_of",
    "tool",
    "usable_tools",
]
