"""JSON whose numbers pass through as they were written. A `float` would round a long decimal."""

import json
from dataclasses import dataclass
from typing import Any

from flask.json.provider import JSONProvider


@dataclass(frozen=True)
class WrittenNumber:
    text: str


def loads(text: str | bytes) -> Any:
    return json.loads(text, parse_float=WrittenNumber)


def dumps(value: Any) -> str:
    if isinstance(value, WrittenNumber):
        return value.text
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{dumps(value[name])}" for name in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(dumps, value)) + "]"
    return json.dumps(value)


class ExactJson(JSONProvider):
    def loads(self, s: str | bytes, **options: Any) -> Any:
        return loads(s)

    def dumps(self, obj: Any, **options: Any) -> str:
        return dumps(obj)
