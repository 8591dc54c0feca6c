"""The server's health. It needs no token, so it tells nothing about any tenant."""

from highway_engine.core.errors import Unavailable
from highway_engine.schemas.common import Health
from highway_engine.service.context import Service


async def get_health(service: Service) -> Health:
    """Check readiness: `degraded` with no worker, `unavailable` if the database or runtime is."""
    store, runtime = service.store, service.engine.runtime
    try:
        await store.watchdog.check()
        workers = await store.claims.live_workers(runtime.name)
        await runtime.check()
    except Unavailable:  # its message may name hosts
        raise Unavailable(
            "The database takes no writes, or the runtime is not answering.",
            details={"data": Health("unhealthy", {})},
        ) from None
    checks: dict[str, str | int] = {"database": "ok", "runtime": runtime.name, "workers": workers}
    return Health("healthy" if workers else "degraded", checks)
