"""Corrects the due times that the database set while its clock was far ahead."""

from datetime import datetime, timedelta

from highway_engine.store.database.pool import Database

# Only due times within this of the wrong time are corrected.
_MARGIN = timedelta(minutes=10)

# Being early does no harm: a run's timers are in its log, a webhook is allowed to arrive twice,
# and a breaker only becomes half open.
_BRING_FORWARD = """
with woken as (
    update runs set due_at = now() where id in (
        select id from runs where claim_at between greatest($1, now()) and $2
        for no key update skip locked
    )
), retried as (
    update deliveries set due_at = now() where due_at > greatest($1, now()) and isfinite(due_at)
)
update breakers set open_until = now() where open_until > greatest($1, now())
"""


async def bring_forward(db: Database, wrong_time: datetime) -> None:
    """The database's clock has jumped back from `wrong_time`. Do not wait for it to return."""
    await db.fetch(_BRING_FORWARD, wrong_time - _MARGIN, wrong_time + _MARGIN)
