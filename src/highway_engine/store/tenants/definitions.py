"""What a run can be started from: stored definitions, and the names of Python workflows."""

import hashlib
from collections.abc import Mapping

import msgspec

from highway_engine.core.errors import NotFound
from highway_engine.core.flow import NO_FLOW, Flow
from highway_engine.core.grants import DEMO_TENANT, Grants
from highway_engine.core.runs import RunInfo, is_uuid
from highway_engine.core.values import JsonObject, decode, encode
from highway_engine.core.workflows import is_public
from highway_engine.schemas.definitions import StoredDefinition, WorkflowDescription
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.database.shared_reads import SharedReads

_RESUBMIT = """
update definitions set submitted_at = now(), registered = registered or $3, flow = $4
where tenant_id = $1 and hash = $2 returning id, tenant_id, name, version, hash, created_at
"""

# If another version takes the number first, nothing is returned and the caller tries again.
_INSERT = """
insert into definitions (tenant_id, hash, registered, flow, name, document, python_dsl, version)
select $1, $2, $3, $4, $5, $6, $7, coalesce(max(version), 0) + 1
from definitions where tenant_id = $1 and name = $5
on conflict do nothing returning id, tenant_id, name, version, hash, created_at
"""

_RESOLVE = """
(
    select name, id::text, flow from definitions
    where tenant_id = $1 and (name = $2 or id = $3) and ($4::int is null or version = $4)
    order by submitted_at desc limit 1
)
union all select name, null, flow from python_workflows where name = $2 and $4 is null
"""

_LIST = """
select id, tenant_id, name, version, hash, created_at from definitions
where tenant_id = $1 and ($2::text is null or name = $2)
order by name, version desc limit $3 offset $4
"""

_LATEST = """
select distinct on (name) name, id::text from definitions
where tenant_id = $1 and ($2::text[] is null or name = any($2)) order by name, submitted_at desc
"""

# A changed limit also applies to the runs that are waiting, so their gates become due.
_ANNOUNCE = """
with given as (
    select * from unnest($1::text[], $2::text[], $3::text[]) as given (name, description, flow)
), announced as (
    insert into python_workflows (name, description, flow)
    select name, description::json, flow::json from given
    on conflict (name) do update set description = excluded.description, flow = excluded.flow
)
update gates set due_at = 'epoch'
where tenant_id = any(array(select id from tenants)) and workflow_name = any(array(
    select name from given join python_workflows p using (name) where p.flow::text <> given.flow
))
"""

_FLOW = """
select case when $2::uuid is null then (select flow from python_workflows where name = $1)
    else (select flow from definitions where id = $2) end
"""

_DESCRIPTIONS = """
select name, description from python_workflows where $1::text[] is null or name = any($1)
"""


class Target(msgspec.Struct, frozen=True):
    """What a run executes: a stored definition or, if there is none, a Python workflow."""

    name: str
    definition_id: str | None = None
    is_latest: bool = False
    """It was found by its name alone, which may mean another version later."""
    flow: Flow = NO_FLOW


def _flow_of(stored: bytes | None) -> Flow:
    return msgspec.json.decode(stored, type=Flow) if stored and stored != b"{}" else NO_FLOW


def _definition_of(row: Row) -> StoredDefinition:
    document = row.get("document")
    return StoredDefinition(
        definition_id=str(row["id"]),
        tenant_id=row["tenant_id"],
        workflow_name=row["name"],
        version=row["version"],
        definition_hash=row["hash"],
        created_at=row["created_at"],
        definition_json=document and decode(document),
        python_dsl=row.get("python_dsl"),
        json_dsl=document and document.decode(),
    )


