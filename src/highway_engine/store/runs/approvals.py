"""Approvals: requested once, decided once, and found across a tenant's runs."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import get_args

import asyncpg
import msgspec
from msgspec.structs import replace

from highway_engine.core.approvals import ApprovalRequest, Confirmation
from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict, NotFound
from highway_engine.core.events import ApprovalRequested, ApprovalResolved, LogEvent, Verdict
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import JsonObject, decode
from highway_engine.schemas.approvals import Approval, Change
from highway_engine.store.database.locks import when_unlocked
from highway_engine.store.database.pool import Connection, Database, Row
from highway_engine.store.log.writer import Append, AppendResult, LogWriter

# `approval_states` also counts a withdrawal or an expiry that no worker has recorded yet.
_BY_KEY = """
select status, kind, root_id::text, chat_id::text, workflow_name, user_id, created_at,
    request, decision
from approval_states($2)
where tenant_id = $1 and key = $4 and ($3::uuid is null or run_id = $3 or root_id = $3)
"""

_BY_ALIAS = """
select status, kind, root_id::text, chat_id::text, workflow_name, user_id, created_at,
    request, decision
from approval_states($2)
where tenant_id = $1 and alias = $4 and ($3::uuid is null or run_id = $3 or root_id = $3) limit 2
"""

# Each stored status is one range of an index.
_FIND = """
select status, kind, root_id::text, chat_id::text, workflow_name, user_id, created_at,
    request, decision
from unnest($3::text[]) as wanted (stored), lateral (
    select * from approval_states($2)
    where tenant_id = $1 and stored_status = wanted.stored
        and ($4::text is null or status = $4) and ($7::text is null or role = $7)
    order by created_at desc limit $5::bigint + $6::bigint
) found
order by created_at desc limit $5 offset $6
"""

_FIND_OF_RUN = """
select status, kind, root_id::text, chat_id::text, workflow_name, user_id, created_at,
    request, decision
from approval_states($2)
where tenant_id = $1 and (run_id = $3 or root_id = $3)
    and ($4::text is null or (stored_status in ($4, 'pending') and status = $4))
    and ($7::text is null or role = $7)
order by created_at desc limit $5 offset $6
"""

_OLDER_THAN = """
select count(*) over () as count, key from (
    select key, created_at from approval_states($2)
    where tenant_id = $1 and stored_status = 'pending' and status = 'pending'
        and created_at <= now() - $3::interval
    order by created_at limit $5
) old order by created_at limit greatest($4, 1)
"""

_FIND_IN_CHAT = """
select status, kind, root_id::text, chat_id::text, workflow_name, user_id, created_at,
    request, decision
from approval_states($2) a
where tenant_id = $1 and chat_id = $3
    and a.root_id = (select coalesce(root_id, id) from runs where id = $3)
    and ($4::text is null or (stored_status in ($4, 'pending') and status = $4))
    and ($7::text is null or role = $7)
order by created_at desc limit $5 offset $6
"""

_FIND_FOR_USER = """
select status, kind, root_id::text, chat_id::text, workflow_name, user_id, created_at,
    request, decision
from approval_states($2)
where tenant_id = $1 and chat_id = root_id
    and root_id = any(array(select id from runs where tenant_id = $1 and user_id = $3))
    and ($4::text is null or (stored_status in ($4, 'pending') and status = $4))
    and ($7::text is null or role = $7)
