"""Durations and points in time, as definitions write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json
from highway_engine.language.limits import MAX_SECONDS
from highway_engine.language.operations import as_number

_N = r"(?:([0-9]{1,12}(?:\.[0-9]{1,12})?)%s)?"
_ISO = re.compile(f"P{_N * 4}(?:T{_N * 3})?" % tuple("YMWDHMS"))
_DAY = 86_400
_UNITS = (365 * _DAY, 30 * _DAY, 7 * _DAY, _DAY, 3_600, 60, 1)


def seconds_of(duration: Json) -> float:
    """Seconds, from a number, an ISO 8601 duration or `duration:<seconds>`."""
    seconds = None if isinstance(duration, bool) else as_number(duration)
    if seconds is None and isinstance(duration, str):
        seconds = as_number(duration.removeprefix("duration:"))
        if (match := _ISO.fullmatch(duration.strip())) and match.lastindex:
            seconds = sum(float(n) * unit for n, unit in zip(match.groups(0), _UNITS, strict=True))
    if seconds is None:
        raise InvalidInput(
            f"{duration!r:.80} is not a duration. Give seconds, or ISO 8601 such as PT1M30S."
        )
    if not 0 <= seconds <= MAX_SECONDS:
        raise InvalidInput(f"A duration must lie between 0 and 100 years, not {duration!r:.80}.")
    return seconds


def moment_or_seconds(value: Json) -> datetime | float:
    """What a `wait` waits for. A time without a zone is UTC."""
    if isinstance(value, str) and as_number(value) is None:
        with suppress(ValueError):
            return in_utc(datetime.fromisoformat(value.strip().removeprefix("datetime:")))
    return seconds_of(value)


def in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
