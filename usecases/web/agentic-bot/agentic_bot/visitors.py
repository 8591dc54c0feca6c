"""A visitor is a random cookie, and a user of the engine, which knows whose conversation is whose.

With a sign-in of your own, `user_id` is all that changes.
"""

import hashlib
import secrets
import time
from functools import lru_cache

from flask import Response, g, request

from agentic_bot.highway import Highway, Refusal

VISITOR_COOKIE = "agentic_bot_visitor"
COOKIE_SECONDS = 365 * 24 * 3600
TOKEN_SECONDS = 3600
NOT_YOURS = "There is no such conversation in this browser."


def user_id() -> str:
    """A hash, so that whoever reads the engine's data cannot pose as the visitor."""
    return hashlib.sha256(_secret().encode()).hexdigest()


def remember(response: Response) -> Response:
    https = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
    response.set_cookie(
        VISITOR_COOKIE, _secret(), COOKIE_SECONDS, secure=https, httponly=True, samesite="Lax"
    )
    return response


def _secret() -> str:
    if "secret" not in g:
        g.secret = request.cookies.get(VISITOR_COOKIE) or secrets.token_urlsafe(32)
    return str(g.secret)


class Visitors:
    def __init__(self, highway: Highway) -> None:
        self._highway = highway
        self._tokens = lru_cache(maxsize=10_000)(self._new_token)

    @property
    def api(self) -> Highway:
        """The API as the visitor's own token sees it."""
        # The period is part of the cache's key, so a token is replaced well before it expires.
        user, period = user_id(), int(time.time() // (TOKEN_SECONDS / 2))
        return self._highway.for_user(
            lambda: self._tokens(user, period), forget=self._tokens.cache_clear
        )

    def require_owner(self, run_id: str) -> None:
        """A user's token does not reach children, so a child is judged by its parent."""
        try:
            self.api.get(f"/workflows/{run_id}")
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            self.require_owner(self._parent_of(run_id))

    def _parent_of(self, run_id: str) -> str:
        """Another visitor's run is refused in the same words as one that does not exist."""
        try:
            if parent_id := self._highway.get(f"/workflows/{run_id}")["parent_run_id"]:
                return str(parent_id)
        except Refusal as refusal:
            if refusal.status != 404:
                raise
        raise Refusal(404, NOT_YOURS)

    def _new_token(self, user: str, period: int) -> str:
        issued = self._highway.post(f"/users/{user}/tokens", {"ttl_seconds": TOKEN_SECONDS})
        return str(issued["token"])
