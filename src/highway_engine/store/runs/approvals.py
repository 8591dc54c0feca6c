"""Approvals: requested once, decided once, and found across a tenant's runs."""

from contextlib import suppress
from datetime import datetime, timedelta

import asyncpg
import msgspec
from msgspec.structs import replace

from highway_engine.core.approvals import ApprovalRequest, Confirmation, Decision
from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict, NotFound
from highway_engine.core.events import ApprovalRequested, EventType, LogEvent, inbox_name
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import JsonObject, decode
from highway_engine.schemas.approvals import Approval
from highway_engine.store.database.locks import LOCK_TIMEOUT, when_unlocked
from highway_engine.store.database.pool import Connection, Database, Row
from highway_engine.store.log.writer import Append, AppendResult, LogWriter
from highway_engine.store.runs.withdrawals import CANCELLED_RUN, LINEAGE, WITHDRAWN_AS

# A request is over once it is withdrawn or its time is up, whether or not a worker has said so.
# Wherever this is used, $1 is the tenant and $2 the time.
_STATUS = f"""case
    when a.status <> 'pending' then a.status
    else coalesce({WITHDRAWN_AS}, case when a.expires_at <= $2 then 'expired' else 'pending' end)
    end"""

_SELECT = f"""
select {_STATUS} as status, a.kind, a.root_id::text, a.created_at, r.workflow_name,
    a.chat_id::text as chat_run_id,
    (select payload from events where run_id = a.run_id and seq = a.requested_seq) as request,
    (select payload from events where run_id = a.run_id and seq = a.resolved_seq) as decision
from approvals a join runs r on r.id = a.run_id
where a.tenant_id = $1
"""

_PAGE = f"""and ($4::text is null or (a.status in ($4, 'pending') and {_STATUS} = $4))
order by a.created_at desc limit $5 offset $6
"""
_FIND = f"{_SELECT} and ($3::uuid is null or a.run_id = $3 or a.root_id = $3) {_PAGE}"
_FIND_IN_CHAT = f"""{_SELECT} and a.chat_id = $3
    and a.root_id = (select coalesce(root_id, id) from runs where id = $3) {_PAGE}"""

_OPEN = """
insert into approvals (
    tenant_id, key, run_id, root_id, requested_seq, expires_at, alias, kind,
    chat_id, heard_up_to, checks_edits, tool_call
) values (
    $1, $2, $3, $4, $5, $6, $7, $8,
    $9, coalesce($10, (select last_seq from runs where id = $9)), $11::json is not null, $11
)
"""

_OPENED = f"select expires_at, {CANCELLED_RUN} from approvals a where tenant_id = $1 and key = $2"

_OPEN_UNDER = f"""
with recursive family as (
    select id from runs where id = $2 and tenant_id = $1
    union all select r.id from runs r join family f on r.parent_id = f.id
)
select key, {CANCELLED_RUN} is not null
from family join approvals a on a.run_id = family.id where status = 'pending'
"""

_IN_REACH = f"{_SELECT} and ($3::uuid is null or a.run_id = $3 or a.root_id = $3)"
_KEYED = f"{_IN_REACH} and a.key = $4"
_ALIASED = f"{_IN_REACH} and a.alias = $4 limit 2"

# Every log that could withdraw it. While these are locked, what `_STATE` then reads stays true.
_LOCK = f"""
select from runs
where id = any((select {LINEAGE} from approvals a where tenant_id = $1 and key = $2)::uuid[])
    and {LOCK_TIMEOUT}
order by id for no key update
"""

_STATE = f"""
select a.run_id::text, a.root_id::text, a.status as stored, {_STATUS} as status
from approvals a where a.tenant_id = $1 and a.key = $3
"""

_EDIT_CHECK = """
select checks_edits, tool_call from approvals
where tenant_id = $1 and key = $2 and status = 'pending'
"""

_RUN_OF = "select run_id::text from approvals where tenant_id = $1 and key = $2"

_CLOSE = """
update approvals set status = $3, resolved_seq = $4, tool_call = null
where tenant_id = $1 and key = $2
"""


def no_such_approval(key: str) -> NotFound:
    return NotFound(f"There is no approval '{key}'. `GET /approvals` lists this tenant's.")


def _approval_of(row: Row) -> Approval:
    fields = decode(row["request"]) | decode(row["decision"] or b"{}")
    return msgspec.convert({**fields, **row, "root_run_id": row["root_id"]}, Approval)


