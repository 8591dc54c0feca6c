"""The client's errors, and the API's error responses as exceptions."""

import httpx2

from highway_engine.core.errors import (
    Conflict,
    EngineError,
    Forbidden,
    InvalidInput,
    LimitExceeded,
    NotFound,
    Unauthenticated,
    Unavailable,
)
from highway_engine.core.values import JsonObject


class WaitTimeout(EngineError):
    """The caller's timeout passed. The run continues, and a message that was sent stays queued."""

    code = "wait_timeout"


class RunFailed(EngineError):
    """The run failed or was cancelled, so it has no output. `run` is the run object."""

    code = "run_failed"

    def __init__(self, run: JsonObject) -> None:
        reason = f": {run['error']['message']}" if run.get("error") else "."
        super().__init__(f"Run {run['workflow_run_id']} ended as {run['status']}{reason}")
        self.run = run


class TurnFailed(EngineError):
    """The agent could not answer this time. The conversation can go on."""

    code = "turn_failed"


_BY_STATUS: dict[int, type[EngineError]] = {
    400: InvalidInput,
    401: Unauthenticated,
    403: Forbidden,
    404: NotFound,
    408: WaitTimeout,
    409: Conflict,
    413: LimitExceeded,
    422: InvalidInput,
    429: LimitExceeded,
    502: Unavailable,
    503: Unavailable,
    504: Unavailable,
}


def error_from(response: httpx2.Response) -> EngineError:
    """The error for a response without data, whether the API or a proxy sent it."""
    kind = _BY_STATUS.get(response.status_code, EngineError)
    try:
        body = response.json()
        error = kind(body["message"], details=body.get("details"))
        error.code = body["code"]
    except (ValueError, LookupError, TypeError):
        # Not NotFound or the like, which a caller would mistake for the API's response.
        return (Unavailable if response.is_server_error else EngineError)(
            f"{response.url.copy_with(query=None)} answered {response.status_code} "
            f"{response.reason_phrase}, and not as Highway's API does. Check API_URL."
        )
    return error
