"""Where a new run goes: its queue, its priority, and the gates that it must pass first."""

from typing import Literal, TypeAlias
from uuid import UUID, uuid5

import msgspec

from highway_engine.core.errors import LimitExceeded
from highway_engine.core.flow import DEFAULT_QUEUE, NO_FLOW, Flow
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import JsonObject
from highway_engine.store.database.pool import Database
from highway_engine.store.runs.queries import no_such_run

GateKind: TypeAlias = Literal["debounce", "concurrency", "rate"]

_GATES = UUID("0b7e6f0e-5a0c-4a57-8f0b-6a1d1c9e2525")
_SHOWN_LENGTH = 200

_PLACE = """
select runtime, queue, priority, (select max(depth) from run_lineage($1)) as depth
from runs where id = $1
"""

_SLOTS_OF_LINEAGE = """
select count(*) from run_lineage($1) l
where exists (select from tickets where run_id = l.id and gate_id = any($2) and state = 'holding')
"""


class Ticket(msgspec.Struct, frozen=True):
    gate_id: str
    kind: GateKind
    key_value: str


class Placement(msgspec.Struct, frozen=True):
    queue: str = DEFAULT_QUEUE
    priority: int = 0
    tickets: tuple[Ticket, ...] = ()

    @property
    def is_queued(self) -> bool:
        return bool(self.tickets) or self.queue != DEFAULT_QUEUE


PLAIN = Placement()


class Place(msgspec.Struct):
    """Where a stored run is."""

    runtime: str
    queue: str
    priority: int
    depth: int
    """How many ancestors it has."""


class Placements:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def of(self, run_id: str) -> Place:
        if (row := await self._db.fetchrow(_PLACE, run_id)) is None:
            raise no_such_run(run_id)
        return Place(**row)

    async def check_can_get_slot(self, child: RunInfo, placement: Placement, flow: Flow) -> None:
        """Refuse a child that would wait for ever for the slots of those who wait for it."""
        if limit := flow.concurrency:
            gates = [ticket.gate_id for ticket in placement.tickets]
            if await self._db.fetchval(_SLOTS_OF_LINEAGE, child.parent_id, gates) >= limit.count:
                raise LimitExceeded(
                    f"This child could never start: '{child.workflow_name}' is limited to "
                    f"{limit.count} at once, and the child's own ancestors hold every slot. Put "
                    "the limit on a workflow or a step that does not start itself."
                )


def place(
    run: RunInfo, inputs: JsonObject, flow: Flow, queue: str | None, priority: int
) -> Placement:
    """`queue` takes the place of the workflow's own."""
    tickets = () if flow == NO_FLOW else _tickets(run, inputs, flow)
    return Placement(queue or flow.queue or DEFAULT_QUEUE, priority, tickets)


def _tickets(run: RunInfo, inputs: JsonObject, flow: Flow) -> tuple[Ticket, ...]:
    """In the order in which the run passes their gates.

    A run keeps what one limit gave it while it waits at the next. So the limit with a key comes
    first, and the run keeps only runs of its own key waiting.
    """
    limits: list[GateKind] = ["concurrency", "rate"]
    if flow.rate and flow.rate.key and not (flow.concurrency and flow.concurrency.key):
        limits.reverse()
    kinds: list[GateKind] = ["debounce", *limits]
    return tuple(
        _ticket(run, kind, rule.key, run.key_value(rule.key, flow.defaults | inputs))
        for kind in kinds
        if (rule := getattr(flow, kind))
    )


def _ticket(run: RunInfo, kind: GateKind, key: str | None, value: str) -> Ticket:
    owner = run.user_id if kind == "debounce" else None  # no user's run replaces another's
    # A definition may take the name of a Python workflow, and must not change that one's limit.
    workflow = run.tenant_id, run.workflow_name, run.definition_id is None
    gate_id = uuid5(_GATES, ascii((*workflow, kind, key, value, owner)))
    shown = "".join(c if c.isprintable() else "\ufffd" for c in value[:_SHOWN_LENGTH])
    return Ticket(str(gate_id), kind, shown)
