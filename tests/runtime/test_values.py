from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import decode, encode, restore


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
    assert restore(decode(encode(value)), annotation) == value


def test_an_input_may_leave_out_defaults():
    assert restore({"order": "A", "reason": "late"}, Card | Declined) == Declined("A", "late")


@pytest.mark.parametrize(
    ("value", "annotation", "advice"),
    [
        ({"order": "A"}, Paid | Refunded, "tells them apart"),
        ({"other": 1}, Paid | Card, "no member"),
        ({"outcome": {"order": "A"}}, Receipt, "Pydantic model"),
    ],
)
def test_a_union_is_never_guessed(value, annotation, advice):
    with pytest.raises(InvalidInput, match=advice):
        restore(value, annotation)
