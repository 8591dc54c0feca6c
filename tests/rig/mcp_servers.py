"""MCP servers made with the official SDK. As a script, this is one that speaks over stdio."""

import os
import socket
import threading
from base64 import b64decode
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn
from mcp import types
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.lowlevel import Server
from starlette.responses import JSONResponse


@contextmanager
def serving(make_app):
    """`make_app` is given the server's own origin."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        origin = f"http://127.0.0.1:{port}"
        config = uvicorn.Config(make_app(origin), log_config=None, timeout_graceful_shutdown=0)
        web = uvicorn.Server(config)
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield SimpleNamespace(port=port, origin=origin, url=f"{origin}/mcp")
        finally:
            web.should_exit = True
            thread.join()


def _tool(name, properties=None, **hints):
    schema = {"type": "object", "properties": properties or {}}
    annotations = types.ToolAnnotations(**hints)
    return types.Tool(name=name, description=name, input_schema=schema, annotations=annotations)


class Library:
    """Lists its tools two to a page."""

    def __init__(self):
        self.calls = []
        self.tools = [
            _tool("search", {"words": {"type": "string"}}, read_only_hint=True),
            _tool("version", read_only_hint=True),
            _tool("books.reserve", idempotent_hint=True),
            _tool("borrow", {"email": {"type": "string", "pattern": r"^(?!\.)\S+@\S+$"}}),
            _tool("admin_wipe"),
        ]

    def app(self, origin):
        server = Server("library", on_list_tools=self._list, on_call_tool=self._call)
        return server.streamable_http_app()

    async def _list(self, ctx, params):
        start = int((params and params.cursor) or 0)
        following = str(start + 2) if start + 2 < len(self.tools) else None
        return types.ListToolsResult(tools=self.tools[start : start + 2], next_cursor=following)

    async def _call(self, ctx, params):
        self.calls.append(params.name)
        text, structured = {
            "search": ("Emma; Persuasion", {"hits": 2}),
            "version": ("1.10", None),
        }.get(params.name, ("done", None))
        content = [types.TextContent(text=text)]
        return types.CallToolResult(content=content, structured_content=structured)


class Bank:
    """Takes only the tokens that its authorization server has given to the client `engine`."""

    def __init__(self):
        self.issued = []
        self.valid = set()

    async def verify_token(self, token):
        is_valid = token in self.valid
        return AccessToken(token=token, client_id="engine", scopes=["read"]) if is_valid else None

    def app(self, origin):
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/mcp",
            required_scopes=["read"],
            validate_token_resource=False,
        )
        server = MCPServer("bank", token_verifier=self, auth=auth)

        @server.tool()
        def balance() -> str:
            return f"12.50, says {self.issued[-1]}"

        @server.custom_route("/.well-known/oauth-authorization-server", ["GET"])
        async def metadata(request):
            return JSONResponse(
                {
                    "issuer": origin,
                    "token_endpoint": f"{origin}/token",
                    "grant_types_supported": ["client_credentials"],
                    "token_endpoint_auth_methods_supported": ["client_secret_basic"],
                }
            )

        @server.custom_route("/token", ["POST"])
        async def token(request):
            form = await request.form()
            who = b64decode(request.headers.get("authorization", "").removeprefix("Basic "))
            asked = who, form["grant_type"], form["scope"]
            if asked != (b"engine:open-sesame", "client_credentials", "read"):
                return JSONResponse({"error": "invalid_client"}, 401)
            self.issued.append(issued := f"access-token-{len(self.issued)}")
            self.valid.add(issued)
            return JSONResponse({"access_token": issued, "token_type": "Bearer", "expires_in": 600})

        return server.streamable_http_app()


if __name__ == "__main__":
    shelf = MCPServer("shelf")

    @shelf.tool()
    def environment() -> list[str]:
        return sorted(name for name in os.environ if name.startswith(("HWE_", "SHELF")))

    @shelf.tool()
    def process_id() -> int:
        return os.getpid()

    shelf.run()
