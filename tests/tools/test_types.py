"""What the model is shown, what is checked before an approval and what a tool gets all agree."""

import asyncio
import functools
import re
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, NotRequired, TypedDict

import msgspec
import pytest
from pydantic import AfterValidator, Base64Bytes, BaseModel, Field, HttpUrl, SecretStr

from highway_engine.core.errors import InvalidInput, describe
from highway_engine.core.json_schema import check_schema
from highway_engine.tools import (
    BoundTool,
    ToolInvocation,
    prepare_arguments,
    prepare_call,
    run_tool,
    spec_of,
    tool,
)
from highway_engine.tools.context import ToolContext
from highway_engine.tools.http import json_or_text


class Price(BaseModel):
    amount: Decimal = Field(max_digits=5, decimal_places=2)


class Stay(TypedDict):
    day: date


def even(number):
    if number % 2:
        raise ValueError("it must be even")
    return number


@pytest.fixture
def use(in_step):
    """Call a tool as an agent does. A refusal before the call comes back as its text."""

    async def prepare_and_run(function, **raw):
        bound = BoundTool.of(spec_of(function), function)
        check_schema(bound.parameters)
        prepared = prepare_call(bound, raw)
        if not prepared.ok:
            return prepared.error_message
        return await in_step(run_tool, ToolInvocation(bound, prepared.values))

    return prepare_and_run


def taking(annotation, received):
    def take(value):
        received.append(value)

    take.__annotations__ = {"value": annotation}
    return tool(take)


@pytest.mark.parametrize(
    ("annotation", "given", "expected"),
    [
        (datetime, "2031-03-01T19:30", datetime.fromisoformat("2031-03-01T19:30")),
        (time, "19:00", time(19)),
        (timedelta, "PT1.5S", timedelta(seconds=1.5)),
        (Decimal, 12.5, Decimal("12.5")),
        (Decimal, "19.90", Decimal("19.90")),
        (Path, "/srv/a", Path("/srv/a")),
        (HttpUrl, "https://example.com/a", HttpUrl("https://example.com/a")),
        (Price, {"amount": 19.99}, Price(amount="19.99")),
        (Stay, {"day": "2031-03-01"}, {"day": date(2031, 3, 1)}),
        (Annotated[str, Field(pattern=r"^[\w ]+$")], "José 李", "José 李"),
        (Annotated[str, Field(pattern=r"^\w+\W[\w-]+$")], "Zoë Dvořák-Å", "Zoë Dvořák-Å"),
        (dict[int, bytes], {"1": "//4/"}, {1: b"\xff\xfe?"}),
        (SecretStr, "a", SecretStr("a")),
    ],
)
async def test_a_tool_gets_the_declared_type(use, annotation, given, expected):
    received = []
    assert await use(taking(annotation, received), value=given) is None
    assert received == [expected]


@pytest.mark.parametrize(
    ("annotation", "given", "cause"),
    [
        (Annotated[int, Field(ge=1, le=50)], 999, "50"),
        (Annotated[int, msgspec.Meta(le=50)], 999, "50"),
        (Annotated[int, AfterValidator(even)], 3, "must be even"),
        (Annotated[Decimal, Field(le=50)], "999", "50"),
        (Price, {"amount": "1.999"}, "amount"),
        (HttpUrl, "ftp://example.com", "scheme"),
        (datetime, "2031-02-30T19:30", "date-time"),
        (Annotated[str, Field(pattern=r"^\w+$")], "a b", r"^\w+$"),
    ],
)
async def test_what_the_type_refuses_is_refused_before_the_call(use, annotation, given, cause):
    received = []
    assert cause in await use(taking(annotation, received), value=given)
    assert received == []


async def test_a_field_may_stand_as_the_default(use):
    @tool
    def order(
        item: str = Field(description="What to buy"),
        /,
        count: int = Field(1, le=9),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        by: date = "",
        **extras: int,
    ):
        return [item, count, tags, by, extras]

    schema = spec_of(order).parameters
    assert schema["required"] == ["item"]
    assert schema["properties"]["count"] == {"type": "integer", "maximum": 9, "default": 1}
    assert await use(order, item="tea", cups=2) == ["tea", 1, [], "", {"cups": 2}]


class Shop:
    def __init__(self, name):
        self.name = name

    @tool(repeatable=False)
    def refund(self, ctx: ToolContext, day: date):
        """Refund an order."""
        return [self.name, ctx.tenant_id, day.year]

    @tool
    @classmethod
    def kind(cls):
        return cls.__name__

    async def __call__(self, day: date):
        """Say when it opens."""
        return [self.name, day.year]


