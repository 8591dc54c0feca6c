"""Approvals: requested once, decided once, and found across a tenant's runs."""

from contextlib import suppress
from datetime import datetime

import asyncpg
import msgspec

from highway_engine.core.approvals import ApprovalKind, ApprovalRequest, Decision
from highway_engine.core.errors import Conflict, NotFound
from highway_engine.core.events import Entry, EventType, inbox_name
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.store.database import Connection, Database, Row
from highway_engine.store.locks import when_unlocked
from highway_engine.store.log import Append, Log, Receipt

# A request is over when its run or its time is, whether or not a worker has said so yet.
_STATUS = """case
    when a.status <> 'pending' then a.status
    when r.ended_at is not null then 'cancelled'
    when a.expires_at <= now() then 'expired'
    else 'pending' end"""

_SELECT = f"""
select {_STATUS} as status, a.kind, a.root_id::text, a.created_at, r.workflow_name,
    (select payload from events where run_id = a.run_id and seq = a.requested_seq) as request,
    (select payload from events where run_id = a.run_id and seq = a.resolved_seq) as decision
from approvals a join runs r on r.id = a.run_id
where a.tenant_id = $1
"""

_FIND = f"""{_SELECT}
    and ($2::uuid is null or a.run_id = $2 or a.root_id = $2)
    and ($3::text is null or (a.status in ($3, 'pending') and {_STATUS} = $3))
order by a.created_at desc limit $4 offset $5
"""

_OPEN = """
insert into approvals (tenant_id, key, run_id, root_id, requested_seq, expires_at, alias, kind)
values ($1, $2, $3, $4, $5, $6, $7, $8)
"""

_IN_REACH = f"{_SELECT} and ($3::uuid is null or a.run_id = $3 or a.root_id = $3)"
_KEYED = f"{_IN_REACH} and a.key = $2"
_ALIASED = f"{_IN_REACH} and a.alias = $2 limit 2"

_LOCK = f"""
select a.run_id::text, a.root_id::text, a.status as stored, {_STATUS} as status
from approvals a join runs r on r.id = a.run_id
where a.tenant_id = $1 and a.key = $2 for update of a
"""

_RUN_OF = "select run_id::text from approvals where tenant_id = $1 and key = $2"

_CLOSE = "update approvals set status = $3, resolved_seq = $4 where tenant_id = $1 and key = $2"


class Approval(msgspec.Struct):
    approval_key: str
    workflow_run_id: str
    root_run_id: str
    workflow_name: str
    kind: ApprovalKind
    """`tool_call` if an agent asks before one of its calls; `workflow` for any other request."""
    status: str
    title: str
    description: str
    approval_data: Json
    arguments_schema: JsonObject | None
    created_at: datetime
    expires_at: datetime | None
    alias: str | None = None
    decided_at: datetime | None = None
    decided_by: str | None = None
    comment: str = ""
    arguments: JsonObject | None = None


def _no_such_approval(key: str) -> NotFound:
    return NotFound(f"There is no approval '{key}'. `GET /approvals` lists this tenant's.")


def _approval_of(row: Row) -> Approval:
    fields = decode(row["request"]) | decode(row["decision"] or b"{}")
    return msgspec.convert({**fields, **row, "root_run_id": row["root_id"]}, Approval)


class Approvals:
    def __init__(self, db: Database, log: Log) -> None:
        self._db = db
        self._log = log

    async def get(self, tenant_id: str, key: str, run_id: str | None = None) -> Approval:
        """By its key, or by an alias that is its alone; within a run's family if one is given.

        Decided requests count too, or a resent decision would fall on the next of its alias.
        """
        rows = await self._db.fetch(_KEYED, tenant_id, key, run_id) or await self._db.fetch(
            _ALIASED, tenant_id, key, run_id
        )
        if not rows:
            raise _no_such_approval(key)
        if len(rows) > 1:
            raise Conflict(
                f"Several requests were made as '{key}'. Use the `approval_key` that "
                "`GET /approvals` gives for the one you mean."
            )
        return _approval_of(rows[0])

    async def find(
        self, tenant_id: str, run_id: str | None, status: str | None, limit: int, offset: int = 0
    ) -> list[Approval]:
        rows = await self._db.fetch(_FIND, tenant_id, run_id, status, limit, offset)
        return [_approval_of(row) for row in rows]

    async def open(self, run: RunInfo, key: str, request: ApprovalRequest) -> None:
        with suppress(asyncpg.UniqueViolationError):  # another attempt at the step was first
            await when_unlocked(run.id, self._open, run, key, request)

    async def _open(self, run: RunInfo, key: str, request: ApprovalRequest) -> None:
        payload = {"approval_key": key, "workflow_run_id": run.id, "kind": request.kind}
        payload |= msgspec.to_builtins(request)
        del payload["confirmation"]
        entry = Entry.of(EventType.APPROVAL_REQUESTED, payload)
        root_id = run.root_id or run.id
        async with self._db.transaction() as connection:
            written = await self._show(connection, run.tenant_id, run.id, root_id, entry, key)
            if run.id in written:
                seq = written[run.id][1].last_seq
                await connection.execute(
                    _OPEN,
                    run.tenant_id,
                    key,
                    run.id,
                    root_id,
                    seq,
                    request.expires_at,
                    request.alias,
                    request.kind,
                )
        for append, receipt in written.values():
            self._log.announce(append, receipt)

    async def decide(self, tenant_id: str, decision: Decision) -> None:
        """Record the decision, or raise Conflict if the request is not open any more."""
        run_id = await self._db.fetchval(_RUN_OF, tenant_id, decision.approval_key)
        await when_unlocked(run_id, self._decide, tenant_id, decision)

    async def _decide(self, tenant_id: str, decision: Decision) -> None:
        key = decision.approval_key
        name = inbox_name(EventType.APPROVAL_RESOLVED, key)
        entry = Entry.of(EventType.APPROVAL_RESOLVED, decision, name)
        async with self._db.transaction() as connection:
            row = await connection.fetchrow(_LOCK, tenant_id, key)
            if row is None:
                raise _no_such_approval(key)
            run_id, root_id, stored, status = row
            # The run may close a request that has lapsed; a person is too late for it.
            if (status if decision.decided_by else stored) != "pending":
                raise Conflict(f"Approval '{key}' is {status} already, and is decided only once.")
            written = await self._show(connection, tenant_id, run_id, root_id, entry, key)
            if run_id not in written:
                raise Conflict(f"Approval '{key}' is cancelled, as its run has ended.")
            seq = written[run_id][1].last_seq
            await connection.execute(_CLOSE, tenant_id, key, decision.status, seq)
        for append, receipt in written.values():
            self._log.announce(append, receipt)

    async def _show(
        self,
        connection: Connection,
        tenant_id: str,
        run_id: str,
        root_id: str,
        entry: Entry,
        key: str,
    ) -> dict[str, tuple[Append, Receipt]]:
        """Put an entry in the run's log, and a copy that is no message in its root run's."""
        entries = {root_id: msgspec.structs.replace(entry, name=None), run_id: entry}
        written = {}
        for target in sorted(entries):
            append = Append(target, tenant_id, [entries[target]], f"{entry.type}:{key}")
            if receipt := (await self._log.write(connection, [append]))[0]:
                written[target] = append, receipt
        return written
