from mcp.server import MCPServer

server = MCPServer("stock")


@server.tool()
def stock(item: str) -> str:
    return f"3 of {item}"


server.run()
