from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import BaseModel

from highway_engine.core.codecs import codec_for
from highway_engine.core.values import decode, encode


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
