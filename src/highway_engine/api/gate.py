"""Lets a request in: who is asking, whether they may, and whether they ask too often."""

import time

from highway_engine.core.access import ChatPermission, Permission, Token
from highway_engine.core.errors import Forbidden, LimitExceeded, Unauthenticated
from highway_engine.engine import Engine
from highway_engine.store.runs import no_such_run
from highway_engine.store.tokens import HOW_TO_GET_ONE


class Gate:
    def __init__(self, engine: Engine) -> None:
        self._store = engine.store
        self._rate = engine.settings.requests_per_second
        self._second = 0
        self._requests: dict[str, int] = {}

    def admit(
        self, token: Token, permission: Permission, in_chat: ChatPermission | None = None
    ) -> None:
        self.count(token.tenant_id)
        if permission not in token.permissions and in_chat not in token.permissions:
            raise Forbidden(f"The token lacks the permission '{permission}'.")

    async def identify(self, authorization: str) -> Token:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            raise Unauthenticated(
                f"A token is missing. Send it as `Authorization: Bearer TOKEN`. {HOW_TO_GET_ONE}"
            )
        return await self._store.tokens.authenticate(secret)

    async def check_scope(self, token: Token, run_id: str | None, *, children: bool = True) -> None:
        """A token for one run reaches that run and its children, and nothing else."""
        if token.run_id in (None, run_id):
            return
        if run_id is None:
            raise Forbidden(f"The token is good only for run {token.run_id}.")
        run = await self._store.runs.get(token.tenant_id, run_id)
        if not children or run.info.root_id != token.run_id:
            raise no_such_run(run_id)

    def rate_headers(self, tenant_id: str) -> list[tuple[bytes, bytes]]:
        remaining = max(self._rate - self._requests.get(tenant_id, 0), 0)
        return [
            (b"x-ratelimit-limit", b"%d" % self._rate),
            (b"x-ratelimit-remaining", b"%d" % remaining),
            (b"x-ratelimit-reset", b"%d" % (self._second + 1)),
        ]

    def count(self, tenant_id: str) -> None:
        if (second := int(time.time())) != self._second:
            self._second, self._requests = second, {}
        self._requests[tenant_id] = count = self._requests.get(tenant_id, 0) + 1
        if count > self._rate:
            raise LimitExceeded(
                f"Tenant '{tenant_id}' is over the limit of {self._rate:,} requests a second."
            )
