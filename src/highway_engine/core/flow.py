"""Flow control: where work runs, how much of it at once, and how often."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import check_name

MAX_LIMIT = 10**9
MAX_PERIOD_SECONDS = 366 * 86400
MAX_PRIORITY = 100

DEFAULT_QUEUE = "default"
EVERY_QUEUE = "*"
"""Among a worker's queues, this stands for all."""
USER_KEY = "run.user_id"
CONTEXT_KEY = "context."
"""With `USER_KEY`, the keys that do not name an input."""

_HIGHWAY_DEFAULT_QUEUE = "highway_default"
_QUEUE_NAME = re.compile(r"\w[\w.:-]{0,99}")


class Limit(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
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


class Debounce(msgspec.Struct, frozen=True, omit_defaults=True):
    """A run starts after `seconds` with no newer run of its `key`, which would replace it.

    With `max_wait`, the newest starts at the latest that many seconds after the first of a burst.
    """

    seconds: float
    key: str | None = None
    max_wait: float | None = None

    def __post_init__(self) -> None:
        check_seconds("A Debounce's `seconds`", self.seconds)
        if self.key is not None:
            check_name("A Debounce's key", self.key)
        if self.max_wait is not None:
            check_seconds("A Debounce's `max_wait`", self.max_wait)
            if self.max_wait < self.seconds:
                raise InvalidInput("A Debounce's `max_wait` must be at least its `seconds`.")


class Flow(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a workflow's runs execute, and what they wait for before they start."""

    queue: str | None = None
    concurrency: Limit | None = None
    rate: Limit | None = None
    debounce: Debounce | None = None
    defaults: dict[str, str] = {}
    """The value of each key in a run that leaves that input out."""


NO_FLOW = Flow()


def checked_flow(
    owner: str, flow: Flow, inputs: Collection[str] | None, defaults: Mapping[str, Any]
) -> Flow:
    """`inputs` are the workflow's, or None if it takes any. `defaults` are their values."""
    if not isinstance(flow.debounce, Debounce | None):
        raise InvalidInput(
            f"The debounce of {owner} must be like Debounce(5), not {flow.debounce!r}."
        )
    rules = flow.concurrency, flow.rate, flow.debounce
    keys = [rule.key for rule in rules if isinstance(rule, Limit | Debounce) and rule.key]
    check_limits(owner, flow.concurrency, flow.rate, inputs)
    check_key(f"The debounce of {owner}", flow.debounce.key if flow.debounce else None, inputs)
    for key in keys:
        # No run would have it, so all would share one limit, and a debounce would cancel them.
        if ("." in key and not is_key_of_run(key)) or "{{" in key:
            raise InvalidInput(
                f"A key of {owner} must be an input's name, '{USER_KEY}' or '{CONTEXT_KEY}NAME'. "
                f"It cannot be a path or a template, as {key!r} is."
            )
    return msgspec.structs.replace(
        flow,
        queue=None if flow.queue is None else queue_name(flow.queue),
        defaults={key: key_value(key, defaults) for key in keys if key in defaults},
    )


def queue_name(name: str) -> str:
    if not (isinstance(name, str) and _QUEUE_NAME.fullmatch(name)):
        raise InvalidInput(
            "A queue's name must be 1 to 100 letters, digits and underscores, which may have "
            f"'.', ':' and '-' among them, not {name!r:.80}."
        )
    return DEFAULT_QUEUE if name == _HIGHWAY_DEFAULT_QUEUE else name


def served_queues(names: Collection[str]) -> tuple[str, ...]:
    """The queues of a worker that was given these names."""
    checked = {name if name == EVERY_QUEUE else queue_name(name) for name in names}
    return tuple(sorted(checked)) or (DEFAULT_QUEUE,)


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
    check_limit(owner, "concurrency", concurrency, inputs)
    check_limit(owner, "rate", rate, inputs)


def check_limit(
    owner: str, option: str, limit: Limit | None, inputs: Collection[str] | None
) -> None:
    if limit is None:
        return
    example = "Limit(100, per=60)" if option == "rate" else "Limit(2)"
    if not isinstance(limit, Limit) or (limit.per is None) == (option == "rate"):
        raise InvalidInput(f"The {option} of {owner} must be like {example}, not {limit!r}.")
    check_key(f"The {option} of {owner}", limit.key, inputs)


def check_key(what: str, key: str | None, inputs: Collection[str] | None) -> None:
    if key is not None and inputs is not None and not (key in inputs or is_key_of_run(key)):
        known = f"Choose one of: {', '.join(sorted(inputs))}." if inputs else "It has none."
        raise InvalidInput(f"{what} has the key '{key}', which is not one of its inputs. {known}")


def is_key_of_run(key: str) -> bool:
    return key == USER_KEY or key.startswith(CONTEXT_KEY)


def key_value(key: str | None, inputs: Mapping[str, Any]) -> str:
    """The text by which work is grouped. 7 and "7" are one key, and so are all missing values."""
    value = None if key is None else inputs.get(key)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
