"""A process that imports this does not tell a stream's reader that a log went back."""

from highway_engine.api.routes import stream
from highway_engine.core.events import STREAM_RESET

_frame = stream._frame
stream._frame = lambda event, batch: b"" if event.type == STREAM_RESET else _frame(event, batch)