class Approvals:
    def __init__(self, db: Database, log: LogWriter, clock: Clock) -> None:
        self._db = db
        self._log = log
        self._clock = clock

    async def get(self, tenant_id: str, key: str, run_id: str | None = None) -> Approval:
        """By its key, or by an alias that is its alone; within a run's family if one is given.

        Decided requests count too, or a resent decision would fall on the next of its alias.
        """
        asked = tenant_id, self._clock.now(), run_id, key
        rows = await self._db.fetch(_KEYED, *asked) or await self._db.fetch(_ALIASED, *asked)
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
        *,
        in_chat: bool = False,
    ) -> list[Approval]:
        """A run's are its children's too; with `in_chat`, only those put to its chat's user."""
        sql = _FIND_IN_CHAT if in_chat else _FIND
        rows = await self._db.fetch(
            sql, tenant_id, self._clock.now(), run_id, status, limit, offset
        )
        return [_approval_of(row) for row in rows]

    async def is_in_chat(self, tenant_id: str, key: str, run_id: str) -> bool:
        sql = "select chat_id = $3 from approvals where tenant_id = $1 and key = $2"
        return bool(await self._db.fetchval(sql, tenant_id, key, run_id))

    async def edit_check(self, tenant_id: str, key: str) -> tuple[bool, JsonObject | None]:
        """Whether an edit must pass the tool's code, and the call, which 0.1.0 did not keep."""
        is_needed, call = await self._db.fetchrow(_EDIT_CHECK, tenant_id, key) or (False, None)
        return is_needed, call and decode(call)

    async def lineage(self, tenant_id: str, key: str) -> list[str]:
        """The run that asked, and those above it."""
        sql = f"select {LINEAGE}::text[] from approvals a where tenant_id = $1 and key = $2"
        return await self._db.fetchval(sql, tenant_id, key) or []

    async def open_under(self, tenant_id: str, run_id: str) -> dict[str, bool]:
        """The unclosed requests of a run and those below it, and whether each is cancelled yet."""
        return {row[0]: row[1] for row in await self._db.fetch(_OPEN_UNDER, tenant_id, run_id)}

    async def withdraw(self, tenant_id: str, keys: list[str], *, cancelled_run_id: str) -> None:
        """Close requests for a cancel, which may never reach the code that waits for them."""
        for key in keys:
            decision = Decision(
                key, "cancelled", self._clock.now(), cancelled_run_id=cancelled_run_id
            )
            with suppress(Conflict, NotFound):
                await self.decide(tenant_id, decision)

    async def open(
        self, run: RunInfo, key: str, request: ApprovalRequest, timeout: float | None
    ) -> datetime | None:
        """File a request, once per key, and give the time at which it expires."""
        with suppress(asyncpg.UniqueViolationError):  # another attempt at the step was first
            await when_unlocked(run.id, self._open, run, key, request, timeout)
        row = await self._db.fetchrow(_OPENED, run.tenant_id, key)
        expires_at, cancelled_run_id = row or (None, None)  # no row if the run has ended
        if cancelled_run_id:
            await self.withdraw(run.tenant_id, [key], cancelled_run_id=cancelled_run_id)
        return expires_at

    async def _open(
        self, run: RunInfo, key: str, request: ApprovalRequest, timeout: float | None
    ) -> None:
        if timeout is not None:
            request = replace(request, expires_at=self._clock.now() + timedelta(seconds=timeout))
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
        )
        event = LogEvent.new(requested)
        async with self._db.transaction() as connection:
            written = await self._show(connection, run.tenant_id, run.id, root_id, event, key)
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
                )
        for append, receipt in written.values():
            self._log.announce(append, receipt)

    async def decide(self, tenant_id: str, decision: Decision) -> None:
        """Record the decision, or raise Conflict if the request is not open any more."""
        run_id = await self._db.fetchval(_RUN_OF, tenant_id, decision.approval_key)
        await when_unlocked(run_id, self._decide, tenant_id, decision)

    async def _decide(self, tenant_id: str, decision: Decision) -> None:
        key = decision.approval_key
        for run_id in await self.lineage(tenant_id, key):
            await self._log.behind_held_appends(run_id)  # one of them may withdraw it
        name = inbox_name(EventType.APPROVAL_RESOLVED, key)
        event = LogEvent.of(EventType.APPROVAL_RESOLVED, decision, name)
        async with self._db.transaction() as connection:
            await connection.execute(_LOCK, tenant_id, key)
            row = await connection.fetchrow(_STATE, tenant_id, self._clock.now(), key)
            if row is None:
                raise no_such_approval(key)
            run_id, root_id, stored, status = row
            # The run may close a request that has lapsed; a person is too late for it.
            if (status if decision.decided_by else stored) != "pending":
                raise Conflict(f"Approval '{key}' is {status} already, and is decided only once.")
            written = await self._show(connection, tenant_id, run_id, root_id, event, key)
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
        event: LogEvent,
        key: str,
    ) -> dict[str, tuple[Append, AppendResult]]:
        """Put an event in the run's log, and a copy that is no message in its root run's."""
        events = {root_id: replace(event, name=None), run_id: event}
        written = {}
        for target in sorted(events):
            append = Append(target, tenant_id, [events[target]], f"{event.type}:{key}")
            if receipt := (await self._log.write(connection, [append]))[0]:
                written[target] = append, receipt
        return written
