"""A run's variables. They are kept as JSON text, which no caller can change by accident."""

from collections.abc import Callable

from highway_engine.core.errors import InvalidInput, LimitExceeded
from highway_engine.core.events import LogEvent, VariableAppended, VariableSet
from highway_engine.core.limits import MAX_VALUE_BYTES, MAX_VARIABLES_BYTES, check_name
from highway_engine.core.values import Json, JsonObject, decode, encode


class Variables:
    def __init__(
        self,
        values: JsonObject,
        record: Callable[[LogEvent], None],
        refuse_masked: Callable[[Json, LogEvent], None],
    ) -> None:
        self._texts = {name: bytearray(encode(value)) for name, value in values.items()}
        self._size = sum(map(len, self._texts.values()))
        self._record = record
        self._refuse_masked = refuse_masked

    def get(self, name: str, default: Json) -> Json:
        return decode(self._texts[name]) if name in self._texts else default

    def as_json(self) -> JsonObject:
        return {name: decode(text) for name, text in self._texts.items()}

    def set(self, name: str, value: Json, *, public: bool) -> None:
        check_name("A variable's name", name)
        event = LogEvent.new(VariableSet(name, value, public))
        self._refuse_masked(value, event)
        data = bytearray(encode(value))
        self._log_change(name, len(data), event)
        self._texts[name] = data

    def append(self, name: str, item: Json) -> None:
        items = self._texts.get(check_name("A variable's name", name), bytearray(b"[]"))
        if not items.startswith(b"["):
            raise InvalidInput(f"Variable '{name}' is not a list, so nothing can be added to it.")
        event = LogEvent.new(VariableAppended(name, item))
        self._refuse_masked(item, event)
        addition = b"," * (items != b"[]") + encode(item)
        self._log_change(name, len(items) + len(addition), event)
        items[-1:] = addition + b"]"  # in place, or a long list would be copied for every item
        self._texts[name] = items

    def _log_change(self, name: str, size: int, event: LogEvent) -> None:
        total = self._size + size - len(self._texts.get(name, b""))
        if size > MAX_VALUE_BYTES or total > MAX_VARIABLES_BYTES:
            raise LimitExceeded(
                f"Variable '{name}' would be too large. The limits are {MAX_VALUE_BYTES:,} bytes "
                f"for one and {MAX_VARIABLES_BYTES:,} for all. Store data elsewhere and keep a "
                "reference."
            )
        self._record(event)
        self._size = total
