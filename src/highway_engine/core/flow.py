"""Flow control: where work runs, how much of it at once, and how often."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import check_name

MAX_LIMIT = 10**9
MAX_PERIOD_SECONDS = 366 * 86400


class Limit(msgspec.Struct, frozen=True, omit_defaults=True):
    """At most `count` at once or, with `per`, at most `count` starts in any `per` seconds.

    `key` names an input, and each of that input's values then has a limit of its own.
    """

    count: int
    per: float | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if type(self.count) is not int or not 1 <= self.count <= MAX_LIMIT:
            raise InvalidInput(
                f"A Limit's count must be a whole number from 1 to {MAX_LIMIT:,}, "
                f"not {self.count!r}."
            )
        if self.per is not None:
            check_seconds("A Limit's `per`", self.per)
        if self.key is not None:
            check_name("A Limit's key", self.key)


def check_seconds(what: str, seconds: object) -> None:
    is_number = isinstance(seconds, int | float) and not isinstance(seconds, bool)
    if not (is_number and 0 < seconds <= MAX_PERIOD_SECONDS):  # type: ignore[operator]
        raise InvalidInput(
            f"{what} must be a number of seconds, above 0 and up to a year, not {seconds!r}."
        )


def check_limits(
    owner: str, concurrency: Limit | None, rate: Limit | None, inputs: Collection[str] | None
) -> None:
    """`inputs` are the names that a key may have, or None if it may have any."""
    for option, limit in ("concurrency", concurrency), ("rate", rate):
        if limit is None:
            continue
        example = "Limit(100, per=60)" if option == "rate" else "Limit(2)"
        if not isinstance(limit, Limit) or (limit.per is None) == (option == "rate"):
            raise InvalidInput(f"The {option} of {owner} must be like {example}, not {limit!r}.")
        check_key(f"The {option} of {owner}", limit.key, inputs)


def check_key(what: str, key: str | None, inputs: Collection[str] | None) -> None:
    if key is not None and inputs is not None and key not in inputs:
        known = f"Choose one of: {', '.join(sorted(inputs))}." if inputs else "It has none."
        raise InvalidInput(f"{what} has the key '{key}', which is not one of its inputs. {known}")


def key_value(key: str | None, inputs: Mapping[str, Any]) -> str:
    """The text by which work is grouped. 7 and "7" are one key, and so are all missing values."""
    value = None if key is None else inputs.get(key)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
