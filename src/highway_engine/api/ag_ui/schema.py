"""The outline of a request. Its parts are read with the protocol's own types, as far as needed."""

from typing import Any

import msgspec

from highway_engine.core.values import JsonObject

LAST_MESSAGE = "last_message_id"
"""The key in the state for the last user's message that the client was known to have."""


class AguiInput(msgspec.Struct, rename="camel"):
    """AG-UI's `RunAgentInput`."""

    thread_id: str
    run_id: str
    messages: list[msgspec.Raw]
    tools: list[JsonObject] | None = None
    resume: list[JsonObject] | None = None
    state: Any = None
    forwarded_props: Any = None
