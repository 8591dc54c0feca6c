"""The envelope around every response, and the status that goes with each error."""

import msgspec
from starlette.responses import Response

from highway_engine.core.errors import EngineError
from highway_engine.schemas.common import ErrorBody

_STATUS = {
    "invalid_input": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "update_timeout": 408,
    "conflict": 409,
    "body_too_large": 413,
    "limit_exceeded": 429,
    "internal_error": 500,
    "unavailable": 503,
}
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}

_encode = msgspec.json.Encoder().encode


def json_response(
    body: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(_encode(body), status, headers, "application/json")


def success(data: object, status: int = 200) -> Response:
    return json_response({"status": "success", "data": data}, status)


def failure(error: EngineError) -> Response:
    status = _STATUS.get(error.code, 400)
    body = ErrorBody("error", error.code, str(error), error.details)
    if isinstance(error.details, dict):  # Highway's clients look for these at the top level
        body.existing_run_id = error.details.get("existing_run_id")
        body.data = error.details.get("data")
        if seconds := error.details.get("retry_after_seconds"):
            return json_response(body, status, {"retry-after": str(seconds)})
    return json_response(body, status, _HEADERS.get(status))
