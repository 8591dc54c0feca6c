"""Calls from pages on other origins."""

import logging

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response

from highway_engine.api.responses import failure
from highway_engine.core.errors import InvalidInput

logger = logging.getLogger(__name__)

_REFUSAL = "A page at %.200r may not call the API. Add its origin to HWE_CORS_ORIGINS."


class Cors(CORSMiddleware):
    def preflight_response(self, request_headers: Headers) -> Response:
        if self.is_allowed_origin(request_headers["origin"]):
            return super().preflight_response(request_headers)
        return refuse_preflight(request_headers)


def is_preflight(method: str, headers: Headers) -> bool:
    return (
        method == "OPTIONS" and "origin" in headers and "access-control-request-method" in headers
    )


def refuse_preflight(headers: Headers) -> Response:
    """A browser hides the response from the page, so the log says it too."""
    logger.warning(_REFUSAL, headers["origin"])
    return failure(InvalidInput(_REFUSAL % headers["origin"]))
