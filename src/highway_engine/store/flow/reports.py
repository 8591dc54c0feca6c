"""What waits for which queue or limit."""

from collections.abc import Sequence

import msgspec

from highway_engine.core.flow import DEFAULT_QUEUE
from highway_engine.core.values import JsonObject, decode
from highway_engine.schemas.queues import LimitView, QueueList, QueueView, WaitingFor
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.scheduling.claims import Claims

MOST_COUNTED = 10_000
"""The most runs that a report counts at one limit, or of one queue and priority."""
MOST_KEYS = 2_000
"""The most values of one limit's key that it looks at."""

# On Temporal a run that has begun is due only until its messages are relayed.
_WAITING = """
select r.id::text, r.workflow_name, r.runtime, r.queue, priority, kind, key_value, rule,
    (select due_at from gates where id = gate_id and due_at > now() and kind <> 'concurrency')
        as until,
    ended_at is null and status <> 'paused' and (
        is_gated or claim_at <= now() and (status = 'pending' or runtime = 'native')
            and status <> 'parked'
    ) as is_waiting, step.*
from unnest($1::uuid[]) as wanted (id), lateral (select * from runs where id = wanted.id offset 0) r
    left join lateral (
        select gate_id, kind, key_value, (select rule from flow_rule(r.id, kind)) from tickets
        where r.is_gated and run_id = r.id and state <> 'holding' order by position limit 1
    ) ticket on true
    left join lateral (
        select step_id, slots, rate, extract(epoch from per)::float8 as per, first.*
        from (
            select * from step_permits
            where run_id = r.id and called_until is null and r.phase = 'active' limit 1
        ) own, lateral (
            select is_rate_bound, check_at from step_permits
            where (queue, rate_bucket) = (own.queue, own.rate_bucket) and called_until is null
            order by ticket limit 1
        ) first
    ) step on true
"""

_QUEUES = """
select queue as name, sum(waiting)::bigint as waiting, sum(running)::bigint as running,
    min(since) as oldest_waiting_at, bool_or(has_more) as has_more
from (
    select line.queue, waiting, 0 as running, since, has_more
    from claim_lines($2, $3) line, lateral (
        select count(*) filter (where phase = 'active') as waiting, count(*) = $4 as has_more,
            min(claim_at) filter (where phase = 'active') as since
        from (
            select claim_at, phase from runs
            where tenant_id = $1 and is_due_in_line(runs, line.queue, line.priority, now())
            order by priority, claim_at limit $4
        ) due
    ) counted where waiting > 0
    union all
    select queue, 0, 1, null, false from workers w, lateral (
        select queue, tenant_id, status from runs where owner = w.id offset 0
    ) owned where tenant_id = $1 and status = 'running'
) r group by queue
"""

# Reads one gate of each limit.
_LIMITS_IN_USE = """
with recursive limits (workflow_name, kind) as (
    select '', '' union all
    select next.* from limits, lateral (
        select workflow_name, kind from gates
        where tenant_id = $1 and (workflow_name, kind) > (limits.workflow_name, limits.kind)
        order by workflow_name, kind limit 1
    ) next
)
select * from limits where kind <> ''
"""

# One limit's counts, from at most $5 of its gates. The lines that a glance at ten tickets does not
# count share $4 tickets, so neither one long line nor many are read to their ends.
_LIMIT = """
with glanced as materialized (
    select id, state, total
    from (select id from gates where (tenant_id, workflow_name, kind) = ($1, $2, $3) limit $5) g,
        unnest(array['waiting', 'holding']) as state, count_tickets(id, state, 10)
), share as materialized (
    select greatest(10, $4 / greatest(1, count(*))) as most from glanced where total = 10
), counted as materialized (
    select id, state, most, case when total < 10 then total
        else (select * from count_tickets(id, state, most)) end as total
    from glanced, share where total > 0
), lines as materialized (
    select id, bool_or(total = most) as has_more,
        coalesce(max(total) filter (where state = 'waiting'), 0) as waiting,
        coalesce(max(total) filter (where state = 'holding'), 0) as running
    from counted group by id
), firsts as materialized (
    select id, first.* from lines, lateral (
        select run_id, number from tickets where gate_id = id and state = 'waiting'
        order by number limit 1
    ) first where waiting > 0
), longest as (
    select key_value as value, waiting, running, has_more, run_id, number,
        (select created_at from runs where id = (select run_id from firsts where id = line.id))
            as oldest_waiting_at
    from (select * from lines order by waiting desc, running desc, id limit 10) line, lateral (
        select key_value, run_id, number from tickets
        where gate_id = id and state = case when waiting > 0 then 'waiting' else 'holding' end
        order by number desc limit 1
    ) newest
)
select $2 as workflow_name, $3 as kind, sum(waiting)::bigint as waiting,
    sum(running)::bigint as running,
    bool_or(has_more) or (select count(*) / 2 = $5 from glanced) as has_more,
    (
        select created_at from runs
        where id = (select run_id from firsts order by number limit 1)
    ) as oldest_waiting_at,
    (select json_agg(longest order by waiting desc, running desc) from longest) as keys,
    (select rule from flow_rule((select run_id from longest order by number desc limit 1), $3))
from lines having count(*) > 0
"""


