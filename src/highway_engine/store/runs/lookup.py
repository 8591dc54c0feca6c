"""One search box for everything that an operator may know of a run."""

import re

from msgspec.structs import replace

from highway_engine.store.database.pool import Database
from highway_engine.store.runs.queries import Run, RunFilter, Runs
from highway_engine.store.search.terms import terms_to_find

_START_OF_ID = re.compile(r"[0-9a-f]{6,32}")

_IDS = """
select id::text from runs
where id between $2 and $3 and tenant_id is not distinct from $1 order by runs.id limit 1000
"""

# Jumps from each name in the index to the next, however many runs lie between.
_NAMES = """
with recursive names (name) as (
    select ''
    union all
    select (
        select workflow_name from runs where tenant_id = $1 and workflow_name > name
        order by workflow_name limit 1
    ) from names where name is not null
)
select name from names where name <> ''
"""


class RunLookup:
    def __init__(self, db: Database, runs: Runs) -> None:
        self._db = db
        self._runs = runs

    async def find(
        self, tenant_id: str, text: str, by: RunFilter, limit: int, offset: int = 0
    ) -> list[Run]:
        """As `Runs.find`, for those that match by id, workflow, user or what was said."""
        if by.terms == []:
            return []
        ways = []
        if terms := terms_to_find(text):
            ways.append(replace(by, terms=[*(by.terms or ()), *terms]))
        if by.user_id in (None, text) and "\0" not in text:
            ways.append(replace(by, user_id=text))
        if ids := _within(by.ids, await self._ids(tenant_id, text)):
            ways.append(replace(by, ids=ids))
        if not by.only_conversations:
            names = _within(by.workflow_names, await self._names(tenant_id, text))
            ways += [replace(by, workflow_names=names)] if names else []
        found = {
            run.info.id: run
            for way in ways
            for run in await self._runs.find(tenant_id, way, limit + offset)
        }
        runs = sorted(found.values(), key=lambda run: (run.created_at, run.info.id), reverse=True)
        return runs[offset : offset + limit]

    async def _ids(self, tenant_id: str, text: str) -> list[str]:
        if not _START_OF_ID.fullmatch(start := text.lower().replace("-", "")):
            return []
        rows = await self._db.fetch(_IDS, tenant_id, start.ljust(32, "0"), start.ljust(32, "f"))
        return [row["id"] for row in rows]

    async def _names(self, tenant_id: str, text: str) -> list[str]:
        names = (row["name"] for row in await self._db.fetch(_NAMES, tenant_id))
        return [name for name in names if _plain(text) in _plain(name)]


def _plain(name: str) -> str:
    """So that "travel agent" finds `Travel_Agent`."""
    return re.sub(r"[\s_-]+", " ", name.casefold())


def _within(allowed: list[str] | None, found: list[str]) -> list[str]:
    return found if allowed is None else list(set(allowed).intersection(found))
