"""What an operator may ask of the compiler, at one place in a document."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NoReturn, Self

from highway_engine.core.errors import EngineError, LimitExceeded
from highway_engine.core.registry import Registry
from highway_engine.core.steps import Retry
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.definitions import document
from highway_engine.definitions.errors import InvalidDefinition, Problem
from highway_engine.definitions.interpret.frame import RefKind, Route, TaskRef
from highway_engine.definitions.interpret.run import Symbols
from highway_engine.definitions.interpret.tree import Action, Node
from highway_engine.definitions.limits import MAX_PROBLEMS
from highway_engine.language.durations import seconds_of
from highway_engine.language.expressions import Constant, Expression, Path
from highway_engine.language.parser import parse_condition
from highway_engine.language.templates import Items, parse_program, parse_template

Check = Callable[[Json], object]
_Parse = Callable[[Json, list[Path]], Expression]

_DOLLAR_TEMPLATE = re.compile(r"\$\{(\w+)[\w.]{0,200}\}")
_INVALID = Items([])
"""Stands in for an expression with an error. It is no Constant, so its value is not checked."""


class TaskSource(NamedTuple):
    """A task as it was written, and its path in the document."""

    data: JsonObject
    field: str


@dataclass(frozen=True)
class CallSpec:
    """A call of a tool as it was written, with the names of the fields that hold it."""

    function: str
    args: list[Json]
    kwargs: JsonObject
    function_field: str = "function"
    kwargs_field: str = "kwargs"


@dataclass
class Compilation:
    """What is shared while one definition is compiled."""

    operators: Mapping[str, type[document.Operator]]
    compile_node: Callable[[document.Operator, CompileContext], Node]
    control_tools: Mapping[str, CallCompiler]
    """These three are passed in, because operators and tools are built on this package."""
    registry: Registry
    is_stored: bool
    """It was accepted earlier, perhaps by an older version, and its runs must still replay."""
    default_retry: Retry | None = None
    task_count: int = 0
    task_ids: set[str] = field(default_factory=set)
    patterns_size: int = 0
    dollar_names: dict[str, str] = field(default_factory=dict)
    """Each name that is written as `${name}`, with its field."""
    reads: list[tuple[Path, str]] = field(default_factory=list)
    """Every path that is read, with its field."""
    final_checks: list[Callable[[], None]] = field(default_factory=list)
    """To be called once the whole definition is known."""


@dataclass
class BlockDraft:
    """A block that is being compiled."""

    outer: BlockDraft | None = None
    parent_id: str = ""
    """The loop or the fork, in the outer block, that it belongs to."""
    depth: int = 0
    sources: dict[str, TaskSource] = field(default_factory=dict)
    copies: dict[str, str] = field(default_factory=dict)
    """The sources that are only copies, each with the loop or the fork that has the original."""
    awaited_parents: set[str] = field(default_factory=set)
    """The loops and forks that contain a task on which a task outside them depends."""
    routes: dict[str, list[Route]] = field(default_factory=dict)
    """To each of its tasks, and to each task in their branches."""
    references: list[tuple[str, TaskRef]] = field(default_factory=list)
    """Those to resolve here, each with the id of the task that makes it."""

    def owns(self, task_id: str) -> bool:
        return task_id in self.sources and task_id not in self.copies

    def references_of(self, *kinds: RefKind) -> list[tuple[str, TaskRef]]:
        return [each for each in self.references if each[1].kind in kinds]


@dataclass(frozen=True, kw_only=True)
class Problems:
    """Collects a document's errors and warnings, so that its author sees many at once.

    Each `part` is a path below `field`. The copies that `at` makes share the two lists.
    """

    field: str = ""
    errors: list[Problem] = dataclasses.field(default_factory=list)
    warnings: list[Problem] = dataclasses.field(default_factory=list)

    def path(self, part: str) -> str:
        return ".".join(filter(None, (self.field, part)))

    def at(self, part: str) -> Self:
        return replace(self, field=self.path(part))

    def warn(self, part: str, message: str) -> None:
        if len(self.warnings) < MAX_PROBLEMS:
            self.warnings.append(Problem(field=self.path(part), message=message))

    def error(self, part: str, message: str) -> None:
        self.errors.append(Problem(field=self.path(part), message=message))
        if len(self.errors) >= MAX_PROBLEMS:
            raise InvalidDefinition(self.errors)

    def abort(self, part: str, message: str) -> NoReturn:
        """Report an error after which checking cannot go on."""
        self.error(part, message)
        raise InvalidDefinition(self.errors)

    @contextmanager
    def checking(self, part: str) -> Iterator[None]:
        """Report an EngineError that is raised inside as an error of this part."""
        try:
            yield
        except InvalidDefinition:
            raise
        except LimitExceeded as error:  # every later field would only repeat it
            self.abort(part, str(error))
        except EngineError as error:
            for detail in error.details or [Problem(field="", message=str(error))]:
                self.at(part).error(detail["field"], detail["message"])


@dataclass(frozen=True)
class CompileContext(Problems):
    compilation: Compilation
    symbols: Symbols
    block: BlockDraft
    task_id: str = ""
    reads: list[Path] = field(default_factory=list)
    """The paths that this task reads."""

    def template(self, part: str, value: Json, check: Check | None = None) -> Expression:
        """If the value holds no template, `check` may refuse it now, and not only at run time."""
        for name in _DOLLAR_TEMPLATE.findall(encode(value).decode()):
            self.compilation.dollar_names.setdefault(name, self.path(part))
        return self._parse(parse_template, part, value, check)

    def condition(self, part: str, source: str) -> Expression:
        return self._parse_test(parse_condition, part, source)

    def selector(self, part: str, source: str) -> Expression:
        """A template, or without braces an expression."""
        return self._parse_test(parse_template if "{{" in source else parse_condition, part, source)

    def program(self, part: str, source: str, check: Check) -> Expression:
        return self._parse(parse_program, part, source, check)

    def seconds(self, part: str, duration: Json) -> float:
        with self.checking(part):
            return seconds_of(duration)
        return 0

    def refer(self, kind: RefKind, part: str, task_id: str, *, required: bool = True) -> TaskRef:
        """Name another task. The reference is resolved once the whole block is known."""
        reference = TaskRef(task_id, kind, self.path(part), required)
        self.block.references.append((self.task_id, reference))
        return reference

    def _parse_test(self, parse: _Parse, part: str, source: str) -> Expression:
        before = len(self.reads)
        expression = self._parse(parse, part, source, None)
        for keys in map(Path.static_keys, self.reads[before:]):
            self.symbols.tested.setdefault((keys[0], keys[-1]), set()).add(keys[1:-1])
        return expression

    def _parse(self, parse: _Parse, part: str, source: Json, check: Check | None) -> Expression:
        reads: list[Path] = []
        with self.checking(part):
            expression = parse(source, reads)
            self.reads.extend(reads)
            for path in reads:
                self.symbols.read.setdefault(str(path.start), self.path(part))
                self.compilation.reads.append((path, self.path(part)))
            if check and isinstance(expression, Constant):
                check(expression.value)
            return expression
        return _INVALID


CallCompiler = Callable[[CallSpec, CompileContext], Action]
