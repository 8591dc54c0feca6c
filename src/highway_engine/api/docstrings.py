"""The docstrings of a struct's fields. Python discards them, so they are read from the source."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

import msgspec


def field_docstrings(struct: type[msgspec.Struct]) -> dict[str, str]:
    found: dict[str, str] = {}
    for base in reversed(struct.__mro__[: struct.__mro__.index(msgspec.Struct)]):
        for field, following in pairwise(_class_bodies(base.__module__)[base.__name__]):
            match field, following:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return {name: found[name] for name in struct.__struct_fields__ if name in found}


@cache
def _class_bodies(module: str) -> dict[str, list[ast.stmt]]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node.body for node in tree.body if isinstance(node, ast.ClassDef)}
