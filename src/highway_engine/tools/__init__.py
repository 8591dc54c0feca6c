"""Tools: how one is declared, how its arguments are checked, and how a call runs."""

from highway_engine.tools.arguments import Arguments, prepare_arguments
from highway_engine.tools.calls import (
    call_to_check,
    call_tool,
    check_call,
    keep_result,
    preview_tool,
    run_tool,
)
from highway_engine.tools.check import parse_tool_specs
from highway_engine.tools.functions import BoundTool, declare_function, spec_of, tool, usable_tools
from highway_engine.tools.signatures import schema_of
from highway_engine.tools.spec import ToolCall, ToolSpec

__all__ = [
    "Arguments",
    "BoundTool",
    "ToolCall",
    "ToolSpec",
    "call_to_check",
    "call_tool",
    "check_call",
    "declare_function",
    "keep_result",
    "parse_tool_specs",
    "prepare_arguments",
    "preview_tool",
    "run_tool",
    "schema_of",
    "spec_of",
    "tool",
    "usable_tools",
]
