"""Tools that run in the client: how a message declares them, and how their results come back."""

from typing import Annotated

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject, encode

MAX_CLIENT_TOOLS = 64
MAX_DECLARATION_BYTES = 64 * 2**10
MAX_RESULTS_BYTES = 2**20


class ClientTool(msgspec.Struct, frozen=True, omit_defaults=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[a-zA-Z0-9_-]{1,64}\Z")]
    description: str = ""
    parameters: JsonObject | None = None
    """A JSON Schema of an object."""


class ClientToolResult(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    tool_call_id: str
    result: Json = None
    error: str | None = None
    """Why the call failed, for the model to read."""


class ClientToolResults(msgspec.Struct):
    """The payload of `client_tool_results`."""

    results: Annotated[list[ClientToolResult], msgspec.Meta(min_length=1)]


def check_client_tools(tools: list[ClientTool]) -> None:
    if len(tools) > MAX_CLIENT_TOOLS or len(encode(tools)) > MAX_DECLARATION_BYTES:
        raise InvalidInput(
            f"A message may bring {MAX_CLIENT_TOOLS} client tools, in {MAX_DECLARATION_BYTES:,} "
            "bytes of JSON."
        )
    names = [tool.name for tool in tools]
    for tool in tools:
        if names.count(tool.name) > 1:
            raise InvalidInput(f"Two client tools are named '{tool.name}'.")
        if (tool.parameters or {}).get("type", "object") != "object":
            raise InvalidInput(f"The parameters of '{tool.name}' must be a schema of an object.")


def parse_client_results(payload: Json) -> list[ClientToolResult]:
    if len(encode(payload)) > MAX_RESULTS_BYTES:
        raise InvalidInput(
            f"A message's results are over the limit of {MAX_RESULTS_BYTES:,} bytes."
        )
    try:
        return msgspec.convert(payload, ClientToolResults).results
    except msgspec.ValidationError as error:
        raise InvalidInput(
            'Results must be {"results": [{"tool_call_id": "…", "result": …}]}, with "error" in '
            f'place of "result" for a call that failed. {error}.'
        ) from None
