import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Generic, TypedDict, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr, computed_field, field_serializer
from typing_extensions import TypeAliasType

from highway_engine.core.codecs import codec_for, storage_codec
from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import decode, encode

T = TypeVar("T")


class Card(BaseModel):
    number: str


class DatedCard(Card):
    expires: date


@dataclass
class Paid:
    order: str


@dataclass
class Declined:
    order: str
    reason: str
    is_final: bool = True


@dataclass
class Refunded:
    order: str


@dataclass
class Receipt:
    outcome: Paid | Declined


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (Card(number="1"), Card | DatedCard),
        (DatedCard(number="1", expires=date(2030, 1, 1)), Card | DatedCard),
        (Paid("A"), Declined | Paid),
        (Declined("A", "late"), Paid | Declined),
        (None, Paid | Card | None),
        ("none", Card | str),
        ([], list[Paid] | list[Card]),
        ({1: [Paid("A"), Card(number="1")]}, dict[int, list[Card | Paid]]),
    ],
)
def test_a_union_gives_back_the_member_that_was_stored(value, annotation):
    assert codec_for(annotation).load(decode(encode(value))) == value


def test_an_input_may_leave_out_defaults():
    assert codec_for(Card | Declined).load({"order": "A", "reason": "late"}) == Declined(
        "A", "late"
    )


class Aliased(BaseModel, extra="forbid"):
    name: str = Field(validation_alias="in", serialization_alias="out")

    @computed_field
    def length(self) -> int:
        return len(self.name)


class Tree(BaseModel):
    day: date
    children: list["Tree"] = []


@dataclass
class Page(Generic[T]):
    items: list[T]


class Cents(BaseModel):
    amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]


class Hidden(BaseModel):
    note: str = Field("", exclude=True)


class Revealed(BaseModel):
    token: SecretStr

    @field_serializer("token")
    def reveal(self, token):
        return token.get_secret_value()


class Point(msgspec.Struct, rename="upper"):
    day: date
    card: Card


@dataclass
class Basket:
    items: list[str] = field(init=False, default_factory=list)

    def holding(self, item):
        self.items.append(item)
        return self


DAY = date(2031, 3, 1)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (Aliased(**{"in": "a"}), Aliased),
        (Tree(day=DAY, children=[Tree(day=DAY)]), Tree),
        (Page([DAY]), Page[date]),
        (Receipt(Declined("A", "late")), Receipt),
        (Revealed(token="on purpose"), Revealed),
        ([Point(DAY, Card(number="1"))], list[Point]),
        ([DAY], Iterable[date]),
        ({"day": DAY, "unnamed": 1}, TypedDict("Partly", {"day": date})),
        (Basket().holding("tea"), Basket),
        ({DAY: 1}, TypeAliasType("ByDay", dict[date, int])),
    ],
)
def test_a_value_is_stored_in_a_form_that_gives_it_back(value, annotation):
    codec = storage_codec(annotation)
    assert codec.refusal is None
    assert codec.load(decode(encode(codec.dump(value)))) == value


def test_the_hour_that_a_zone_repeats_is_stored_with_its_offset():
    twice = datetime(2031, 10, 26, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
    assert codec_for(datetime).dump(twice) == "2031-10-26T02:30:00+01:00"


def test_plain_data_is_taken_for_the_declared_type():
    codec = codec_for(list[DatedCard])
    stored = codec.dump([{"number": "1", "expires": "2031-03-01"}])
    assert codec.load(stored) == [DatedCard(number="1", expires=DAY)]


@pytest.mark.parametrize(
    ("annotation", "advice"),
    [
        (Paid | Refunded, "tells them apart"),
        (list[date | str], "tells them apart"),
        (Card | dict, "tells them apart"),
        (dict[str, SecretStr], "secret"),
        (dict[tuple[int, int], str], "no JSON"),
        (threading.Event, "no JSON"),
        (Callable[[], int], "no JSON"),
    ],
)
def test_a_type_whose_values_would_change_is_refused(annotation, advice):
    assert advice in storage_codec(annotation).refusal


@pytest.mark.parametrize(
    ("value", "annotation", "cause"),
    [
        (DatedCard(number="1", expires=DAY), Card, "come back as Card"),
        (Cents(amount=1), Cents, "`amount` would come back changed"),
        (Hidden(note="a"), Hidden, "`note` would come back changed"),
        ((float("nan"),), tuple[float | None], "come back as NoneType"),
        ({"other": 1}, Card, "number: Field required"),
    ],
)
def test_a_value_that_would_change_is_refused(value, annotation, cause):
    with pytest.raises(InvalidInput, match=cause):
        storage_codec(annotation).dump(value)


@pytest.mark.parametrize(
    ("stored", "value"),
    [("//4/", b"\xff\xfe?"), ("P400DT5S", timedelta(400, 5)), ("1E+3", Decimal("1E+3"))],
)
def test_the_first_releases_forms_are_read_and_written(stored, value):
    codec = storage_codec(type(value))
    assert (codec.load(stored), codec.dump(value)) == (value, stored)


def test_plain_json_needs_no_pydantic():
    code = """
import sys
from typing import Any, Literal
from highway_engine.core.codecs import storage_codec
from highway_engine.core.context import Context
for plain in None, int, dict[str, Any], list[str | None], Literal["a"]:
    assert storage_codec(plain) is None
assert "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
