"""Puts one question to a server, and reads what a failure says about its outcome."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

import httpx2

from highway_engine.core.errors import EngineError, Forbidden, Interrupted, NotFound, ungrouped
from highway_engine.core.grants import is_python_workflow
from highway_engine.core.registry import Command
from highway_engine.core.steps import current_step
from highway_engine.core.values import JsonObject
from highway_engine.outbound import Unreachable
from highway_engine.outbound.fetch import DEFAULT_TIMEOUT
from highway_engine.tools.http import FilledTemplates, reported_error
from highway_engine.tools.mcp.processes import DidNotStart, process_of
from highway_engine.tools.mcp.transport import McpTransport, unanswered
from highway_engine.tools.secrets import excerpt
from highway_engine.tools.spec import McpBody, ToolError, ToolSpec

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")

# The SDK logs the URL that it is given, and the real one can hold a secret.
_PLACEHOLDER_URL = "http://mcp.invalid/"


class Connection(ABC):
    def __init__(self, tool: ToolSpec, filled: FilledTemplates) -> None:
        self.filled = filled
        self._timeout = tool.timeout or DEFAULT_TIMEOUT
        self._is_repeatable = tool.is_repeatable

    async def ask(self, question: Callable[["Client"], Awaitable[T]]) -> T:
        is_sent, answers = False, []
        try:
            async with asyncio.timeout(self._timeout), self._session() as client:
                is_sent = True
                answers.append(await question(client))
        except Exception as error:
            if not answers:  # or else only closing the session failed
                raise self._explain(error, is_sent) from None
        return answers[0]

    @abstractmethod
    def _session(self) -> AbstractAsyncContextManager["Client"]:
        """Gives the SDK's client, after its handshake."""

    @abstractmethod
    def _known_failure(self, error: BaseException) -> EngineError | None:
        """What went wrong beneath the SDK, whose own error is vaguer."""

    def _explain(self, error: BaseException, is_sent: bool) -> EngineError:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED, INTERNAL_ERROR, REQUEST_TIMEOUT

        error = ungrouped(error)
        cause = self._known_failure(error) or error
        reason = f"{self._timeout:g} s passed" if isinstance(cause, TimeoutError) else str(cause)
        # Pydantic quotes the two ends of a value, and half a secret would not be redacted.
        if is_garbled := "input_value=" in reason:
            reason = "what it sent is not valid in MCP"
        if not is_sent and isinstance(cause, Interrupted | TimeoutError):
            return Unreachable("The MCP server did not answer the handshake.")
        if isinstance(cause, EngineError):
            return reported_error(cause, repeatable=self._is_repeatable) if is_sent else cause
        # The last two are to MCP what a 5xx is to HTTP.
        unclear = [CONNECTION_CLOSED] + (
            [] if self._is_repeatable else [INTERNAL_ERROR, REQUEST_TIMEOUT]
        )
        is_refusal = isinstance(cause, MCPError) and cause.code not in unclear
        if not is_sent or (is_refusal and not is_garbled):
            return ToolError(f"The MCP server failed: {self.filled.without_context(reason)}")
        return unanswered(reason)


class _HttpConnection(Connection):
    def __init__(self, tool: ToolSpec, body: McpBody, filled: FilledTemplates) -> None:
        super().__init__(tool, filled)
        self._transport = McpTransport(
            filled, body.oauth, self._timeout, repeatable=tool.is_repeatable
        )

    @asynccontextmanager
    async def _session(self) -> AsyncIterator["Client"]:
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        async with httpx2.AsyncClient(transport=self._transport, trust_env=False) as http:
            streams = streamable_http_client(
                _PLACEHOLDER_URL, http_client=http, max_sse_event_size=None
            )
            async with Client(streams, validate_tool_results=False) as client:
                yield client

    def _known_failure(self, error: BaseException) -> EngineError | None:
        return self._transport.failure


class _StdioConnection(Connection):
    def __init__(self, tool: ToolSpec, command: Command, filled: FilledTemplates) -> None:
        super().__init__(tool, filled)
        self._command = command

    def _session(self) -> AbstractAsyncContextManager["Client"]:
        from mcp.client.stdio import StdioServerParameters

        program, *args = self._command.words
        env = {name: self.filled.text(value) for name, value in self._command.env.items()}
        server = StdioServerParameters(command=program, args=args, env=env, cwd=self._command.cwd)
        return process_of(current_step().run.id, server)

    def _known_failure(self, error: BaseException) -> EngineError | None:
        if not isinstance(error, DidNotStart):
            return None
        wrote = excerpt(self.filled.without_context(str(error)))
        return ToolError(f"The MCP server did not start. It wrote: {wrote}")


async def open_connection(tool: ToolSpec, body: McpBody, arguments: JsonObject) -> Connection:
    # The first import takes about a second, which must not block the event loop.
    await asyncio.to_thread(import_module, "mcp.client.streamable_http")
    if not body.process:
        return _HttpConnection(tool, body, await FilledTemplates.load(body, arguments))
    command = await _command_named(body.process)
    # To the templates, a process's environment is what a request's headers are.
    filled = await FilledTemplates.load(McpBody(headers=command.env), arguments)
    return _StdioConnection(tool, command, filled)


async def _command_named(key: str) -> Command:
    step = current_step()
    is_allowed = is_python_workflow(step.run) or (
        step.run.definition_id is None and await step.services.may_name_tools()
    )
    if not is_allowed:
        raise Forbidden("Only an agent that is written in Python may start an MCP server.")
    if key not in step.engine.registry.commands:
        raise NotFound(
            "This worker does not know the MCP server's command. Make the agent at the top of a "
            "module, with the same `command`, `env` and `cwd` on every worker."
        )
    return step.engine.registry.commands[key]
