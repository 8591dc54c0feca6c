"""The outline of a request. Its parts are read with the protocol's own types, as far as needed."""

from typing import Annotated, Any

import msgspec

from highway_engine.core.values import JsonObject

BOOKMARK = "bookmark"
"""Its key in the state."""


class Bookmark(msgspec.Struct):
    """What a client has been shown. It sends its state back, which reveals what it has dropped."""

    first_message_id: str | None = None
    last_message_id: str | None = None
    """Both are of the user's messages."""
    seq: Annotated[int, msgspec.Meta(ge=0)] | None = None
    """Where in the log its last whole stream ended."""


class AguiInput(msgspec.Struct, rename="camel"):
    """AG-UI's `RunAgentInput`."""

    thread_id: str
    run_id: str
    messages: list[msgspec.Raw]
    tools: list[JsonObject] | None = None
    resume: list[JsonObject] | None = None
    state: Any = None
    forwarded_props: Any = None

    @property
    def bookmark(self) -> Bookmark:
        """Empty if the client keeps no state, or has put something else there."""
        try:
            return msgspec.convert(self.state[BOOKMARK], Bookmark)
        except (TypeError, KeyError, msgspec.ValidationError):
            return Bookmark()
