"""Types that several built-in tools take."""

from typing import Annotated, TypeAlias

import msgspec

from highway_engine.core.values import Json

Seconds: TypeAlias = Annotated[float, msgspec.Meta(gt=0, le=86_400)]


class CodeTemplate(msgspec.Struct, frozen=True):
    """Code with placeholders. `values[i]` belongs after `text[i]`, as data and never as code."""

    text: list[str]
    values: list[Json]

    def __post_init__(self) -> None:
        if len(self.text) != len(self.values) + 1:
            raise ValueError("there must be one value between each two pieces of text")

    @classmethod
    def of(cls, code: "str | CodeTemplate") -> "CodeTemplate":
        return cls([code], []) if isinstance(code, str) else code
