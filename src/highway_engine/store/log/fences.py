"""On whose behalf something is written, so that a worker that was taken over can be refused."""

import msgspec


class Fence(msgspec.Struct, frozen=True):
    """A worker's tenure of a run or, on Temporal, where runs have no owner, one attempt."""

    run_id: str
    fencing_token: int = 0
    end_key: str | None = None
    """The attempt is over once the run's log has this key."""


def is_current(run_id: str, epoch: str, end_key: str) -> str:
    """The SQL condition, from an expression for each field."""
    return f"""exists (
        select from runs s where s.id = {run_id} and s.epoch = {epoch}
            and not exists (select from events where run_id = s.id and key = {end_key})
    )"""