async def test_methods_and_callable_objects_are_tools(use, vault):
    vault.memory = None
    assert await use(Shop("a").refund, day="2031-03-01") == ["a", "acme", 2031]
    assert spec_of(Shop("a").refund).description == "Refund an order."
    assert await use(Shop.kind) == "Shop"
    opening = tool(Shop("b"))
    assert spec_of(opening).description == "Say when it opens."
    assert await use(opening, day="2031-03-01") == ["b", 2031]


async def test_the_model_cannot_change_what_a_partial_has_fixed(use):
    @tool(repeatable=False)
    def ship(day: date, region: str, **labels):
        """Ship it."""
        return [day.year, region]

    for fixed in functools.partial(ship, region="eu"), tool(functools.partial(ship, region="eu")):
        spec = spec_of(fixed)
        assert (spec.name, spec.description, spec.repeatable) == ("ship", "Ship it.", False)
        assert list(spec.parameters["properties"]) == ["day"]
        assert await use(fixed, day="2031-03-01") == [2031, "eu"]
        assert "no such argument" in await use(fixed, day="2031-03-01", region="us")


async def test_local_types_in_quotes_and_decorators_are_seen_through(use):
    class Seat(BaseModel):
        row: int

    @tool
    @functools.lru_cache
    def find(row: "int | None", seat: "Seat | None" = None) -> "dict[str, Path]":
        return {"map": Path(f"/rows/{row}")}

    assert "row" in str(spec_of(find).parameters["properties"]["seat"])
    assert await use(find, row=3) == {"map": "/rows/3"}


def test_an_argument_with_no_named_properties_keeps_what_it_is_given():
    anything = {"type": "object", "properties": {}}
    schema = {"type": "object", "properties": {"data": anything}}
    assert prepare_arguments(schema, {"data": {"a": 1}}).values == {"data": {"a": 1}}
    assert prepare_arguments(anything, {"a": 1}).values == {}


@pytest.mark.parametrize("given", [{}, {"day": ""}, {"day": None}])
def test_a_default_that_does_not_fit_means_not_given(given):
    day = {"type": "string", "format": "date", "default": ""}
    prepared = prepare_arguments({"type": "object", "properties": {"day": day}}, given)
    assert (prepared.ok, prepared.values) == (True, {})


def test_a_pattern_that_looks_ahead_is_refused_by_name():
    with pytest.raises(InvalidInput, match="look ahead"):
        check_schema({"pattern": "^(?=a)"})
    with pytest.raises(InvalidInput, match=r"look ahead.*re\.compile"):
        taking(Annotated[str, Field(pattern="^(?=a)")], [])


@pytest.mark.parametrize("text", ["1.10", "1e3", "-0", '"a"x', "[1.10]", "0.1234567890123456789"])
def test_text_that_parsing_would_change_stays_text(text):
    assert json_or_text(text) == text


async def test_the_errors_of_a_task_group_are_named():
    async def fail(error):
        raise error

    with pytest.raises(ExceptionGroup) as caught:  # noqa: PT012
        async with asyncio.TaskGroup() as group:
            group.create_task(fail(ExceptionGroup("inner", [KeyError("seat")])))
            group.create_task(fail(ValueError("No such flight")))
    assert describe(caught.value)["message"] == "KeyError: 'seat'; ValueError: No such flight"


class Trip(Stay):
    legs: NotRequired[list["Trip"]]


@dataclass
class Line:
    count: Annotated[int, Field(le=5)]
    total: int = field(init=False)

    def __post_init__(self):
        self.total = 2 * self.count


@pytest.mark.parametrize(
    ("annotation", "given", "expected"),
    [
        (HttpUrl, "https://a.example/München", HttpUrl("https://a.example/München")),
        (Annotated[str, Field(pattern=r"\bcafé\b")], "un café noir", "un café noir"),
        (Annotated[str, Field(pattern=re.compile("^abc$", re.IGNORECASE))], "ABC", "ABC"),
        (Base64Bytes, "aGk=", b"hi"),
        (Line, {"count": 2, "total": 9}, Line(2)),
        (Trip, {"day": "2031-03-01", "legs": []}, {"day": date(2031, 3, 1), "legs": []}),
    ],
)
async def test_the_schema_lets_pass_what_the_type_takes(use, annotation, given, expected):
    received = []
    await use(taking(annotation, received), value=given)
    assert received == [expected]


async def test_a_refusal_names_the_limit_of_an_optional_value(use):
    optional = taking(Annotated[int | None, Field(le=5)], [])
    assert "maximum of 5" in await use(optional, value=9)
