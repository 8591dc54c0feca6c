"""Tools: how one is declared, how its arguments are checked, and how a call runs."""

from highway_engine.tools.arguments import prepare_arguments as prepare_arguments
from highway_engine.tools.arguments import prepare_call as prepare_call
from highway_engine.tools.calls import call_to_check as call_to_check
from highway_engine.tools.calls import call_tool as call_tool
from highway_engine.tools.calls import check_call as check_call
from highway_engine.tools.calls import keep_result as keep_result
from highway_engine.tools.calls import preview_tool as preview_tool
from highway_engine.tools.calls import run_tool as run_tool
from highway_engine.tools.check import parse_tool_specs as parse_tool_specs
from highway_engine.tools.functions import BoundTool as BoundTool
from highway_engine.tools.functions import declare_function as declare_function
from highway_engine.tools.functions import spec_of as spec_of
from highway_engine.tools.functions import tool as tool
from highway_engine.tools.functions import usable_tools as usable_tools
from highway_engine.tools.mcp import McpServer as McpServer
from highway_engine.tools.signatures import schema_of as schema_of
from highway_engine.tools.spec import ToolInvocation as ToolInvocation
from highway_engine.tools.spec import ToolSpec as ToolSpec