class Definitions:
    def __init__(self, db: Database, grants: Grants) -> None:
        self._db = db
        self.grants = grants
        self._resolving = SharedReads(db, _RESOLVE)
        self._operators_tenant: str | None = None
        self._imported: Mapping[str, Flow] = {}

    def is_offered(self, tenant_id: str, python_workflow: str) -> bool:
        return is_public(python_workflow) and self.grants.allow(tenant_id, python_workflow)

    async def save(
        self,
        tenant_id: str,
        name: str,
        document: JsonObject,
        *,
        registered: bool,
        python_dsl: str | None = None,
        flow: Flow = NO_FLOW,
    ) -> StoredDefinition:
        """The same content is always the same version; new content is the name's next one.

        The order of keys counts as content, since it shows in HTTP requests and model prompts.
        """
        text = encode(document)
        identity = (tenant_id, hashlib.sha256(text).hexdigest(), registered, encode(flow))
        while True:
            row = await self._db.fetchrow(_RESUBMIT, *identity) or await self._db.fetchrow(
                _INSERT, *identity, name, text, python_dsl
            )
            if row:
                return _definition_of(row)

    async def get(self, tenant_id: str, definition_id: str) -> StoredDefinition:
        sql = "select * from definitions where tenant_id = $1 and id = $2"
        return await self._one(sql, definition_id, tenant_id, definition_id)

    async def by_hash(self, tenant_id: str, digest: str) -> StoredDefinition:
        sql = "select * from definitions where tenant_id = $1 and hash = $2"
        return await self._one(sql, f"with hash {digest}", tenant_id, digest)

    async def by_version(self, tenant_id: str, name: str, version: int) -> StoredDefinition:
        sql = "select * from definitions where tenant_id = $1 and name = $2 and version = $3"
        return await self._one(sql, f"'{name}' of version {version}", tenant_id, name, version)

    async def find(
        self, tenant_id: str, name: str | None, limit: int, offset: int
    ) -> list[StoredDefinition]:
        rows = await self._db.fetch(_LIST, tenant_id, name, limit, offset)
        return [_definition_of(row) for row in rows]

    async def resolve(self, tenant_id: str, name_or_id: str, version: int | None = None) -> Target:
        """A name means the tenant's latest definition of it, or else a Python workflow."""
        as_id = name_or_id if is_uuid(name_or_id) else None
        row = await self._resolving.fetchrow(tenant_id, name_or_id, as_id, version)
        if row is None or not (row["id"] or self.is_offered(tenant_id, name_or_id)):
            which = "" if version is None else f" of version {version}"
            raise NotFound(
                f"There is no workflow '{name_or_id}'{which}. Submit its definition first, or "
                "start a worker with `--import MODULE`."
            )
        is_latest = version is None and row["name"] == name_or_id
        return Target(row["name"], row["id"], is_latest, _flow_of(row["flow"]))

    def imported(self, name: str) -> Target:
        """A Python workflow, as this process has it."""
        return Target(name, flow=self._imported.get(name, NO_FLOW))

    async def flow_of(self, run: RunInfo) -> Flow:
        return _flow_of(await self._db.fetchval(_FLOW, run.workflow_name, run.definition_id))

    async def predates_queues(self, definition_id: str | None) -> bool:
        sql = "select flow is null from definitions where id = $1"
        return bool(await self._db.fetchval(sql, definition_id))

    async def operators_tenant(self) -> str | None:
        """The oldest tenant other than the demo's. Tenants are never deleted, so it is cached."""
        if self._operators_tenant is None:
            sql = "select id from tenants where id <> $1 order by created_at, id limit 1"
            self._operators_tenant = await self._db.fetchval(sql, DEMO_TENANT)
        return self._operators_tenant

    async def python_workflows(self) -> list[str]:
        return [row["name"] for row in await self._db.fetch("select name from python_workflows")]

    async def announce_python_workflows(
        self, workflows: list[WorkflowDescription], flows: Mapping[str, Flow]
    ) -> None:
        self._imported = flows
        ordered = sorted(workflows, key=lambda each: each.name)  # or two processes could deadlock
        descriptions = [encode(each).decode() for each in ordered]
        names = [each.name for each in ordered]
        stored_flows = [encode(flows.get(name, NO_FLOW)).decode() for name in names]
        await self._db.fetch(_ANNOUNCE, names, descriptions, stored_flows)

    async def python_descriptions(
        self, tenant_id: str, names: list[str] | None
    ) -> list[WorkflowDescription]:
        """Of the workflows that are offered to the tenant: all, or those named."""
        return [
            msgspec.json.decode(row["description"], type=WorkflowDescription)
            if row["description"]
            else WorkflowDescription(row["name"])
            for row in await self._db.fetch(_DESCRIPTIONS, names)
            if self.is_offered(tenant_id, row["name"])
        ]

    async def latest(self, tenant_id: str, names: list[str] | None) -> list[Target]:
        """The definition that each name means: for all names, or for those given."""
        rows = await self._db.fetch(_LATEST, tenant_id, names)
        return [Target(row["name"], row["id"], is_latest=True) for row in rows]

    async def _one(self, sql: str, described: str, *args: object) -> StoredDefinition:
        row = await self._db.fetchrow(sql, *args)
        if row is None:
            raise NotFound(f"There is no definition {described}.")
        return _definition_of(row)
