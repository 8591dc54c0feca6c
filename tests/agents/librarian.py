import sys
from pathlib import Path

from highway_engine import Agent, McpServer

_SERVER = Path(__file__).parents[1] / "rig" / "mcp_servers.py"

shelf = McpServer(command=[sys.executable, "-P", _SERVER], env={"SHELF": "A"})
Agent("librarian", tools=[Agent("shelver", tools=[shelf])])
