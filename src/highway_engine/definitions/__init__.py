"""JSON definitions: checked and compiled once, then interpreted against `Context`."""

from highway_engine.definitions.compiler import compile_definition, compile_for
from highway_engine.definitions.interpret.run import Definition, Schedule

__all__ = ["Definition", "Schedule", "compile_definition", "compile_for"]
