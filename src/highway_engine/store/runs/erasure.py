"""Erasing a user: ending their runs, and deleting all that the engine holds of them."""

import asyncio
import time
from contextlib import suppress

from highway_engine.core.errors import Conflict, NotFound, Unavailable
from highway_engine.store.database.pool import Database
from highway_engine.store.files.catalog import Files
from highway_engine.store.runs.control import RunControl
from highway_engine.store.runs.deletion import Deletion
from highway_engine.store.tenants.tokens import Tokens

CLEAN_UP_SECONDS = 3
"""How long the user's runs have to clean up, and then their workers to drop them."""

_BATCH = 200
_POLL_SECONDS = 0.05
_GIVE_UP_SECONDS = 30
_REASON = "Its user is being erased."

_UNENDED = """
select id::text from runs
where tenant_id = $1 and user_id = $2 and ended_at is null and ($3 or parent_id is null)
"""

# A run that has ended stays owned or due until its worker has stopped its steps.
_IS_BUSY = """
select exists (
    select from runs where tenant_id = $1 and user_id = $2
        and (ended_at is null or ($3 and (owner is not null or due_at is not null)))
) and exists (select from workers)
"""

_ROOTS = """
select id::text from runs where tenant_id = $1 and user_id = $2 and parent_id is null limit $3
"""

# What does not go with the user's runs. The tenant's own totals of usage name no user, and stay.
_DELETE_REST = """
with memories as (delete from memories where (tenant_id, user_id) = ($1, $2)),
usage as (delete from user_usage where (tenant_id, user_id) = ($1, $2)),
limits as (delete from user_limits where (tenant_id, user_id) = ($1, $2)),
rates as (delete from user_rates where (tenant_id, user_id) = ($1, $2))
delete from schedules where (tenant_id, user_id) = ($1, $2)
"""


class UserErasure:
    """Each stage is safe to repeat, so a request that was cut off can be sent again."""

    def __init__(
        self, db: Database, tokens: Tokens, control: RunControl, deletion: Deletion, files: Files
    ) -> None:
        self._db = db
        self._tokens = tokens
        self._control = control
        self._deletion = deletion
        self._files = files

    async def erase(self, tenant_id: str, user_id: str, by: str) -> None:
        user = tenant_id, user_id
        await self._tokens.delete_of_user(*user)
        await self._db.fetch("delete from schedules where (tenant_id, user_id) = ($1, $2)", *user)
        await self._cancel(*user, by, force=False)
        await self._delete_runs(*user, by)
        await self._db.fetch(_DELETE_REST, *user)  # last, as a running step could write to these
        await self._files.erase_user(*user)

    async def _cancel(self, tenant_id: str, user_id: str, by: str, *, force: bool) -> None:
        """Cancel the user's runs, and give workers a moment to act on that."""
        for run in await self._db.fetch(_UNENDED, tenant_id, user_id, force):
            with suppress(Conflict, NotFound):
                await self._control.cancel(tenant_id, run["id"], _REASON, by, force=force)
        until = time.monotonic() + CLEAN_UP_SECONDS
        while time.monotonic() < until and await self._db.fetchval(
            _IS_BUSY, tenant_id, user_id, force
        ):
            await asyncio.sleep(_POLL_SECONDS)

    async def _delete_runs(self, tenant_id: str, user_id: str, by: str) -> None:
        await self._cancel(tenant_id, user_id, by, force=True)
        give_up_at = time.monotonic() + _GIVE_UP_SECONDS
        while roots := await self._db.fetch(_ROOTS, tenant_id, user_id, _BATCH):
            if await self._deletion.delete_ended([run["id"] for run in roots]):
                give_up_at = time.monotonic() + _GIVE_UP_SECONDS
            elif time.monotonic() > give_up_at:
                raise Unavailable("Some of the user's runs are locked. Erase the user again.")
            else:  # a run has begun since, or is locked
                await asyncio.sleep(_POLL_SECONDS)
                await self._cancel(tenant_id, user_id, by, force=True)
