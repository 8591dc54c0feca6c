"""Counts over all tenants, for metrics. None reads a run that has ended."""

from highway_engine.store.database.pool import Database

_COUNT = """
with phases as (
    select phase, count from tenants t, unnest(array['active', 'parked']) as wanted (phase),
    lateral (select count(*) from runs where tenant_id = t.id and phase = wanted.phase) counted
)
select
    (select sum(count) from phases where phase = 'active') as runs_active,
    (select sum(count) from phases where phase = 'parked') as runs_parked,
    (select count(*) from open_unknown_outcomes) as unknown_outcomes,
    (select count(*) from runs where claim_at <= now()) as runs_due,
    (select extract(epoch from now() - min(claim_at)) from runs where claim_at <= now())
        as runs_due_age_seconds,
    (select count(*) from deliveries where due_at is not null) as webhook_deliveries_pending
"""


async def read_metrics(db: Database) -> dict[str, float]:
    (row,) = await db.fetch(_COUNT)
    return {name: float(value or 0) for name, value in row.items()}
