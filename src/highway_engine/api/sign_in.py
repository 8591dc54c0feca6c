"""Lets an application's own sign-in stand for a user's token."""

import inspect
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import TypeAlias
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from highway_engine.core.access import ChatPermission, Token
from highway_engine.core.errors import Forbidden, Unauthenticated
from highway_engine.core.limits import check_name
from highway_engine.core.runs import Identity
from highway_engine.core.values import JsonObject
from highway_engine.service.context import TokenCheck

RECHECK_SECONDS = 5
"""How long a stream can outlast its user's signing out."""


@dataclass(frozen=True)
class User:
    """Who is signed in. They may do what a user's token with these fields may."""

    id: str
    _: KW_ONLY
    workflows: Sequence[str]
    context: JsonObject | None = None


SignInFunction: TypeAlias = Callable[[Request], Awaitable[User | None] | User | None]


class SignIn:
    def __init__(
        self, function: SignInFunction, tenant_id: str, trusted_origins: Collection[str]
    ) -> None:
        self._function = function
        self._tenant_id = tenant_id
        self._trusted_origins = trusted_origins

    def check_for(self, http: Request) -> TokenCheck:
        self._refuse_other_sites(http)
        token: Token | None = None
        checked_at = 0.0

        async def check() -> Token:
            nonlocal token, checked_at
            if token is None or time.monotonic() > checked_at + RECHECK_SECONDS:
                token, checked_at = self._token_of(await self._user_of(http)), time.monotonic()
            return token

        return check

    def _refuse_other_sites(self, http: Request) -> None:
        """A browser adds the user's cookies to a request that any page makes."""
        origin, site = http.headers.get("origin"), http.headers.get("sec-fetch-site")
        if http.method in ("GET", "HEAD") or origin is None or origin in self._trusted_origins:
            return
        if site == "same-origin" if site else urlsplit(origin).netloc == http.headers.get("host"):
            return
        raise Forbidden(f"A page at {origin:.200} may not act for a user. See HWE_CORS_ORIGINS.")

    async def _user_of(self, http: Request) -> User:
        function = self._function
        try:
            is_async = inspect.iscoroutinefunction(function)
            found = function(http) if is_async else await run_in_threadpool(function, http)
            user = await found if isinstance(found, Awaitable) else found
        except HTTPException as error:
            refusal = Forbidden if error.status_code == 403 else Unauthenticated
            raise refusal(str(error.detail)) from None
        if user is None:
            raise Unauthenticated("Nobody is signed in.")
        return user

    def _token_of(self, user: User) -> Token:
        user_id, now = check_name("A user's id", user.id), datetime.now(UTC)
        return Token(
            id="",
            tenant_id=self._tenant_id,
            prefix="",
            email="",
            permissions=list(ChatPermission),
            run_id=None,
            created_at=now,
            expires_at=now,
            revoked_at=None,
            user_id=user_id,
            workflows=list(user.workflows),
            context=Identity.of(user_id, user.context).context or None,
        )
