"""What a list shows of each run besides its state: its title, cost, and links to others."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import msgspec

from highway_engine.core.errors import Unavailable
from highway_engine.core.values import decode
from highway_engine.schemas.runs import CancelRequest, LinkedRun, UnknownOutcome
from highway_engine.schemas.usage import UsageRow
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.search.indexer import Indexer

_SUMMARIES = """
select id::text, title, greatest(last_message_at, queued.at) as last_message_at,
    exists (select from unindexed_messages where run_id = id and (title is null or is_rewind))
        as may_be_stale,
    calls, unpriced_calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
    cost_usd, origin, successors, cancel, cancel_at, is_cleaning_up, schedule_id,
    (select staff from chat_staff where run_id = id), unknown_outcomes,
    (
        select queue <> 'default' or priority <> 0 or is_gated or claim_at <= now()
            or ended_at is null and exists (select from step_permits where run_id = runs.id)
        from runs where id = wanted.id
    ) is true as has_flow
from unnest($1::uuid[]) as wanted (id)
    left join lateral (select * from conversations where run_id = id offset 0) c on true
    left join lateral (
        select payload as cancel, at as cancel_at, exists (
            select from events where run_id = id and seq > asked.seq and type = 'cancel_delivered'
        ) as is_cleaning_up
        from events asked where run_id = id and key = 'cancel' offset 0
    ) cancelling on true,
lateral (select (
    select at from events
    where run_id = id and seq = (select max(seq) from unindexed_messages where run_id = id)
)) as queued (at),
lateral (
    select count(*) as calls, count(*) - count(cost_usd) as unpriced_calls,
        coalesce(sum(input_tokens), 0)::bigint as input_tokens,
        coalesce(sum(output_tokens), 0)::bigint as output_tokens,
        coalesce(sum(cache_read_tokens), 0)::bigint as cache_read_tokens,
        coalesce(sum(cache_write_tokens), 0)::bigint as cache_write_tokens,
        case when count(*) = 0 then 0 else sum(cost_usd) end::float8 as cost_usd
    from run_model_calls(id)
) usage,
lateral (select (
    select to_json(link) from (
        select original_id as workflow_run_id, kind, step_id,
            (select status from runs where id = original_id)
        from run_origins where run_id = id
    ) link
), (
    select json_agg(link order by created_at desc) from (
        select run_id as workflow_run_id, kind, step_id, created_at,
            (select status from runs where id = run_id)
        from run_origins where original_id = id order by created_at desc limit 100
    ) link
), (
    select schedule_id::text from schedule_runs where run_id = id
)) as links (origin, successors, schedule_id),
lateral (
    select json_agg(step order by at) as unknown_outcomes from (
        select run_id as workflow_run_id, workflow_name, step_id, at, can_resolve, (
            select readable(payload)->>'name' from events where run_id = u.run_id and seq = u.seq
        ) as step_name
        from open_unknown_outcomes u
        where root_id = (select coalesce(root_id, id) from runs where id = wanted.id)
            and wanted.id in (select id from run_lineage(run_id))
        order by at limit 100
    ) step
) doubts
"""


class RunLinks(msgspec.Struct, frozen=True):
    cancel_requested: CancelRequest | None = None
    origin: LinkedRun | None = None
    successors: list[LinkedRun] | None = None
    schedule_id: str | None = None
    unknown_outcomes: list[UnknownOutcome] | None = None


class RunSummary(msgspec.Struct):
    title: str | None
    last_message_at: datetime | None
    staff: str | None
    usage: UsageRow
    links: RunLinks
    has_flow: bool
    """Whether it has a named queue or a priority, or may be waiting."""


class Summaries:
    def __init__(self, db: Database, indexer: Indexer) -> None:
        self._db = db
        self._indexer = indexer

    async def of(self, tenant_id: str, run_ids: Sequence[str]) -> dict[str, RunSummary]:
        """For runs that the caller has found in this tenant."""
        rows = await self._db.fetch(_SUMMARIES, run_ids)
        if stale := [row["id"] for row in rows if row["may_be_stale"]]:
            with suppress(Unavailable):  # a read-only database can still list its runs
                await self._indexer.catch_up(tenant_id, run_ids=stale)
                rows = await self._db.fetch(_SUMMARIES, run_ids)
        return {
            row["id"]: RunSummary(
                row["title"],
                row["last_message_at"],
                row["staff"],
                msgspec.convert(dict(row), UsageRow),
                _links(row),
                row["has_flow"],
            )
            for row in rows
        }


def _links(row: Row) -> RunLinks:
    in_json = "origin", "successors", "unknown_outcomes"
    links = {name: row[name] and decode(row[name]) for name in in_json}
    if row["cancel"]:
        links["cancel_requested"] = decode(row["cancel"]) | {
            "requested_at": row["cancel_at"],
            "is_cleaning_up": row["is_cleaning_up"],
        }
    return msgspec.convert(links | {"schedule_id": row["schedule_id"]}, RunLinks)
