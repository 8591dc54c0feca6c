"""`McpServer`: how a Python agent names a server."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from shlex import split
from typing import Any

from highway_engine.core.errors import InvalidInput
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.registry import Command, Registry
from highway_engine.core.values import JsonObject
from highway_engine.llm.schemas import without_none


class McpServer:
    """An MCP server's tools, for an `Agent`. Give a `url`, or a `command` that speaks over stdio.

    `include` and `exclude` take the server's names for its tools, with `*` as a wildcard.
    `options` are `confirm`, `repeatable` and `timeout`, which apply to each tool, and `concurrency`
    and `rate`, which apply to all together.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        oauth: JsonObject | None = None,
        command: str | Sequence[str | PathLike[str]] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | PathLike[str] | None = None,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        prefix: str | None = None,
        confirm_read_only: bool | None = None,
        **options: Any,
    ) -> None:
        if bool(url) == bool(command):
            raise InvalidInput("An McpServer needs either a `url` or a `command`.")
        misplaced = (env or cwd) if url else (headers or oauth)
        if misplaced:
            raise InvalidInput("`headers` and `oauth` go with a URL; `env` and `cwd`, a command.")
        words = split(command) if isinstance(command, str) else [fspath(w) for w in command or ()]
        self._command = Command(words, dict(env or {}), fspath(cwd) if cwd else None)
        self._options = options
        self._body = without_none(
            {
                "url": url,
                "headers": headers,
                "oauth": oauth,
                "include": include,
                "exclude": exclude,
                "prefix": prefix,
                "confirm_read_only": confirm_read_only,
            }
        )

    def declare(self, registry: Registry) -> JsonObject:
        """As a definition writes it. A command stays in the registry, where no JSON can put one."""
        if not self._command.words:
            return {"mcp": self._body, **self._options}
        key = fingerprint(self._command)
        registry.commands[key] = self._command
        return {"mcp": self._body | {"process": key}, **self._options}
