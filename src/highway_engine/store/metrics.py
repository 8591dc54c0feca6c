"""Counts over all tenants, for metrics. None reads a run that has ended."""

from highway_engine.store.database.pool import Database

_IN_PHASE = """(
    select coalesce(sum(count), 0) from tenants t,
    lateral (select count(*) from runs where tenant_id = t.id and phase = '{}') counted
)"""

_CENSUS = f"""
select
    {_IN_PHASE.format("active")} as runs_active,
    {_IN_PHASE.format("parked")} as runs_parked,
    (select count(*) from runs where claim_at <= now()) as runs_due,
    (select extract(epoch from now() - min(claim_at)) from runs where claim_at <= now())
        as runs_due_age_seconds,
    (select count(*) from deliveries where due_at is not null) as webhook_deliveries_pending
"""


async def read_metrics(db: Database) -> dict[str, float]:
    (row,) = await db.fetch(_CENSUS)
    return {name: float(value or 0) for name, value in row.items()}
