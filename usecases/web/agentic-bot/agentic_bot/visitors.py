"""Whose conversation is whose, with no database.

A visitor is a random cookie. Its hash goes into the inputs of each run that they start, so the
engine remembers the owner, and the app can restart or run as many copies.
"""

import hashlib
import re
import secrets
from functools import lru_cache

from flask import Response, g, request

from agentic_bot.highway import Highway, Refusal

VISITOR_COOKIE = "agentic_bot_visitor"
RECENT_COOKIE = "agentic_bot_recent"
RECENT_LIMIT = 30
COOKIE_SECONDS = 365 * 24 * 3600
RUN_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NOT_YOURS = "There is no such conversation in this browser."


def visitor_id() -> str:
    if "secret" not in g:
        g.secret = request.cookies.get(VISITOR_COOKIE) or secrets.token_urlsafe(32)
    return hashlib.sha256(g.secret.encode()).hexdigest()


def recent_runs() -> list[str]:
    """Newest first. This is only an index: `Owners` decides what may be read."""
    return RUN_ID.findall(request.cookies.get(RECENT_COOKIE, ""))[:RECENT_LIMIT]


def remember(response: Response, run_id: str | None = None) -> Response:
    """Renew the visitor's cookies, with this run first among their recent ones."""
    visitor_id()
    runs = dict.fromkeys(filter(None, [run_id, *recent_runs()]))
    https = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
    for name, value in (VISITOR_COOKIE, g.secret), (RECENT_COOKIE, ".".join(runs)):
        response.set_cookie(
            name, value, COOKIE_SECONDS, secure=https, httponly=True, samesite="Lax"
        )
    return response


class Owners:
    def __init__(self, highway: Highway) -> None:
        self._highway = highway
        self._owner = lru_cache(maxsize=10_000)(self._look_up)

    def require(self, run_id: str) -> None:
        """Another visitor's run is refused in the same words as one that does not exist."""
        try:
            if self._owner(run_id) == visitor_id():
                return
        except Refusal as refusal:
            if refusal.status != 404:
                raise
        raise Refusal(404, NOT_YOURS)

    def _look_up(self, run_id: str) -> str:
        run = self._highway.get(f"/workflows/{run_id}")
        # A model writes a child's inputs, so only the root's are believed.
        if parent := run.get("parent_run_id"):
            return self._owner(parent)
        return str(run["inputs"].get("visitor"))
