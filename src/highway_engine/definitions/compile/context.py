"""What an operator may ask of the compiler, at one place in a document."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from highway_engine.core.hints import did_you_mean
from highway_engine.core.registry import Registry
from highway_engine.core.steps import Retry
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.problems import Problems, inside
from highway_engine.definitions.interpret.tree import Keys, Reference, keys_of
from highway_engine.definitions.language.durations import seconds_of
from highway_engine.definitions.language.expressions import Expression, Path
from highway_engine.definitions.language.parser import parse_condition
from highway_engine.definitions.language.templates import parse_program, parse_template

if TYPE_CHECKING:
    from highway_engine.definitions.compile.blocks import BlockBuilder

_DOLLAR_TEMPLATE = re.compile(r"\$\{(\w+)[\w.]{0,200}\}")


@dataclass(frozen=True)
class Source:
    """A task as it was written, and where."""

    data: JsonObject
    field: str


@dataclass
class Unit:
    """What is gathered over a whole definition."""

    registry: Registry
    is_stored: bool = False
    """It was accepted earlier, perhaps by an older version, and its runs must still replay."""
    problems: Problems = field(default_factory=Problems)
    default_retry: Retry | None = None
    task_count: int = 0
    patterns_size: int = 0
    read: dict[str, str] = field(default_factory=dict)
    """Each name that is read, with the first field that does so."""
    written: set[str] = field(default_factory=set)
    task_ids: set[str] = field(default_factory=set)
    event_results: set[str] = field(default_factory=set)
    emitted: set[str] = field(default_factory=set)
    routed: set[Keys] = field(default_factory=set)
    approvals: set[str] = field(default_factory=set)
    activities: set[str] = field(default_factory=set)
    last_checks: list[Callable[[], None]] = field(default_factory=list)
    """Checks that need the whole definition."""
    dollar_names: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Site:
    unit: Unit
    field: str
    task_id: str = ""
    builder: BlockBuilder | None = None
    reads: list[Path] = dataclasses.field(default_factory=list)
    """The paths that this task reads."""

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
        for name in _DOLLAR_TEMPLATE.findall(encode(value).decode()):
            self.unit.dollar_names.setdefault(name, inside(self.field, part))
        return self._parse(parse_template, part, value)

    def condition(self, part: str, source: str) -> Expression:
        return self._parse(parse_condition, part, source, routes=True)

    def selector(self, part: str, source: str) -> Expression:
        """A template, or without braces an expression."""
        parse = parse_template if "{{" in source else parse_condition
        return self._parse(parse, part, source, routes=True)

    def program(self, part: str, source: str) -> Expression:
        return self._parse(parse_program, part, source)

    def seconds(self, part: str, duration: Json) -> float:
        with self.checking(part):
            return seconds_of(duration)
        return 0

    def hook(self, part: str, task_id: str, *, on_failure: bool = False) -> Reference:
        reference = Reference(task_id, inside(self.field, part), on_failure=on_failure)
        self.block.hooks.append((self.task_id, reference))
        return reference

    def watch(self, part: str, task_id: str, *, required: bool = True) -> Reference:
        """A task whose outcome this one will wait for. It may lie in a branch."""
        reference = Reference(task_id, inside(self.field, part), required=required)
        self.block.watched.append((self.task_id, reference))
        return reference

    def _parse(
        self,
        parse: Callable[[Json, list[Path]], Expression],
        part: str,
        source: Json,
        routes: bool = False,
    ) -> Expression:
        reads: list[Path] = []
        with self.checking(part):
            expression = parse(source, reads)
            self.reads.extend(reads)
            for path in reads:
                self.unit.read.setdefault(str(path.start), inside(self.field, part))
                if routes:
                    self.unit.routed.add(keys_of(path))
            return expression
        return _Invalid()


def sources_of(workflow: model.Workflow, site: Site) -> dict[str, Source]:
    tasks = site.at("tasks")
    if workflow.start_task is not None and workflow.start_task not in workflow.tasks:
        hint = did_you_mean(workflow.start_task, workflow.tasks)
        site.error("start_task", f"No task is named '{workflow.start_task}'.{hint}")
    return {key: Source(data, tasks.at(key).field) for key, data in workflow.tasks.items()}


class _Invalid:
    """Stands in for an expression that was refused, so that checking can go on."""

    def evaluate(self, names: object) -> Json:
        raise AssertionError("A definition with errors is never run.")
