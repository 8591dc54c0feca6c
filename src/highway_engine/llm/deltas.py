"""The text that one `call_llm` streams to its caller."""

from collections.abc import Callable

from highway_engine.llm.messages import Channel
from highway_engine.llm.model import OnDelta


class DeltaStream:
    """Passes deltas on, and tells the caller to discard them only if it has been sent some."""

    def __init__(self, on_delta: OnDelta | None, on_discard: Callable[[], None] | None) -> None:
        self._on_delta, self._on_discard = on_delta, on_discard
        self.deltas: list[str] = []
        """Everything written, including what was discarded."""
        self._discarded = 0

    def write(self, channel: Channel, text: str) -> None:
        self.deltas.append(text)
        if self._on_delta:
            self._on_delta(channel, text)

    def discard(self) -> None:
        if len(self.deltas) > self._discarded and self._on_delta and self._on_discard:
            self._on_discard()
        self._discarded = len(self.deltas)
