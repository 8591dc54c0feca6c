"""The `mcp` body: a server's tools, or one of them. The SDK is imported at the first use."""

from highway_engine.tools.mcp.listing import ListedTool as ListedTool
from highway_engine.tools.mcp.listing import list_servers as list_servers
from highway_engine.tools.mcp.listing import with_listed as with_listed
from highway_engine.tools.mcp.results import run_mcp as run_mcp
from highway_engine.tools.mcp.server import McpServer as McpServer
