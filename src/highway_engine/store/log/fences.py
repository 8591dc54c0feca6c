"""Identifies who writes for a run, so that a worker that was taken over can be refused."""

import msgspec


class Fence(msgspec.Struct, frozen=True):
    """A worker's ownership of a run or, on Temporal, where runs have no owner, one attempt."""

    run_id: str
    fencing_token: int = 0
    """The run's `epoch` column, which changes whenever the run changes hands."""
    end_key: str | None = None
    """The attempt is over once the run's log has an event with this key."""
