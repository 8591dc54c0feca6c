"""What a limit costs, and whether a long line at one key delays the others."""

import asyncio
import itertools
import statistics
import time

from benchmarks.site import Site
from benchmarks.workloads import Figures, milliseconds

CROWD = 1_000_000
SAMPLES = 100

# Copies of the waiting run $1, with no logs, as they are never to start.
COPY_WAITING_RUN = """
with copies as (
    insert into runs (
        id, tenant_id, workflow_name, definition_id, runtime, created_at, updated_at, due_at,
        queue, priority, is_gated, has_tickets
    )
    select (left($1::uuid::text, 24) || lpad(n::text, 12, '0'))::uuid, tenant_id, workflow_name,
        definition_id, runtime, created_at, updated_at, due_at,
        queue, priority, is_gated, has_tickets
    from runs, generate_series(1, $2) n where id = $1 returning id
)
insert into tickets (run_id, position, gate_id, kind, key_value, priority, state)
select id, position, gate_id, kind, key_value, priority, state
from copies, tickets where run_id = $1
"""

_PLAIN = {
    "name": "plain",
    "tasks": {"t": {"operator_type": "wait", "wait_for": "{{inputs.seconds}}"}},
}
_LIMITED = _PLAIN | {"name": "limited", "concurrency": {"count": 1, "key": "customer"}}


async def queued_million(site: Site) -> Figures:
    """A run from submit to end, before and after a million are queued behind another key."""
    await site.serve()
    client, customers = await site.client(), map(str, itertools.count())
    for definition in _PLAIN, _LIMITED:
        await client.call("POST", "/workflows", workflow_definition=definition, execute=False)

    async def run(name: str, customer: str | None = None) -> None:
        await client.start(name, wait=60, seconds=0, customer=customer or next(customers))

    async def medians(when: str) -> Figures:
        return {
            f"{name}_{when}_ms": statistics.median(
                [await milliseconds(run(name)) for _ in range(SAMPLES)]
            )
            for name in ("plain", "limited")
        }

    async def per_second(customer: str | None, runs: int) -> float:
        began = time.perf_counter()
        await asyncio.gather(*(run("limited", customer) for _ in range(runs)))
        return runs / (time.perf_counter() - began)

    await medians("cold")
    figures = await medians("before")
    figures["one_slot_runs_per_s"] = await per_second("one", 200)
    figures["many_keys_runs_per_s"] = await per_second(None, 1000)

    await client.start("limited", seconds=3600, customer="crowd")
    waiting = (await client.start("limited", seconds=0, customer="crowd"))["workflow_run_id"]
    while await site.sql("select due_at from runs where id = $1", waiting):
        await asyncio.sleep(0.01)
    await site.sql(COPY_WAITING_RUN, waiting, CROWD)
    await site.sql("vacuum analyze")
    await site.sql("checkpoint")
    figures |= await medians("after")
    figures["list_queues_ms"] = await milliseconds(client.call("GET", "/queues"))
    return figures
