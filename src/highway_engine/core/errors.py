"""Errors with a stable code, and the form in which a failure is stored."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict

from highway_engine.core.redaction import known_secrets, redact_message

MAX_MESSAGE_LENGTH = 1_000_000

_TENANT = "_highway_engine_tenant"


class EngineError(Exception):
    """The base of every error that the engine raises on purpose."""

    code = "engine_error"
    retryable = False

    def __init__(self, message: str, *, details: Any = None) -> None:
        super().__init__(message)
        self.details = details


class InvalidInput(EngineError):
    code = "invalid_input"


class LimitExceeded(EngineError):
    code = "limit_exceeded"


class Unauthenticated(EngineError):
    code = "unauthenticated"


class Forbidden(EngineError):
    code = "forbidden"


class NotFound(EngineError):
    code = "not_found"


class Conflict(EngineError):
    code = "conflict"


class Unavailable(EngineError):
    """The database or the cluster did not answer. A write may or may not have happened."""

    code = "unavailable"
    retryable = True


class ReplayMismatch(EngineError):
    """The workflow's code no longer matches its log."""

    code = "replay_mismatch"


class CodeError(EngineError):
    """The workflow's code names something that does not exist. A deploy can fix that."""

    code = "code_error"


class WorkflowStalled(EngineError):
    """The workflow's code blocked its worker's event loop for too long."""

    code = "workflow_stalled"


class LogRewound(EngineError):
    """A failover lost events of a log that had already been read."""

    code = "log_rewound"


class CrashLoop(EngineError):
    """Several workers in a row died while running the same run."""

    code = "crash_loop"


class EventTimeout(EngineError):
    """No event came before the timeout."""

    code = "event_timeout"


class NonRetryable(EngineError):
    """Raise this in a step to fail it at once, whatever its retry policy says."""

    code = "non_retryable"


class Failure(TypedDict):
    """An error as the log and the API show it."""

    code: str
    type: str
    message: str


class RecordedError(EngineError):
    """An error rebuilt from the log, so that it is the same on the first pass and on replay."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure["message"])
        self.failure = failure
        self.code = failure["code"]
        self.type = failure["type"]


class StepFailed(RecordedError):
    """A step failed on its last attempt. `type` names the exception that it raised."""

    def __init__(self, failure: Failure, step_id: str) -> None:
        super().__init__(failure)
        self.step_id = step_id


class OutcomeUnknown(StepFailed):
    """An unrepeatable step was cut off, and may or may not have taken effect."""


class ChildFailed(RecordedError):
    """A child workflow failed or was cancelled."""

    def __init__(self, failure: Failure, run_id: str) -> None:
        super().__init__(failure)
        self.run_id = run_id


class StepTimeout(EngineError):
    code = "step_timeout"
    retryable = True


class Interrupted(EngineError):
    """Raise this in a step that cannot tell whether its effect happened."""

    code = "outcome_unknown"
    retryable = True


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that led to it. Raising a cause from its own effect makes a cycle."""
    seen = set[int]()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def ungrouped(error: BaseException) -> BaseException:
    """A task group's first error is the cause of its failure, so give that in the group's place."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def conceal_secrets(error: BaseException, tenant_id: str) -> None:
    """Have `describe` leave out the secrets that this process has read for the tenant."""
    vars(error)[_TENANT] = tenant_id  # an exception of any class has a dict


def describe(error: BaseException) -> Failure:
    if isinstance(error, RecordedError):
        return error.failure
    message = _message_of(error)
    secrets = known_secrets(vars(error).get(_TENANT, ""))
    message = redact_message(message, secrets)[:MAX_MESSAGE_LENGTH]
    return Failure(
        code=error.code if isinstance(error, EngineError) else "exception",
        type=type(error).__name__,
        # Lone surrogates, as in undecodable file names, have no form in UTF-8.
        message=message.encode(errors="backslashreplace").decode(),
    )


def _message_of(error: BaseException) -> str:
    """A group's own message only counts its errors, so give theirs."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(map(_named_message, error.exceptions)))
    with suppress(BaseException):  # its `__str__` may raise anything
        return str(error) or type(error).__name__
    return type(error).__name__


def _named_message(error: BaseException) -> str:
    name, message = type(error).__name__, _message_of(error)
    is_enough = isinstance(error, BaseExceptionGroup) or message == name
    return message if is_enough else f"{name}: {message}"
