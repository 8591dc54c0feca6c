"""A failure is stored with its class's name, so the names are fixed."""

from highway_engine.core.errors import EngineError


class TaskError(EngineError):
    """A task failed in the interpreter itself, not in a step."""

    code = "task_failed"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class Unresolved(TaskError):
    code = "unresolved_name"


class ExpressionError(TaskError):
    code = "expression_failed"
