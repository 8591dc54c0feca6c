"""The built-in tools that need the interpreter. Importing a module registers its tools."""

from highway_engine.definitions.builtins import goals, human_input, variables, workflows

__all__ = ["goals", "human_input", "variables", "workflows"]
