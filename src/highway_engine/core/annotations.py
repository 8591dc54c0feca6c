"""Reads the annotations of any callable, each by itself, so that one bad name spoils no other."""

import ast
import dataclasses
import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from copy import copy
from functools import lru_cache, partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from typing_extensions import is_typeddict

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class UnknownType:
    """Stands for an annotation that names something which does not exist at run time."""

    reason: str


def underlying(function: Callable[..., Any]) -> Any:
    """The function or class behind partials, methods, decorators and callable objects."""
    while True:
        if isinstance(function, partial):
            function = function.func
        elif isinstance(function, MethodType):
            function = function.__func__
        elif isinstance(function, type):
            return function
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif isinstance(call := type(function).__call__, FunctionType):
            return call
        else:
            return function


def return_type(function: Callable[..., Any]) -> Any:
    """What calling a function, and awaiting it if need be, is declared to give."""
    source = underlying(function)
    if isinstance(source, type):
        return source
    declared = getattr(source, "__annotations__", {}).get("return", Any)
    annotation = resolve(declared, source)
    is_awaitable = get_origin(annotation) in (Awaitable, Coroutine) and get_args(annotation)
    return get_args(annotation)[-1] if is_awaitable else annotation


def resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    """Evaluate one of a function's annotations, which may be or contain text."""
    if annotation is inspect.Parameter.empty:
        return Any
    if type(annotation) is type:
        return annotation
    source = underlying(function)
    module = sys.modules.get(getattr(source, "__module__", None) or "")
    outer = getattr(source, "__globals__", None) or getattr(module, "__dict__", {})
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return with_checkers_imports(
            lambda names: get_type_hints(holder, outer, names, include_extras=True)["it"],
            [outer.get("__name__", "")],
            _local_names(source),
        )
    except Exception as error:  # an annotation can be any expression
        return UnknownType(str(error))


def parts_of(annotation: Any) -> list[Any]:
    """Every type and piece of metadata in an annotation, and in the fields of its classes.

    Pydantic models are not entered, since they describe themselves.
    """
    parts = [annotation]
    for part in parts:
        parts += [each for each in _children(part) if not any(each is seen for seen in parts)]
    return parts


def fields_of(kind: Any) -> dict[str, Any]:
    """The annotations of a dataclass, a TypedDict, a NamedTuple, a Struct or an attrs class."""
    is_record = isinstance(kind, type) and (
        dataclasses.is_dataclass(kind)
        or is_typeddict(kind)
        or hasattr(kind, "__attrs_attrs__")
        or issubclass(kind, tuple | msgspec.Struct)
    )
    if not is_record:
        return {}
    try:
        return with_checkers_imports(
            lambda names: get_type_hints(kind, localns=names, include_extras=True),
            [base.__module__ for base in kind.__mro__],
            {kind.__name__: kind},
        )
    except Exception as error:  # an annotation can be any expression
        return {"": UnknownType(str(error))}


def with_checkers_imports(
    evaluate: Callable[[dict[str, Any]], T], modules: list[str], names: dict[str, Any]
) -> T:
    """Call `evaluate(names)`, adding each name that these modules import for type checkers only."""
    while True:
        try:
            return evaluate(names)
        except NameError as error:
            found = _import_for_type_checkers(error.name or "", modules)
            if not found.keys() - names.keys():
                raise
            names = names | found


def _children(part: Any) -> Iterator[Any]:
    origin = get_origin(part)
    if origin is not Literal:
        yield from get_args(part)
    if origin is not Annotated:
        yield from fields_of(origin or part).values()
    for link in ("__supertype__", "__value__"):  # a NewType, or an alias made by `type`
        if origin is not Annotated and hasattr(part, link):
            yield getattr(part, link)


def _local_names(function: Any) -> dict[str, Any]:
    """For a nested function: its closure, and the variables of its maker if that is running."""
    names = {each.__name__: each for each in getattr(function, "__type_params__", ())}
    if isinstance(function, FunctionType) and "<locals>" in function.__qualname__:
        frame = inspect.currentframe()
        while frame and not any(each is function.__code__ for each in frame.f_code.co_consts):
            frame = frame.f_back
        names |= frame.f_locals if frame else {}
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):  # a variable that is not yet assigned
                names[name] = cell.cell_contents
    return names


def _import_for_type_checkers(name: str, modules: list[str]) -> dict[str, Any]:
    """Run only that import under `if TYPE_CHECKING:` which gives this name."""
    found: dict[str, Any] = {}
    for module in modules:
        for statement in map(copy, _guarded_imports(module)):
            statement.names = [
                alias
                for alias in statement.names
                if (alias.asname or alias.name.partition(".")[0]) == name
            ]
            if statement.names and not found:
                with suppress(Exception):  # it may be installed only where types are checked
                    exec(ast.unparse(statement), dict(vars(sys.modules[module])), found)
    return found


@lru_cache(maxsize=256)
def _guarded_imports(module: str) -> list[ast.Import | ast.ImportFrom]:
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except (KeyError, OSError, SyntaxError, TypeError):
        return []
    return [
        statement
        for block in tree.body
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING")
        for statement in block.body
        if isinstance(statement, ast.Import | ast.ImportFrom)
    ]
