"""`tools.code.exec` runs a tenant's code in the sandbox; `tools.python.run`, the operator's."""

import ast
import re

from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.settings import current_settings
from highway_engine.tools.builtin.parameters import CodeTemplate, Seconds
from highway_engine.tools.functions import run_function
from highway_engine.tools.http import as_text
from highway_engine.tools.sandbox import SandboxError, parse_source, run_sandboxed

_RESULT_LINE = re.compile(r"^__HIGHWAY_RESULT__:(.*)", re.MULTILINE)
_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_PLACEHOLDER = re.compile(r"_hwe_value_(\d+)_")


async def run_code(
    code: str | CodeTemplate, timeout: Seconds = 30, check: bool = True
) -> JsonObject:
    """Run Python, with no files or network, and give what it printed."""
    code = CodeTemplate.of(code)
    try:
        result = await run_sandboxed(
            _with_values(code),
            input=code.values,
            settings=current_settings().tools,
            seconds=timeout,
            tenant=current_step().run.tenant_id,
        )
    except SandboxError as error:
        if check:
            raise
        return {"stdout": error.stdout.rstrip("\n"), "stderr": str(error), "returncode": 1}
    printed = {"stdout": result.stdout.rstrip("\n"), "stderr": result.stderr, "returncode": 0}
    return _declared_result(result.stdout) | printed


async def run_registered(
    function: str, args: list[Json] | None = None, kwargs: JsonObject | None = None
) -> Json:
    """Call a function that a worker has registered."""
    return await run_function(function, args or (), kwargs or {}, confirmed=False)


def _with_values(code: CodeTemplate) -> str:
    """Source in which each placeholder is its value: as text inside a string, else as itself."""
    if not code.values:
        return code.text[0]
    if [text.strip() for text in code.text] == ["", ""]:  # with no code around it, it is the code
        source = as_text(code.values[0]).strip()
        return fenced[1] if (fenced := _FENCED.fullmatch(source)) else source
    marked = "".join(f"{text}_hwe_value_{index}_" for index, text in enumerate(code.text[:-1]))
    try:
        return ast.unparse(_ValueInserter(code.values).visit(parse_source(marked + code.text[-1])))
    except (ValueError, IndexError, RecursionError) as error:
        raise InvalidInput(f"The code's templates cannot be filled in: {error}.") from None


class _ValueInserter(ast.NodeTransformer):
    def __init__(self, values: list[Json]) -> None:
        self._values = values

    def visit_Name(self, node: ast.Name) -> ast.expr:
        match = _PLACEHOLDER.fullmatch(node.id)
        return ast.Subscript(ast.Name("_input"), ast.Constant(int(match[1]))) if match else node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(node.value, str):
            return node
        return ast.Constant(
            _PLACEHOLDER.sub(lambda match: as_text(self._values[int(match[1])]), node.value)
        )


def _declared_result(stdout: str) -> JsonObject:
    """Highway's convention: a marked line of JSON, whose keys join the task's result."""
    lines = _RESULT_LINE.findall(stdout)
    try:
        value = decode(lines[-1])
    except (IndexError, ValueError, RecursionError):
        return {}
    return {"result": value} | (value if isinstance(value, dict) else {})
