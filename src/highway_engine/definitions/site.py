"""What an operator may ask of the compiler, at one place in a document."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from highway_engine.core.steps import Retry
from highway_engine.core.values import Json
from highway_engine.definitions.language.expressions import Expression
from highway_engine.definitions.language.parser import parse_condition
from highway_engine.definitions.language.templates import parse_program, parse_template
from highway_engine.definitions.problems import Problems, inside
from highway_engine.definitions.times import seconds_of
from highway_engine.definitions.tree import Reference

if TYPE_CHECKING:
    from highway_engine.definitions.blocks import BlockBuilder

_DOLLAR_TEMPLATE = re.compile(r"\$\{(\w+)[\w.]{0,200}\}")


@dataclass
class Unit:
    """What is gathered over a whole definition."""

    problems: Problems = field(default_factory=Problems)
    default_retry: Retry | None = None
    task_count: int = 0
    read: dict[str, str] = field(default_factory=dict)
    """Each name that is read, with the first field that does so."""
    written: set[str] = field(default_factory=set)
    task_ids: set[str] = field(default_factory=set)
    event_results: set[str] = field(default_factory=set)
    emitted: set[str] = field(default_factory=set)
    dollar_names: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Site:
    unit: Unit
    field: str
    task_id: str = ""
    builder: BlockBuilder | None = None

    @property
    def block(self) -> BlockBuilder:
        assert self.builder
        return self.builder

    def at(self, part: str) -> Site:
        return replace(self, field=inside(self.field, part))

    def error(self, part: str, message: str) -> None:
        self.unit.problems.error(inside(self.field, part), message)

    def warn(self, part: str, message: str) -> None:
        self.unit.problems.warn(inside(self.field, part), message)

    def checking(self, part: str) -> AbstractContextManager[None]:
        return self.unit.problems.at(inside(self.field, part))

    def template(self, part: str, value: Json) -> Expression:
        if isinstance(value, str):
            for name in _DOLLAR_TEMPLATE.findall(value):
                self.unit.dollar_names.setdefault(name, inside(self.field, part))
        return self._parse(parse_template, part, value)

    def condition(self, part: str, source: str) -> Expression:
        return self._parse(parse_condition, part, source)

    def program(self, part: str, source: str) -> Expression:
        return self._parse(parse_program, part, source)

    def seconds(self, part: str, duration: Json) -> float:
        with self.checking(part):
            return seconds_of(duration)
        return 0

    def hook(self, part: str, task_id: str) -> Reference:
        reference = Reference(task_id, inside(self.field, part))
        self.block.hooks.append((self.task_id, reference))
        return reference

    def watch(self, part: str, task_id: str, *, required: bool = True) -> Reference:
        """A task whose outcome this one will wait for. It may lie in a branch."""
        reference = Reference(task_id, inside(self.field, part), required=required)
        self.block.watched.append((self.task_id, reference))
        return reference

    def _parse(
        self, parse: Callable[[Json, list[str]], Expression], part: str, source: Json
    ) -> Expression:
        roots: list[str] = []
        with self.checking(part):
            expression = parse(source, roots)
            for name in roots:
                self.unit.read.setdefault(name, inside(self.field, part))
            return expression
        return _Invalid()


class _Invalid:
    """Stands in for an expression that was refused, so that checking can go on."""

    def evaluate(self, names: object) -> Json:
        raise AssertionError("A definition with errors is never run.")
