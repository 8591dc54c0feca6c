"""Arguments that are dates or times.

A small model cannot count days, and takes "7:30pm" for 07:30. So the engine reads the dates and
times in the user's words, and the model's value only chooses among them.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from typing import TypeAlias

from highway_engine.core.json_schema import violations
from highway_engine.core.values import Json, JsonObject
from highway_engine.small_models.dates import ISO_DATE, find_dates, find_times
from highway_engine.small_models.guided.state import DialogueState

Reader: TypeAlias = Callable[[str, DialogueState, str, str], str | None]
"""Takes the user's latest words in English, and the parameter's name and proposed value."""

_CLOCK = re.compile(r"\d\d:\d\d")


def reader_of_moment(schema: JsonObject, value: Json) -> Reader | None:
    if not isinstance(value, str) or "enum" in schema:
        return None
    if schema.get("format") == "date-time":
        return _date_and_time
    if schema.get("format") == "date" or ISO_DATE.fullmatch(value):
        return _date
    if schema.get("format") == "time" and violations(schema, "12:00"):
        return _time_with_offset
    return _time if schema.get("format") == "time" or _CLOCK.fullmatch(value) else None


def _date(said: str, state: DialogueState, name: str, proposed: str) -> str | None:
    today = state.now.date()

    def dates_in(*texts: str) -> list[date]:
        return [day for text in texts for day in find_dates(text, today).values()]

    earlier = dates_in(*(text[:10] for text in _earlier(state, name)))
    guess = next(iter(dates_in(proposed.replace("T", " T"))), today)
    named = [*find_dates(said, today, earlier[0] if earlier else None).values()]
    if not (named or earlier):  # it may have come in a message that made no call
        named = [day for day in dates_in(*state.user_texts) if _days_apart(day, guess) < 7]
    if not named and (name in state.waiting or guess not in earlier):
        return None
    return str(min(named or [guess], key=lambda day: _days_apart(day, guess)))


def _time(said: str, state: DialogueState, name: str, proposed: str) -> str | None:
    def times_in(*texts: str) -> list[time]:
        context = " ".join([*state.user_texts, said])
        return [clock for text in texts for clock in find_times(text, context).values()]

    guess = next(iter(times_in(proposed.replace("T", " "))), time())
    is_bare = name in state.missing and said.strip().isdigit()
    named = times_in(f"at {said}" if is_bare else said)
    if not named and name not in state.waiting:
        clock = _CLOCK.findall(proposed)[:1]  # a second would be its offset
        if clock and any(_CLOCK.findall(text)[:1] == clock for text in _earlier(state, name)):
            return str(clock[0])
        named = [each for each in times_in(*state.user_texts) if not _minutes_apart(each, guess)]
    return f"{min(named, key=lambda clock: _minutes_apart(clock, guess)):%H:%M}" if named else None


def _time_with_offset(said: str, state: DialogueState, name: str, proposed: str) -> str | None:
    clock = _time(said, state, name, proposed)
    return clock and _in_users_zone(state, str(state.now.date()), clock).partition("T")[2]


def _date_and_time(said: str, state: DialogueState, name: str, proposed: str) -> str | None:
    day, clock = _date(said, state, name, proposed), _time(said, state, name, proposed)
    return day and clock and _in_users_zone(state, day, clock)


def _in_users_zone(state: DialogueState, day: str, clock: str) -> str:
    return datetime.fromisoformat(f"{day}T{clock}").replace(tzinfo=state.now.tzinfo).isoformat()


def _earlier(state: DialogueState, name: str) -> list[str]:
    return [str(arguments[name]) for arguments in state.earlier_arguments() if name in arguments]


def _days_apart(day: date, other: date) -> int:
    """Within a year, since a model often has the year wrong."""
    apart = abs(day.timetuple().tm_yday - other.timetuple().tm_yday)
    return min(apart, 366 - apart)


def _minutes_apart(clock: time, other: time) -> int:
    """On a dial of twelve hours."""
    apart = abs(60 * (clock.hour - other.hour) + clock.minute - other.minute) % 720
    return min(apart, 720 - apart)