class RunFlow(msgspec.Struct, frozen=True):
    queue: str | None = None
    """None for the default queue."""
    priority: int = 0
    waiting_for: WaitingFor | None = None


class FlowReports:
    def __init__(self, db: Database, claims: Claims) -> None:
        self._db = db
        self._claims = claims

    async def of_runs(self, run_ids: Sequence[str]) -> dict[str, RunFlow]:
        """For runs that the caller has found in its tenant."""
        rows = await self._db.fetch(_WAITING, run_ids) if run_ids else []
        lines = {(row["runtime"], row["queue"]) for row in rows if row["is_waiting"]}
        workers = {line: await self._claims.live_workers(*line) for line in lines}
        return {
            row["id"]: RunFlow(
                None if row["queue"] == DEFAULT_QUEUE else row["queue"],
                row["priority"],
                _waiting_for(row, workers[row["runtime"], row["queue"]])
                if row["is_waiting"]
                else _step_waiting_for(row),
            )
            for row in rows
        }

    async def of_tenant(self, tenant_id: str, runtime: str) -> QueueList:
        """The queues that have a worker or any of the tenant's runs, and the limits in use."""
        names = await self._claims.queues_in_use(runtime)
        rows = await self._db.fetch(_QUEUES, tenant_id, runtime, names, MOST_COUNTED)
        used = {row["name"]: row for row in rows}
        queues = []
        for name in sorted({DEFAULT_QUEUE, *used, *await self._claims.served_queues(runtime)}):
            counts: JsonObject = dict(used.get(name, {}))
            queues.append(
                QueueView(
                    name,
                    await self._claims.live_workers(runtime, name),
                    counts.get("waiting", 0),
                    counts.get("running", 0) if runtime == "native" else None,
                    counts.get("oldest_waiting_at"),
                    counts.get("has_more", False),
                )
            )
        limits = [
            _limit(row)
            for limit in await self._db.fetch(_LIMITS_IN_USE, tenant_id)
            for row in await self._db.fetch(_LIMIT, tenant_id, *limit, MOST_COUNTED, MOST_KEYS)
        ]
        return QueueList(queues, limits)


def _rule(row: Row) -> JsonObject:
    """A limit that has just been removed has none of these."""
    rule = decode(row["rule"]) if row["rule"] else {}
    per = rule.get("per") or rule.get("seconds")
    return {"count": rule.get("count"), "per": per, "key": rule.get("key")}


def _limit(row: Row) -> LimitView:
    rule = _rule(row)
    keys = decode(row["keys"]) if rule["key"] else []
    return msgspec.convert({**row, **rule, "keys": keys}, LimitView)


def _waiting_for(row: Row, workers: int) -> WaitingFor:
    queue = row["queue"]
    option = "" if queue == DEFAULT_QUEUE else f" --queue {queue}"
    advice = "" if workers else f" No worker serves the queue '{queue}': run `hwe worker{option}`."
    if not row["rule"]:
        message = f"It waits for a worker of the queue '{queue}' that has room and its workflow."
        return WaitingFor("worker", message if workers else f"It waits.{advice}", queue, workers)
    rule, value = _rule(row), row["key_value"]
    which = f"of '{row['workflow_name']}'"
    which += f" whose {rule['key']} is '{value}'" if rule["key"] else ""
    match row["kind"]:
        case "concurrency":
            message = f"It waits for a slot: runs {which} are limited to {rule['count']} at once."
        case "rate":
            allowed = f"{rule['count']} in {rule['per']:g} s"
            message = f"It waits for its turn: runs {which} are limited to {allowed}."
        case _:
            message = f"It waits until {rule['per']:g} s pass with no newer run {which}."
    return WaitingFor(
        row["kind"],
        message + advice,
        queue,
        workers,
        rule["key"],
        rule["key"] and value,
        row["until"],
    )


def _step_waiting_for(row: Row) -> WaitingFor | None:
    if (step_id := row["step_id"]) is None:
        return None
    if row["slots"] and not row["is_rate_bound"]:
        limit = f"waits for a slot: such calls are limited to {row['slots']:,} at once"
        return WaitingFor("concurrency", f"Its step '{step_id}' {limit}.", step_id=step_id)
    limit = f"waits for its turn: such calls are limited to {row['rate']:,} in {row['per']:g} s"
    until = row["check_at"]
    return WaitingFor("rate", f"Its step '{step_id}' {limit}.", until=until, step_id=step_id)
