"""The built-in tools that need the interpreter. Importing a module registers its tools."""

from highway_engine.definitions.builtins import goals, people, variables, workflows

__all__ = ["goals", "people", "variables", "workflows"]
