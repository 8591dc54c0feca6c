"""Every type of event that the engine writes. A workflow may not emit an event of these types."""

from highway_engine.chat import events as chat_events
from highway_engine.core import events as core_events
from highway_engine.core.events import Payload

ENGINE_EVENTS: dict[str, type[Payload]] = {
    struct.type: struct
    for module in (core_events, chat_events)
    for struct in vars(module).values()
    if isinstance(struct, type) and issubclass(struct, Payload) and hasattr(struct, "type")
}
