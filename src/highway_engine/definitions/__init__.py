"""Workflows written as data. Each module here imports only from those below it.

compiler    `compile_definition`: checks a document once, and gives a `Definition`
builtins    the tools that steer a run, such as approvals and variables
operators   one `Action` for each operator: its constructor compiles it, and `run` performs it
compile     what compiling needs whatever the operator: validation, task references, the graph
interpret   the compiled tree, and the scheduler that runs it against a `Context`
language    templates and conditions
document    the structs that a document is read into
"""

from highway_engine.definitions.compiler import compile_definition, compile_for
from highway_engine.definitions.interpret.definition import Definition

__all__ = ["Definition", "compile_definition", "compile_for"]
