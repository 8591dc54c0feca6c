"""A process that imports this does not tell a stream's reader that a log went back."""

from highway_engine.api.routes import stream
from highway_engine.core.events import StreamReset

_frame = stream._frame
stream._frame = lambda event, batch: b"" if event.type == StreamReset.type else _frame(event, batch)
