"""What a running step may ask of the engine."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from decimal import Decimal
from typing import Protocol, TypeVar

from highway_engine.core.approvals import ApprovalRequest
from highway_engine.core.breakers import BreakerRules
from highway_engine.core.events import LogEvent, Verdict
from highway_engine.core.files import RunFiles
from highway_engine.core.memory import UserMemory
from highway_engine.core.quota import Quota
from highway_engine.core.run_log import RunLog
from highway_engine.core.usage import Usage
from highway_engine.core.values import Json, JsonObject

T = TypeVar("T")


class Services(Protocol):
    """Bound to one run and its tenant. Each call waits out a database outage."""

    @property
    def files(self) -> RunFiles: ...

    @property
    def memory(self) -> UserMemory | None:
        """None if the run has no user."""

    async def open_approval(
        self, key: str, request: ApprovalRequest, timeout: float | None
    ) -> datetime | None:
        """Store the request, and show it in this run's log and in its root run's.

        The timeout counts from then. Returns the time at which the request expires.
        """

    async def close_approval(self, key: str, verdict: Verdict) -> None:
        """End this run's request, unless a person has decided it already."""

    async def start_child(
        self, run_id: str, workflow_name: str, inputs: JsonObject, *, is_python: bool
    ) -> bool:
        """Create a child of this run, once per id, and say whether it has a limit to wait for.

        Workflows use `ctx.child`.
        """

    async def cancel_child(self, run_id: str) -> None: ...

    async def put_schedule(
        self,
        job_name: str,
        cron: str,
        workflow: str,
        inputs: JsonObject,
        version: int | None,
        queue: str | None,
    ) -> JsonObject:
        """Create a schedule, once, in UTC, for a workflow's name or a definition's id."""

    async def signal(self, run_id: str, name: str, payload: Json, *, key: str) -> None:
        """Send a signal to a run of this tenant, once per key. Its name may begin with $."""

    async def publish(self, run_id: str, event: LogEvent, *, key: str | None = None) -> None:
        """Show an event in the log of another run, once per key. That run does not act on it.

        Like `emit`, it raises Interrupted in a worker that no longer owns the run.
        """

    async def events_about(self, run_id: str, name: str) -> list[LogEvent]:
        """The events of a log that carry this name, such as the deltas of one message."""

    async def latest_event(self, name: str, type: str) -> LogEvent | None:
        """The last event of this run's log that has this name and type."""

    async def read_log(self, read: Callable[[RunLog], Awaitable[T]]) -> T:
        """What `read` makes of this run's log. After an outage it is called again."""

    async def share_event(self, name: str, payload: Json, *, key: str) -> None:
        """Store an event for the tenant's runs, once per key, and signal those that wait."""

    async def next_event(
        self, name: str, signal: str, *, after: int, only_new: bool
    ) -> JsonObject | None:
        """A shared event as `{id, payload}`. If there is none, the next sends `signal` here."""

    async def claim_task(self, key: str, token: str) -> JsonObject:
        """Its `status` is `yours`, `held` by another, or `done` with a `result`."""

    async def settle_task(self, key: str, token: str, result: Json) -> None: ...

    async def release_task(self, key: str, token: str) -> None: ...

    async def check_breaker(self, key: str) -> None:
        """Raise CircuitOpen if calls are being refused."""

    async def report_to_breaker(
        self, key: str, rules: BreakerRules, *, succeeded: bool
    ) -> None: ...

    async def may_name_tools(self) -> bool:
        """Whether this run may call any `@tool` that it names, while no setting says who may."""

    async def get_secret(self, name: str) -> str: ...

    async def remember_secrets(self) -> None:
        """Read the tenant's secrets, so that this process can keep them out of errors."""

    async def set_secret(self, name: str, value: str) -> None: ...

    async def delete_secret(self, name: str) -> None: ...

    async def list_secrets(self) -> list[str]: ...

    def model_quota(self, server: str, limit: int) -> Quota:
        """This process's part of the installation's limit on calls at once to a model server."""

    async def add_usage(self, key: str, model: str, usage: Usage, cost_usd: Decimal | None) -> None:
        """Count one model call against this run, its user and its tenant, once per key."""

    async def tokens_under(self, prefix: str | None) -> Usage:
        """Of this run's calls whose keys have the prefix. With None, of all, its children's too."""

    async def check_budgets(self, unpriced_model: str | None) -> None:
        """Raise LimitExceeded if the tenant or the user may spend no more.

        Give the model's name if its price is not known, as no budget in money can allow for that.
        """
