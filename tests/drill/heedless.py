"""A process that imports this does not tell a stream's reader that a log went back."""

from highway_engine.api.routes import events
from highway_engine.core.events import STREAM_RESET

_frame = events._frame
events._frame = lambda event, reused: b"" if event.type == STREAM_RESET else _frame(event, reused)
