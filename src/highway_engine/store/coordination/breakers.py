"""The state of circuit breakers, which all workers share."""

from highway_engine.core.breakers import BreakerRules, CircuitOpen
from highway_engine.store.database.pool import Database

_OPEN_FOR = """
select extract(epoch from open_until - now())::float from breakers
where (tenant_id, key) = ($1, $2) and open_until > now()
"""

# Once `open_until` has passed, the breaker is half open, and one failure opens it again.
_FAILED = """
insert into breakers as b (tenant_id, key, failures, open_until)
values ($1, $2, 1, case when $3 <= 1 then now() + make_interval(secs => $4) end)
on conflict (tenant_id, key) do update set failures = b.failures + 1, successes = 0,
    open_until = case when b.open_until is not null or b.failures + 1 >= $3
        then now() + make_interval(secs => $4) end
"""

_SUCCEEDED = """
update breakers set failures = 0, successes = successes + 1,
    open_until = case when successes + 1 < $3 then open_until end
where (tenant_id, key) = ($1, $2) and (open_until <= now() or open_until is null and failures > 0)
"""


class Breakers:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def check(self, tenant_id: str, key: str) -> None:
        if seconds := await self._db.fetchval(_OPEN_FOR, tenant_id, key):
            raise CircuitOpen(
                f"The circuit breaker is open for another {seconds:.1f} s, so no call was made."
            )

    async def report(self, tenant_id: str, key: str, rules: BreakerRules, succeeded: bool) -> None:
        if succeeded:
            await self._db.fetch(_SUCCEEDED, tenant_id, key, rules.success_threshold)
        else:
            limit, seconds = rules.failure_threshold, rules.isolation_seconds
            await self._db.fetch(_FAILED, tenant_id, key, limit, seconds)
