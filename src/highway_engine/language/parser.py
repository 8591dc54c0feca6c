"""From the text of a condition or a template to an `Expression`.

In a condition, `{{ }}` are brackets like `( )`, so no value is ever pasted into source text.
"""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from highway_engine.core.errors import InvalidInput
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json
from highway_engine.language.expressions import (
    Arithmetic,
    Comparison,
    Constant,
    Default,
    Expression,
    FunctionCall,
    Logic,
    Path,
    StringTemplate,
)
from highway_engine.language.limits import MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH
from highway_engine.language.meter import OPERATION, spend
from highway_engine.language.operations import FUNCTIONS, as_text, is_true, metered

_Rule = Callable[[], Expression]
_ChainType = type[Logic | Comparison | Arithmetic]


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\s*({pattern})", re.DOTALL)


# A hyphen is part of a name, as in `step-1.content-type`, so a minus needs a space before it.
_NAME = _token(r"[^\W\d]\w*(?:-\w+)*")
_KEY = re.compile(r"\.(\w+(?:-\w+)*)")
_NUMBER = _token(r"[0-9]{1,100}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_STRING = _token(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_OR, _AND, _NOT = _token(r"or\b"), _token(r"and\b"), _token(r"not\b(?!-)")
_COMPARE = _token(r"[=!<>]=|[<>]|(?:not\s+in|in|is\s+not|is|contains)\b")
_ADD, _MULTIPLY = _token(r"[+-]"), _token(r"[*/%]")
_SPACE = re.compile(r"\s*")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_WORDS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_RESERVED = ("and", "or", "not", "in")
_ARITY = {"default": 2} | {n: len(inspect.signature(f).parameters) for n, f in FUNCTIONS.items()}
_HINTS = {"&": "and", "|": "or", "!": "not", "=": "=="}
_TOO_LONG = f"An expression may have at most {MAX_EXPRESSION_LENGTH:,} characters."


def parse_condition(source: str, reads: list[Path]) -> Expression:
    """Parse a whole expression, and add the paths that it reads to `reads`."""
    if len(source) > MAX_EXPRESSION_LENGTH:
        raise InvalidInput(_TOO_LONG)
    parser = _Parser(source, reads)
    expression = parser.expression()
    if source[parser.position :].strip():
        parser.fail("an operator or the end")
    return expression


def parse_text(source: str, reads: list[Path], *, lenient: bool = False) -> StringTemplate:
    """Parse text with `{{ }}` in it. If `lenient`, braces that hold no path stay text."""
    literals, placeholders = [], []
    done = searched = 0
    while (start := source.find("{{", searched)) >= 0:
        searched = start + 1
        if source.startswith("{{{", start):  # the first brace is text, as in JSON
            continue
        read: list[Path] = []
        parser = _Parser(source[start : start + MAX_EXPRESSION_LENGTH + 4], read)
        try:
            placeholder = parser.atom()
        except InvalidInput as error:
            if lenient:
                continue
            if "}}" not in parser.source and source.find("}}", start) >= 0:
                raise InvalidInput(_TOO_LONG) from None
            raise InvalidInput(
                f"{error} For the braces themselves, write {{{{ '{{{{' }}}}."
            ) from None
        if lenient and not isinstance(placeholder, Path):
            continue
        reads += read
        literals.append(source[done:start])
        placeholders.append(placeholder)
        done = searched = start + parser.position
    return StringTemplate([*literals, source[done:]], placeholders)


def _list_of(*items: Json) -> list[Json]:
    return [metered(item) for item in items]


class _Parser:
    def __init__(self, source: str, reads: list[Path]) -> None:
        self.source = source
        self.position = 0
        self._reads = reads
        self._in_braces = False
        self._depth = 0

    def expression(self) -> Expression:
        return self._nested(self._or)

    def atom(self) -> Expression:
        spend(OPERATION)
        if self._skip("{{"):
            outside, self._in_braces = self._in_braces, True
            inner = self._closed_by("}}")
            self._in_braces = outside
            return inner
        if self._skip("("):
            items = self._list(")")
            return items[0] if len(items) == 1 else FunctionCall(_list_of, items)
        if self._skip("["):
            return FunctionCall(_list_of, self._list("]"))
        if number := self._take(_NUMBER):
            if not math.isfinite(float(number)):
                self.fail("a smaller number")
            return Constant(int(number) if number.isdigit() else float(number))
        if quoted := self._take(_STRING):
            return self._string(quoted[1:-1])
        return self._named()

    def fail(self, expected: str) -> NoReturn:
        rest = self.source[self.position :].strip()
        found = repr(rest[:20]) if rest else "the end"
        hint = f" Did you mean '{_HINTS[rest[0]]}'?" if rest[:1] in _HINTS else ""
        raise InvalidInput(f"In {self.source[:80]!r}: expected {expected}, found {found}.{hint}")

    def _or(self) -> Expression:
        return self._chain(Logic, _OR, self._and)

    def _and(self) -> Expression:
        return self._chain(Logic, _AND, self._negation)

    def _negation(self) -> Expression:
        if self._take(_NOT):
            return FunctionCall(lambda value: not is_true(value), [self._nested(self._negation)])
        return self._chain(Comparison, _COMPARE, self._sum)

    def _sum(self) -> Expression:
        return self._chain(Arithmetic, _ADD, self._product)

    def _product(self) -> Expression:
        return self._chain(Arithmetic, _MULTIPLY, self._signed)

    def _signed(self) -> Expression:
        if self._skip("-"):
            return Arithmetic(Constant(0), [("-", self._nested(self._signed))])
        begin = self.position
        return self._path(self.atom(), begin)

    def _named(self) -> Expression:
        begin = self.position
        name = self._take(_NAME)
        if name is None or name in _RESERVED:
            self.position = begin
            self.fail("a value")
        if name in _WORDS:
            return Constant(_WORDS[name])
        if self._skip("("):
            first_read = len(self._reads)
            call = self._call(name, self._list(")"))
            if isinstance(call, Default):
                self._reads[first_read:] = [
                    replace(path, has_default=True) if path is call.value else path
                    for path in self._reads[first_read:]
                ]
            return call
        path = self._path(name, begin)
        assert isinstance(path, Path)
        self._reads.append(path)
        return path

    def _path(self, start: str | Expression, begin: int) -> Expression:
        keys: list[Expression] = []
        while True:
            if match := _KEY.match(self.source, self.position):
                spend(OPERATION // 4)
                self.position, key = match.end(), match[1]
                is_index = key.isascii() and key.isdigit() and len(key) < 10
                keys.append(Constant(int(key) if is_index and key == str(int(key)) else key))
            elif self.source.startswith("[", self.position):
                self.position += 1
                keys.append(self._closed_by("]"))
            elif keys or isinstance(start, str):
                return Path(self.source[begin : self.position].strip(), start, keys)
            else:
                return start

    def _call(self, name: str, arguments: list[Expression]) -> Expression:
        if name not in _ARITY:
            raise InvalidInput(f"There is no function '{name}'.{did_you_mean(name, _ARITY)}")
        if len(arguments) != _ARITY[name]:
            raise InvalidInput(f"{name}() takes {_ARITY[name]} argument(s), not {len(arguments)}.")
        return (
            Default(*arguments) if name == "default" else FunctionCall(FUNCTIONS[name], arguments)
        )

    def _string(self, body: str) -> Expression:
        text = _ESCAPE.sub(lambda match: _ESCAPES.get(match[1], match[0]), body)
        if self._in_braces or "{{" not in text:
            return Constant(text)
        return FunctionCall(as_text, [parse_text(text, self._reads)])

    def _chain(self, kind: _ChainType, symbols: re.Pattern[str], operand: _Rule) -> Expression:
        """Operands with binary operators of one precedence between them."""
        first, rest = operand(), []
        while symbol := self._take(symbols):
            rest.append((" ".join(symbol.split()), operand()))
        return kind(first, rest) if rest else first

    def _list(self, closer: str) -> list[Expression]:
        items: list[Expression] = []
        while not self._skip(closer):
            if items and not self._skip(","):
                self.fail(f"',' or '{closer}'")
            items.append(self.expression())
        return items

    def _closed_by(self, closer: str) -> Expression:
        inner = self.expression()
        if not self._skip(closer):
            self.fail(f"an operator or '{closer}'")
        return inner

    def _nested(self, parse: _Rule) -> Expression:
        spend(OPERATION)
        self._depth += 1
        if self._depth > MAX_EXPRESSION_DEPTH:
            raise InvalidInput(f"An expression may nest at most {MAX_EXPRESSION_DEPTH} deep.")
        inner = parse()
        self._depth -= 1
        return inner

    def _take(self, token: re.Pattern[str]) -> str | None:
        match = token.match(self.source, self.position)
        if match is None:
            return None
        self.position = match.end()
        return match[1]

    def _skip(self, symbol: str) -> bool:
        space = _SPACE.match(self.source, self.position)
        assert space is not None
        if found := self.source.startswith(symbol, space.end()):
            self.position = space.end() + len(symbol)
        return found
