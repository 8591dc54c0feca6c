"""Random types, each with a value of it, and step functions that declare them."""

import collections
import dataclasses
import enum
import sys
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import IPv4Address
from itertools import count
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NewType, TypedDict
from uuid import UUID

import attrs
import msgspec
import pydantic

_numbers = count()


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


OrderId = NewType("OrderId", UUID)

KEYS = [
    (str, ["", "José", "1.10", "2031-03-01", "null"]),
    (int, [0, -7, 2**80]),
    (date, [date(2031, 3, 1)]),
    (UUID, [UUID(int=5)]),
    (Colour, [Colour.RED]),
]
HASHABLE = [
    *KEYS,
    (bool, [True, False]),
    (float, [0.1, 1e22, -2.0]),
    (Decimal, [Decimal("1.10"), Decimal("123456789012345678901234567890.5")]),
    (datetime, [datetime.fromisoformat("2031-03-01T19:30"), datetime(2031, 3, 1, tzinfo=UTC)]),
    (time, [time(19), time(1, 2, 3, 4, timezone(timedelta(hours=2)))]),
    (timedelta, [timedelta(0), timedelta(days=400, microseconds=3), timedelta(seconds=-90)]),
    (bytes, [b"", b"text", b"\xff\xfe?"]),
    (Path, [Path("/srv/a b")]),
    (IPv4Address, [IPv4Address("192.0.2.1")]),
    (Level, [Level.HIGH]),
    (OrderId, [UUID(int=9)]),
    (Literal["a", 1], ["a", 1]),
]
LEAVES = [
    *HASHABLE,
    (pydantic.HttpUrl, [pydantic.HttpUrl("https://example.com/a")]),
    (pydantic.SecretStr, [pydantic.SecretStr("hunter2")]),
    (Annotated[int, pydantic.Field(ge=1)], [5]),
]


def generate(random, depth=3):
    """A type, and a value of it."""
    if depth == 0 or random.random() < 0.2:
        return _pick(random, LEAVES)
    (a, x), (b, y) = generate(random, depth - 1), generate(random, depth - 1)
    (key_type, key), (member_type, member) = _pick(random, KEYS), _pick(random, HASHABLE)
    name, fields = f"Made{next(_numbers)}", {"first": a, "second_one": b}

    def record(kind):
        return _findable(kind), kind(first=x, second_one=y)

    def model(**config):
        required = {field: (kind, ...) for field, kind in fields.items()}
        try:
            return record(pydantic.create_model(name, __config__=config, **required))
        except (pydantic.PydanticUserError, AttributeError):  # it cannot hold that type
            return a, x

    return random.choice(
        [
            lambda: (list[a], [x, x]),
            lambda: (tuple[a, b], (x, y)),
            lambda: (tuple[a, ...], (x,)),
            lambda: (collections.deque[a], collections.deque([x])),
            lambda: (set[member_type], {member}),
            lambda: (frozenset[member_type], frozenset([member])),
            lambda: (dict[key_type, a], {key: x}),
            lambda: (a | None, random.choice([x, None])),
            lambda: (a | b, random.choice([x, y])),
            lambda: record(dataclasses.make_dataclass(name, fields.items())),
            lambda: record(TypedDict(name, fields)),
            lambda: record(NamedTuple(name, fields.items())),
            lambda: record(msgspec.defstruct(name, fields.items())),
            lambda: record(
                attrs.make_class(name, {k: attrs.field(type=fields[k]) for k in fields})
            ),
            model,
            lambda: model(alias_generator=str.upper, validate_by_name=True, extra="forbid"),
        ]
    )()


def echo_of(annotation):
    """A function that takes and returns the type, and the list of what it has been given."""
    received = []

    def echo(value):
        received.append(value)
        return value

    echo.__annotations__ = {"value": annotation, "return": annotation}
    echo.__name__ = f"echo{next(_numbers)}"
    return _findable(echo), received


def _pick(random, choices):
    kind, values = random.choice(choices)
    return kind, random.choice(values)


def _findable(thing):
    thing.__module__, thing.__qualname__ = __name__, thing.__name__
    setattr(sys.modules[__name__], thing.__name__, thing)
    return thing
