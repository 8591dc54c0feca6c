"""`python_dsl`: from a tenant's `highway_dsl` source to a definition, without running it here.

The source runs in the sandbox against stand-ins that only record what is called (`recorder`).
This process then applies the recorded calls, if it knows them, to the real library (`playback`).
"""

import ast
import asyncio
from contextlib import suppress
from importlib import import_module
from importlib.resources import files

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import JsonObject, decode
from highway_engine.settings import ToolSettings
from highway_engine.tools.sandbox import SandboxError, SandboxResult, parse_source, run_sandboxed
from highway_engine.tools.source_edits import Edit, edited

_RECORDER = files(__name__).joinpath("recorder.py").read_text(encoding="utf-8")
_MODULES = ("highway_dsl", "highway_dsl.workflow_dsl")


async def dsl_to_json(source: str, tenant: str, settings: ToolSettings) -> JsonObject:
    """What the source's `get_workflow()` returns or, if it is a script, the workflow it prints."""
    # In a thread, as the library is slow to import.
    playback = await asyncio.to_thread(import_module, f"{__name__}.playback")
    source = source.removeprefix("\ufeff")
    module = parse_source(source)
    is_script = not any(getattr(node, "name", None) == "get_workflow" for node in module.body)
    edits = _stand_in_imports(module, playback.NAMES) + ([] if is_script else _skip_main(module))
    try:
        result = await run_sandboxed(
            edited(source, edits),
            "_exported" if is_script else "_definition(get_workflow())",
            settings=settings,
            prelude=_RECORDER + playback.STAND_INS,
            answer=playback.Playback().answer,
            tenant=tenant,
        )
    except SandboxError as error:
        raise InvalidInput(f"The Python source failed in the sandbox. {error}") from None
    if is_script:
        return _printed_workflow(result)
    if not isinstance(result.value, dict):
        raise InvalidInput("get_workflow() must return `builder.build()` or a dict.")
    return result.value


def _printed_workflow(result: SandboxResult) -> JsonObject:
    """A script may print other text too. Then it is the workflow that it turned to JSON or YAML."""
    with suppress(msgspec.DecodeError):
        if isinstance(printed := decode(result.stdout), dict):
            return printed
    by_name: dict[str, JsonObject] = {each.get("name"): each for each in result.value}
    if len(by_name) != 1:
        raise InvalidInput(
            "The Python source must define `get_workflow()`, or print one workflow, as with "
            f"`print(workflow.to_json())`. It printed {', '.join(map(repr, by_name)) or 'none'}."
        )
    return by_name.popitem()[1]


def _skip_main(module: ast.Module) -> list[Edit]:
    return [
        (node.test, "False")
        for node in module.body
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
    ]


def _stand_in_imports(module: ast.Module, known: list[str]) -> list[Edit]:
    return [
        (node, _assignments(node, known))
        for node in ast.walk(module)
        if (isinstance(node, ast.ImportFrom) and node.module in _MODULES)
        or (isinstance(node, ast.Import) and [a.name for a in node.names] == ["highway_dsl"])
    ]


def _assignments(node: ast.Import | ast.ImportFrom, known: list[str]) -> str:
    if isinstance(node, ast.Import):
        return f"{node.names[0].asname or 'highway_dsl'} = _dsl"
    wanted = [ast.alias(name) for name in known] if node.names[0].name == "*" else node.names
    for alias in wanted:
        if alias.name not in known:
            raise InvalidInput(f"'{alias.name}' cannot be imported here (line {node.lineno}).")
    return "; ".join(f"{alias.asname or alias.name} = _dsl.{alias.name}" for alias in wanted)
