"""How a model call fails, and the retry policy for a step that makes one."""

from highway_engine.core.errors import EngineError
from highway_engine.core.steps import Retry

# `call_llm` never retries. Its step does, so that each attempt is durable and on the timeline.
MODEL_RETRY = Retry(attempts=4, delay=0.5, max_delay=8.0, waits_out_outages=True)


class ModelError(EngineError):
    """A model call failed. This base class is not retried: the key, model or request is wrong."""

    code = "model_error"


class ModelUnavailable(ModelError):
    """The server is down or busy, or the connection was lost."""

    code = "model_unavailable"
    retryable = True

    outage_pause: float | None
    """Set by `outages.plan_wait`: the seconds until the next attempt, or None to give up."""

    def __init__(
        self,
        message: str,
        retry_after: float | None = None,
        *,
        is_not_running: bool = False,
        may_be_the_request: bool = False,
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.is_not_running = is_not_running
        """Nothing on this host took the connection."""
        self.may_be_the_request = may_be_the_request
        """The server failed on this request, and might have answered another."""


class RequestRejected(ModelError):
    """The server turned the request down, for its messages or for its settings."""


class BadReply(ModelError):
    """The model answered, but not in the form that was asked for."""

    code = "bad_model_reply"
    retryable = True


class OutOfTokens(BadReply):
    """The reply ran into `max_tokens` before it was of any use, as it would again."""

    retryable = False


class ModelRefused(ModelError):
    """The provider's safety checks declined the request, or cut the reply short."""

    code = "model_refused"


class ContextOverflow(ModelError):
    """The messages do not fit. Shorten them and call again."""

    code = "context_overflow"


class FilesUnsupported(ModelError):
    """The model cannot read one of the messages' files."""

    code = "files_unsupported"


class ToolsUnsupported(ModelError):
    """The model cannot call tools. Unless guidance is off, the engine then guides it."""

    code = "tools_unsupported"
