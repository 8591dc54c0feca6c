"""A process that imports this ignores the idempotency keys of messages."""

from highway_engine.store.runs.control import RunControl


async def _send_again(control, tenant_id, run_id, event, key):
    return await control.add(tenant_id, run_id, event, None)


RunControl.send = _send_again
