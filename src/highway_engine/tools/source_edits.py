"""Rewrites parts of a tenant's Python source, and keeps its line numbers for error messages."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from highway_engine.core.errors import InvalidInput

Edit: TypeAlias = tuple[ast.stmt | ast.expr, str]
"""A node, and the text of one line that takes its place."""

_SURROGATE = re.compile("[\ud800-\udfff]")


def edited(source: str, edits: Iterable[Edit]) -> str:
    lines = source.encode().splitlines()  # columns count bytes
    for node, text in sorted(edits, key=lambda e: (e[0].lineno, e[0].col_offset), reverse=True):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        joined = (
            lines[first][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]
        )
        lines[first : last + 1] = [joined] + [b""] * (last - first)
    return b"\n".join(lines).decode()


def surrogate_pairs(node: ast.AST) -> Iterator[Edit]:
    r"""Edits that join pairs such as "\ud83d\ude00", which is how `json.dumps` writes an emoji.

    The sandbox's strings cannot hold half of a pair.
    """
    if isinstance(node, ast.Constant | ast.JoinedStr):
        if texts := [each for each in ast.walk(node) if _has_surrogate(each)]:
            for text in texts:
                _join(text)
            yield node, ast.unparse(node)
    else:
        for child in ast.iter_child_nodes(node):
            yield from surrogate_pairs(child)


def _has_surrogate(node: ast.AST) -> bool:
    value = node.value if isinstance(node, ast.Constant) else None
    return isinstance(value, str) and _SURROGATE.search(value) is not None


def _join(node: ast.AST) -> None:
    assert isinstance(node, ast.Constant)
    try:
        node.value = str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise InvalidInput(
            f"A string on line {node.lineno} has half of a surrogate pair, which is no character."
        ) from None
