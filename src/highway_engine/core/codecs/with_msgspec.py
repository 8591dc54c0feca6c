"""The codec of types that Pydantic does not know: Structs, attrs classes and `msgspec.Meta`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from types import UnionType
from typing import Annotated, Any, get_origin

import msgspec

from highway_engine.core.codecs.base import Codec
from highway_engine.core.codecs.unions import ambiguity
from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject, jsonable, restore

_PYDANTIC_METADATA = ("pydantic", "annotated_types")


class MsgspecCodec(Codec):
    def schema(self) -> JsonObject:
        definitions: JsonObject = {}

        def of_other_type(kind: type) -> JsonObject:
            schema = _pydantic_codec(kind).schema()
            definitions.update(schema.pop("$defs"))
            return schema

        try:
            schema = msgspec.json.schema(self.annotation, schema_hook=of_other_type)
        except (NameError, TypeError) as error:
            raise InvalidInput(f"{self.name} has no JSON Schema. {error}.") from None
        if self._mixture:
            raise InvalidInput(f"{self._mixture}.")
        return schema | {"$defs": definitions | schema.get("$defs", {})}

    def load(self, value: Json) -> Any:
        try:
            return restore(value, self.annotation, _load_other_type)
        except (msgspec.ValidationError, InvalidInput) as error:
            raise InvalidInput(f"{str(error).rstrip('.')}.") from None

    @cached_property
    def refusal(self) -> str | None:
        reasons = (self._mixture, ambiguity(self.parts), *map(_refusal_of_part, self.parts))
        return next(filter(None, reasons), None)

    @cached_property
    def _mixture(self) -> str | None:
        is_metadata = (
            not isinstance(part, type) and type(part).__module__.startswith(_PYDANTIC_METADATA)
            for part in self.parts
        )
        if any(is_metadata):
            return f"{self.name} is read by msgspec, which would ignore its Pydantic constraints"
        return None

    @cached_property
    def _has_untyped(self) -> bool:
        return any(part in (Any, object, dict, list) for part in self.parts)

    def _forms(self, value: Any) -> Iterator[tuple[Any, bool]]:
        yield jsonable(value), False


class EngineCodec(MsgspecCodec):
    """The engine's own types are known to come back, so its steps do not pay for the check."""

    refusal = None

    def dump(self, value: Any) -> Json:
        return value


def _refusal_of_part(part: Any) -> str | None:
    if not isinstance(get_origin(part) or part, type) or get_origin(part) in (Annotated, UnionType):
        return None
    try:
        is_other = isinstance(msgspec.inspect.type_info(part), msgspec.inspect.CustomType)
    except (NameError, TypeError) as error:
        is_taken_apart = get_origin(part) in (list, Sequence, dict, Mapping)  # by `restore`
        return None if is_taken_apart else f"msgspec cannot read {part}. {str(error).rstrip('.')}"
    return _pydantic_codec(part).refusal if is_other else None


def _load_other_type(kind: type, value: Json) -> Any:
    return _pydantic_codec(kind).load(value)


@lru_cache(maxsize=1024)
def _pydantic_codec(kind: type) -> Codec:
    from highway_engine.core.codecs.with_pydantic import PydanticCodec

    return PydanticCodec(kind)
