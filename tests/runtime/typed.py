"""Workflows that declare their values in the ways that people do."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self, TypedDict

from pydantic import BaseModel, Field, SecretStr

from highway_engine import Context, InvalidInput, workflow

if TYPE_CHECKING:
    from decimal import Decimal

    from not_installed import Client

logger = logging.getLogger(__name__)


class Stay(TypedDict):
    day: date


class LongStay(Stay):
    nights: int


@dataclass
class Bill:
    total: Decimal

    @classmethod
    def of(cls, total: str) -> Self:
        return cls(price() + int(total))


class Login(BaseModel):
    token: SecretStr


def extend(day: date, client: Client = None, *, by: timedelta) -> LongStay:
    return {"day": day + by, "nights": by.days}


def price() -> Decimal:
    from decimal import Decimal

    return Decimal("1.10")


def undeclared():
    return [{"day": date(2031, 3, 1)}]


def log_in(notes: Path) -> Login:
    notes.write_text("logged_in 0\n")
    return Login(token="hunter2")


def log_in_undeclared():
    return {"login": Login(token="hunter2")}


@dataclass
class Calendar:
    first: date

    def __call__(self, days: int) -> date:
        return self.first + timedelta(days)

    @classmethod
    def today(cls) -> date:
        return date(2031, 3, 1)


@workflow
async def typed_child(ctx: Context, folder: Path, /) -> set[Path]:
    return {folder / "a"}


@workflow
async def typed_steps(ctx: Context, day: date, nights: Annotated[int, Field(ge=1)] = 2):
    by = timedelta(nights)
    results = [
        await ctx.step("keywords", extend, day, kwargs={"by": by}),
        await ctx.step("partial", partial(extend, day, by=by)),
        await ctx.step("for_type_checkers", price),
        await ctx.step("explicit", undeclared, result_type=list[Stay]),
        await ctx.step("object", Calendar(day), 1),
        await ctx.step("classmethod", Calendar.today),
        await ctx.step("self", Bill.of, "1"),
        await ctx.child(typed_child, folder=Path("/srv")),
    ]
    await ctx.sleep(0.01)
    return [repr(each) for each in results]


@workflow
async def secret_step(ctx: Context, notes: Path):
    try:
        await ctx.step("log_in", log_in, notes)
    except InvalidInput:
        await ctx.step("undeclared", log_in_undeclared)


@workflow
async def chatty(ctx: Context):
    for number in range(3):
        logger.warning("line %d of %s", number, ctx.run_id)
        await (await ctx.wait_for_event("next")).reply(number)
