"""What waits for which queue or limit."""

from collections.abc import Sequence

import msgspec

from highway_engine.core.flow import DEFAULT_QUEUE
from highway_engine.core.values import JsonObject, decode
from highway_engine.schemas.queues import LimitView, QueueList, QueueView, WaitingFor
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.scheduling.claims import Claims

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
select queue as name, count(claim_at) as waiting, count(*) - count(claim_at) as running,
    min(claim_at) as oldest_waiting_at
from (
    select queue, claim_at from runs
    where claim_at <= now() and tenant_id = $1 and phase = 'active' and not is_gated
    union all
    select queue, null from runs where owner is not null and tenant_id = $1 and status = 'running'
) r group by queue
"""

_LIMITS = """
with counted as (
    select workflow_name, kind, waiting, running, key_value as value, run_id, number,
        (
            select (select created_at from runs where id = run_id) from tickets
            where gate_id = g.id and state = 'waiting' order by number limit 1
        ) as oldest_waiting_at,
        row_number() over (partition by workflow_name, kind order by waiting desc, running desc)
            as rank
    from gates g, lateral (
        select count(*) filter (where state = 'waiting') as waiting,
            count(*) filter (where state = 'holding') as running
        from tickets where gate_id = g.id and state in ('holding', 'waiting')
    ) counts, lateral (
        select key_value, run_id, number from tickets
        where gate_id = g.id and state in ('holding', 'waiting')
        order by state desc, number desc limit 1
    ) newest
    where tenant_id = $1
), limits as (
    select workflow_name, kind, sum(waiting)::bigint as waiting, sum(running)::bigint as running,
        min(oldest_waiting_at) as oldest_waiting_at,
        (array_agg(run_id order by number desc))[1] as newest_run_id,
        json_agg(json_build_object(
            'value', value, 'waiting', waiting, 'running', running,
            'oldest_waiting_at', oldest_waiting_at
        ) order by rank) filter (where rank <= 10) as keys
    from counted group by workflow_name, kind
)
select * from limits, flow_rule(newest_run_id, kind) order by workflow_name, kind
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
        used = {row["name"]: row for row in await self._db.fetch(_QUEUES, tenant_id)}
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
                )
            )
        return QueueList(queues, [_limit(row) for row in await self._db.fetch(_LIMITS, tenant_id)])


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
