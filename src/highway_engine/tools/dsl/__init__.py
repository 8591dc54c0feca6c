"""`python_dsl`: from a tenant's `highway_dsl` source to a definition, without running it here.

The source runs in the sandbox against stand-ins that only record what is called (`recorder`).
This process then applies the recorded calls, if it knows them, to the real library (`playback`).
"""

import ast
import asyncio
import re
from importlib import import_module
from importlib.resources import files

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import JsonObject
from highway_engine.settings import ToolSettings
from highway_engine.tools.sandbox import SandboxError, parse_source, run_sandboxed

_RECORDER = files(__name__).joinpath("recorder.py").read_text(encoding="utf-8")
_MODULES = ("highway_dsl", "highway_dsl.workflow_dsl")


async def dsl_to_json(source: str, tenant: str, settings: ToolSettings) -> JsonObject:
    """What the source's `get_workflow()` returns, as a definition."""
    # In a thread, as the library is slow to import.
    playback = await asyncio.to_thread(import_module, f"{__name__}.playback")
    source = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))
    try:
        result = await run_sandboxed(
            _adapted(source, playback.NAMES),
            "_definition(get_workflow())",
            settings=settings,
            prelude=_RECORDER + playback.STAND_INS,
            answer=playback.Playback().answer,
            tenant=tenant,
        )
    except SandboxError as error:
        raise InvalidInput(f"The Python source failed in the sandbox. {error}") from None
    if not isinstance(result.value, dict):
        raise InvalidInput("get_workflow() must return `builder.build()` or a dict.")
    return result.value


def _adapted(source: str, known: list[str]) -> str:
    """The source with stand-ins for its imports and no `__main__`, with the same line numbers."""
    module = parse_source(source)
    if not any(getattr(node, "name", None) == "get_workflow" for node in module.body):
        raise InvalidInput("The Python source must define `get_workflow()`.")
    edits: list[tuple[ast.stmt | ast.expr, str]] = [
        (node.test, "False")
        for node in module.body
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
    ]
    edits += [
        (node, _assignments(node, known))
        for node in ast.walk(module)
        if (isinstance(node, ast.ImportFrom) and node.module in _MODULES)
        or (isinstance(node, ast.Import) and [a.name for a in node.names] == ["highway_dsl"])
    ]
    lines = source.encode().split(b"\n")  # columns count bytes
    for node, text in sorted(edits, key=lambda e: (e[0].lineno, e[0].col_offset), reverse=True):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        joined = (
            lines[first][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]
        )
        lines[first : last + 1] = [joined] + [b""] * (last - first)
    return b"\n".join(lines).decode()


def _assignments(node: ast.Import | ast.ImportFrom, known: list[str]) -> str:
    if isinstance(node, ast.Import):
        return f"{node.names[0].asname or 'highway_dsl'} = _dsl"
    wanted = [ast.alias(name) for name in known] if node.names[0].name == "*" else node.names
    for alias in wanted:
        if alias.name not in known:
            raise InvalidInput(f"'{alias.name}' cannot be imported here (line {node.lineno}).")
    return "; ".join(f"{alias.asname or alias.name} = _dsl.{alias.name}" for alias in wanted)
