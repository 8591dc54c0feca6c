"""A tool as a definition declares it, and one call of it."""

from typing import Annotated, Literal

import msgspec

from highway_engine.core.errors import EngineError
from highway_engine.core.flow import Limit
from highway_engine.core.values import Json, JsonObject
from highway_engine.tools.rules import Policy

BODIES = ("http", "python", "function", "agent", "mcp")

MAX_NAME_LENGTH = 64

_NO_PARAMETERS = {"type": "object", "properties": {}}
_TASK = {"type": "string", "description": "What to do, with all that is known"}
_TASKS = {"type": "array", "items": _TASK, "minItems": 1, "maxItems": 20}


def _task_parameters(for_each: str) -> JsonObject:
    name, schema = (for_each, _TASKS) if for_each else ("task", _TASK)
    return {"type": "object", "properties": {name: schema}, "required": [name]}


class ToolError(EngineError):
    """A tool refused or failed. The model reads the message, and may try something else."""

    code = "tool_error"


class UnreadableResult(ToolError):
    """The tool has run, and only its result is lost, so it must not be called again."""


class _StrictStruct(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class HttpBody(_StrictStruct, frozen=True):
    url: str
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: dict[str, str] = {}
    body: Json = None
    """A template for the JSON body, in place of the arguments themselves."""


class OAuthClient(_StrictStruct, frozen=True):
    issuer: str
    """The authorization server. No other is ever sent the credentials."""
    client_id: str
    client_secret: str
    scopes: list[str] = []


class McpBody(_StrictStruct, frozen=True):
    url: str = ""
    headers: dict[str, str] = {}
    tool: str | None = None
    """The tool's name on the server, if it differs."""
    oauth: OAuthClient | None = None
    process: str | None = None
    """In place of `url`, the key of one of `Registry.commands`."""

    include: list[str] | None = None
    exclude: list[str] = []
    prefix: str = ""
    confirm_read_only: bool = True
    """Whether `confirm` also holds for the tools that the server marks as read-only."""


class ToolSpec(_StrictStruct, frozen=True):
    name: str
    description: str = ""
    parameters: JsonObject = {}
    confirm: Policy = False
    repeatable: bool | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] | None = None
    concurrency: Limit | None = None
    rate: Limit | None = None
    short: bool = False
    shown: bool = False
    """The client shows its result, so the model is told not to repeat it."""
    reads: list[str] = []
    """The tools whose earlier results in the conversation a `python` body may see."""
    for_each: str = ""
    """The argument that lists tasks. An `agent` body then runs once for each."""

    http: HttpBody | None = None
    python: str | None = None
    function: str | None = None
    agent: JsonObject | None = None
    mcp: McpBody | None = None

    def __post_init__(self) -> None:
        if not self.parameters:
            default = _NO_PARAMETERS if self.agent is None else _task_parameters(self.for_each)
            msgspec.structs.force_setattr(self, "parameters", default)

    @property
    def is_server(self) -> bool:
        """Whether it stands for all the tools of an MCP server, which are yet to be listed."""
        return self.mcp is not None and not self.name

    @property
    def is_repeatable(self) -> bool:
        """An `Idempotency-Key` does not make a request repeatable: most servers ignore it."""
        if self.repeatable is not None:
            return self.repeatable
        may_act_twice = self.mcp or (self.http and self.http.method in ("POST", "PATCH"))
        return not (self.confirm or may_act_twice)


class ToolInvocation(msgspec.Struct, frozen=True):
    tool: ToolSpec
    arguments: JsonObject
    results: list[JsonObject] = []
    """Earlier calls of the conversation, oldest first, each `{tool, arguments, result}`."""
    timezone: str = "UTC"
    """The user's, which decides what "today" means."""
    id: str = ""
    """The id that the model gave the call."""
