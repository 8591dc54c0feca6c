"""How a model call fails, and the one policy for trying again."""

from highway_engine.core.errors import EngineError
from highway_engine.core.steps import Retry

# `call_llm` never sleeps or loops. Its step does, so each try is durable and on the timeline.
MODEL_RETRY = Retry(attempts=4, delay=0.5, max_delay=8.0)


class ModelError(EngineError):
    """The provider refused, and would refuse again: a wrong key, model or request."""

    code = "model_error"


class ModelUnavailable(ModelError):
    """The server is down, busy or was cut off."""

    code = "model_unavailable"
    retryable = True

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class BadReply(ModelError):
    """The model answered, but not in the form that was asked for."""

    code = "bad_model_reply"
    retryable = True


class ModelRefused(ModelError):
    """The provider's safety checks declined the request, or cut the reply short."""

    code = "model_refused"


class FieldRefused(ModelError):
    """The model does not take a field that the engine can do without."""

    def __init__(self, message: str, fields: frozenset[str]) -> None:
        super().__init__(message)
        self.fields = fields


class ContextOverflow(ModelError):
    """The messages do not fit. Shorten them and call again."""

    code = "context_overflow"


class ToolsUnsupported(ModelError):
    code = "tools_unsupported"