order by created_at desc limit $5 offset $6
"""

_OPEN = """
insert into approvals (
    tenant_id, key, run_id, root_id, requested_seq, expires_at, alias, kind,
    chat_id, heard_up_to, checks_edits, tool_call, role
) values (
    $1, $2, $3, $4, $5, $6, $7, $8,
    $9, coalesce($10, (select last_seq from runs where id = $9)), $11::json is not null, $11, $12
)
"""

_OPENED = """
select expires_at, cancelled_run_id::text from approval_states(now())
where tenant_id = $1 and key = $2
"""

_PENDING_IN_TREE = """
with recursive tree as (
    select id from runs where id = $2 and tenant_id = $1
    union all select r.id from runs r join tree t on r.parent_id = t.id
)
select key, cancelled_run_id is not null as is_cancelled
from tree join approval_states(now()) a on a.run_id = tree.id where stored_status = 'pending'
"""

_LINEAGE = """
select l.id::text from approvals a, run_lineage(a.run_id) l
where a.tenant_id = $1 and a.key = $2 order by l.depth
"""

# Locks every run whose log could withdraw the approval, so what `_STATE` then reads stays true.
_LOCK = """
select from runs where id = any($1) and (select set_lock_timeout()) order by id for no key update
"""

_STATE = """
select run_id::text, root_id::text, role, stored_status, status from approval_states($2)
where tenant_id = $1 and key = $3
"""

_EDIT_CHECK = """
select checks_edits, tool_call from approvals
where tenant_id = $1 and key = $2 and status = 'pending'
"""

_CLOSE = """
update approvals set status = $3, resolved_seq = $4, tool_call = null
where tenant_id = $1 and key = $2
"""


def no_such_approval(key: str) -> NotFound:
    return NotFound(f"There is no approval '{key}'. `GET /approvals` lists this tenant's.")


def _stored_as(status: str | None) -> set[str]:
    """One that was withdrawn or has expired may still be stored as pending."""
    if status in ("approved", "rejected"):
        return {status}
    return {"pending", *([status] if status else get_args(Verdict))}


def _approval_of(row: Row) -> Approval:
    fields = decode(row["request"]) | decode(row["decision"] or b"{}")
    runs = {"root_run_id": row["root_id"], "chat_run_id": row["chat_id"]}
    approval = msgspec.convert({**fields, **row, **runs}, Approval)
    shown = approval.shown_arguments or {}
    approval.changes = {
        name: Change(shown.get(name), value)
        for name, value in (approval.arguments or {}).items()
        if value != shown.get(name)
    }
    return approval


class Approvals:
    def __init__(self, db: Database, log: LogWriter, clock: Clock) -> None:
        self._db = db
        self._log = log
        self._clock = clock

    async def get(self, tenant_id: str, key: str, run_id: str | None = None) -> Approval:
        """Find an approval by its key, or by an alias that no other has, within a run if given.

        Decided approvals count too, or a resent decision would go to the next with that alias.
        """
        asked = tenant_id, self._clock.now(), run_id, key
        rows = await self._db.fetch(_BY_KEY, *asked) or await self._db.fetch(_BY_ALIAS, *asked)
        if not rows:
            raise no_such_approval(key)
        if len(rows) > 1:
            raise Conflict(
                f"Several requests were made as '{key}'. Use the `approval_key` that "
                "`GET /approvals` gives for the one you mean."
            )
        return _approval_of(rows[0])

    async def find(
        self,
        tenant_id: str,
        run_id: str | None,
        status: str | None,
        limit: int,
        offset: int = 0,
        role: str | None = None,
        *,
        in_chat: bool = False,
    ) -> list[Approval]:
        """A root run's list has its descendants' too. `in_chat` keeps only those for its user."""
        sql = _FIND_IN_CHAT if in_chat else _FIND_OF_RUN if run_id else _FIND
        scope, now = run_id if in_chat or run_id else _stored_as(status), self._clock.now()
        rows = await self._db.fetch(sql, tenant_id, now, scope, status, limit, offset, role)
        return [_approval_of(row) for row in rows]

    async def older_than(
        self, tenant_id: str, age: timedelta, limit: int, most_counted: int
    ) -> tuple[int, list[Approval]]:
        """How many have been pending for this long, and the oldest of them."""
        now = self._clock.now()
        old = await self._db.fetch(_OLDER_THAN, tenant_id, now, age, limit, most_counted)
        rows = [await self._db.fetchrow(_BY_KEY, tenant_id, now, None, o["key"]) for o in old]
        return old[0]["count"] if old else 0, [_approval_of(row) for row in rows[:limit] if row]

    async def find_for_user(
        self,
        tenant_id: str,
        user_id: str,
        status: str | None,
        limit: int,
        offset: int,
        role: str | None,
    ) -> list[Approval]:
        """Those of all the user's chats."""
        asked = tenant_id, self._clock.now(), user_id, status, limit, offset, role
        return [_approval_of(row) for row in await self._db.fetch(_FIND_FOR_USER, *asked)]

    async def chat_of(self, tenant_id: str, key: str) -> str | None:
        """The run whose user is shown the approval, if there is one."""
        sql = "select chat_id::text from approvals where tenant_id = $1 and key = $2"
        chat_id: str | None = await self._db.fetchval(sql, tenant_id, key)
        return chat_id

    async def edit_check(self, tenant_id: str, key: str) -> tuple[bool, JsonObject | None]:
        """Whether the tool's code must check an edit, and the tool call, if that was stored."""
        if (row := await self._db.fetchrow(_EDIT_CHECK, tenant_id, key)) is None:
            return False, None
        return row["checks_edits"], row["tool_call"] and decode(row["tool_call"])

    async def lineage(self, tenant_id: str, key: str) -> list[str]:
        """The ids of the run that asked and of its ancestors, nearest first."""
        return [row["id"] for row in await self._db.fetch(_LINEAGE, tenant_id, key)]

    async def pending_in_tree(self, tenant_id: str, run_id: str) -> dict[str, bool]:
        """The unclosed approvals of a run and its descendants, and whether a cancel covers each."""
        rows = await self._db.fetch(_PENDING_IN_TREE, tenant_id, run_id)
        return {row["key"]: row["is_cancelled"] for row in rows}

    async def withdraw(self, tenant_id: str, keys: list[str], *, cancelled_run_id: str) -> None:
        """Close approvals after a cancel, which may never reach the code that waits for them."""
        for key in keys:
            now = self._clock.now()
            decision = ApprovalResolved(key, "cancelled", now, cancelled_run_id=cancelled_run_id)
            with suppress(Conflict, NotFound):
                await self.decide(tenant_id, decision)

    async def open(
        self, run: RunInfo, key: str, request: ApprovalRequest, timeout: float | None
    ) -> datetime | None:
        """Store a request, once per key, and return the time at which it expires."""
        with suppress(asyncpg.UniqueViolationError):  # another attempt at the step was first
            await when_unlocked(run.id, self._open, run, key, request, timeout)
        if (row := await self._db.fetchrow(_OPENED, run.tenant_id, key)) is None:
            return None  # the run has ended
        if row["cancelled_run_id"]:
            await self.withdraw(run.tenant_id, [key], cancelled_run_id=row["cancelled_run_id"])
        expires_at: datetime | None = row["expires_at"]
        return expires_at

    async def _open(
        self, run: RunInfo, key: str, request: ApprovalRequest, timeout: float | None
    ) -> None:
        now = self._clock.now()
        if timeout is not None:
            request = replace(request, expires_at=now + timedelta(seconds=timeout))
        root_id, confirmation = run.root_id or run.id, request.confirmation or Confirmation()
        requested = ApprovalRequested(
            approval_key=key,
            workflow_run_id=run.id,
            kind=request.kind,
            title=request.title,
            description=request.description,
            approval_data=request.approval_data,
            arguments_schema=request.arguments_schema,
            expires_at=request.expires_at,
            alias=request.alias,
            tool_call_id=confirmation.tool_call_id or msgspec.UNSET,
            role=request.role or msgspec.UNSET,
        )
        event = LogEvent.new(requested, now)
        async with self._db.transaction() as connection:
            written = await self._append_with_root(
                connection, run.tenant_id, run.id, root_id, event, key
            )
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
                    confirmation.chat_id,
                    confirmation.heard_up_to,
                    confirmation.tool_call and msgspec.json.encode(confirmation.tool_call),
                    request.role,
                )
        for append, result in written.values():
            self._log.announce(append, result)

    async def decide(self, tenant_id: str, decision: ApprovalResolved) -> None:
        """Record the decision, or raise Conflict if the request is not open any more."""
        if not (lineage := await self.lineage(tenant_id, decision.approval_key)):
            raise no_such_approval(decision.approval_key)
        await when_unlocked(lineage[0], self._decide, tenant_id, decision, lineage)

    async def _decide(self, tenant_id: str, decision: ApprovalResolved, lineage: list[str]) -> None:
        key = decision.approval_key
        for run_id in lineage:
            await self._log.commits.wait_for_blocked(run_id)  # a blocked append may withdraw it
        # Timed before the check below, so that an accepted decision precedes the deadline.
        at = self._clock.now()
        async with self._db.transaction() as connection:
            await connection.execute(_LOCK, lineage)
            row = await connection.fetchrow(_STATE, tenant_id, self._clock.now(), key)
            if row is None:
                raise no_such_approval(key)
            run_id, root_id, status = row["run_id"], row["root_id"], row["status"]
            # Once it is withdrawn or expired, the run can close it but a person cannot decide it.
            if (status if decision.decided_by else row["stored_status"]) != "pending":
                raise Conflict(f"Approval '{key}' is {status} already, and is decided only once.")
            event = LogEvent.new(replace(decision, role=row["role"] or msgspec.UNSET), at)
            written = await self._append_with_root(
                connection, tenant_id, run_id, root_id, event, key
            )
            if run_id not in written:
                raise Conflict(f"Approval '{key}' is cancelled, as its run has ended.")
            seq = written[run_id][1].last_seq
            await connection.execute(_CLOSE, tenant_id, key, decision.status, seq)
        for append, result in written.values():
            self._log.announce(append, result)

    async def _append_with_root(
        self,
        connection: Connection,
        tenant_id: str,
        run_id: str,
        root_id: str,
        event: LogEvent,
        key: str,
    ) -> dict[str, tuple[Append, AppendResult]]:
        """The root run's copy has no name, so that it does not enter that run's inbox."""
        events = {root_id: replace(event, name=None), run_id: event}
        written = {}
        for target in sorted(events):
            append = Append(target, tenant_id, [events[target]], key=f"{event.type}:{key}")
            if result := (await self._log.write(connection, [append]))[0]:
                written[target] = append, result
        return written
