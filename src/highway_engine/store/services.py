"""What the steps of one run may ask of the store."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import TypeVar
from uuid import uuid4

from highway_engine.chat.events import MessageCompleted, MessageDelta
from highway_engine.core.approvals import ApprovalRequest
from highway_engine.core.breakers import BreakerRules
from highway_engine.core.errors import Conflict, NotFound
from highway_engine.core.events import ApprovalResolved, LogEvent, SignalReceived, Verdict
from highway_engine.core.flow import queue_name
from highway_engine.core.quota import Quota
from highway_engine.core.redaction import remember
from highway_engine.core.run_log import RunLog
from highway_engine.core.runs import RunInfo
from highway_engine.core.usage import Usage
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.schemas.schedules import ScheduleSpec
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.files.of_run import FilesOfRun
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.run_log import StoredLog
from highway_engine.store.runs.admission import check_queue
from highway_engine.store.tables import Tables
from highway_engine.store.tenants.memories import MemoryOfRun

T = TypeVar("T")


class RunServices:
    """Implements `core.services.Services`, which says what each method does."""

    def __init__(self, tables: Tables, run: RunInfo, fence: Fence) -> None:
        self._tables = tables
        self._run = run
        self._fence = fence
        self._tenant_id = run.tenant_id

    @property
    def files(self) -> FilesOfRun:
        return FilesOfRun(self._tables.files, self._run)

    @property
    def memory(self) -> MemoryOfRun | None:
        user_id = self._run.user_id
        return MemoryOfRun(self._tables.memories, self._run, user_id) if user_id else None

    async def open_approval(
        self, key: str, request: ApprovalRequest, timeout: float | None
    ) -> datetime | None:
        return await retry_unavailable(
            self._tables.approvals.open, self._run, key, request, timeout
        )

    async def close_approval(self, key: str, verdict: Verdict) -> None:
        decision = ApprovalResolved(key, verdict, self._tables.clock.now())
        with suppress(Conflict, NotFound):
            # A fork's log also has its original's approvals, which the fork must not close.
            await retry_unavailable(self._tables.approvals.get, self._tenant_id, key, self._run.id)
            await retry_unavailable(self._tables.approvals.decide, self._tenant_id, decision)

    async def start_child(
        self, run_id: str, workflow_name: str, inputs: JsonObject, *, is_python: bool
    ) -> bool:
        start = self._tables.admission.start_child
        return await retry_unavailable(start, self._run, run_id, workflow_name, inputs, is_python)

    async def cancel_child(self, run_id: str) -> None:
        await retry_unavailable(self._tables.children.cancel_child, self._run, run_id)

    async def put_schedule(
        self,
        job_name: str,
        cron: str,
        workflow: str,
        inputs: JsonObject,
        version: int | None,
        queue: str | None,
    ) -> JsonObject:
        target = await retry_unavailable(
            self._tables.definitions.resolve, self._tenant_id, workflow, version
        )
        definition_id = None if target.is_latest else target.definition_id
        if queue:
            queue = await retry_unavailable(self._target_queue, queue)
        spec = ScheduleSpec(job_name, cron, target.name, definition_id, inputs, queue=queue)
        schedule = await retry_unavailable(self._tables.schedules.add, self._tenant_id, spec)
        return dict(decode(encode(schedule)))

    async def _target_queue(self, name: str) -> str | None:
        if await self._tables.definitions.predates_queues(self._run.definition_id):
            return None  # the name had no effect then, so no worker is known to serve it
        queue = queue_name(name)
        check_queue((await self._tables.runs.get(self._tenant_id, self._run.id)).runtime, queue)
        return queue

    async def signal(self, run_id: str, name: str, payload: Json, *, key: str) -> None:
        attach = self._tables.files.attach_to_message
        payload = await retry_unavailable(attach, self._tenant_id, run_id, name, payload)
        event = LogEvent.new(SignalReceived(name, payload))
        await retry_unavailable(self._tables.control.send, self._tenant_id, run_id, event, key)

    async def publish(self, run_id: str, event: LogEvent, *, key: str | None = None) -> None:
        if key and event.name and event.type == MessageDelta.type:
            # A finished reply's deltas lose their keys when they are packed.
            finished = run_id, event.name, MessageCompleted.type
            if await retry_unavailable(self._tables.events.latest, *finished):
                return
        key = f"published:{key or uuid4()}"
        with suppress(Conflict, NotFound):  # the run has ended, or was deleted
            await retry_unavailable(
                self._tables.control.add, self._tenant_id, run_id, event, key, self._fence
            )

    async def events_about(self, run_id: str, name: str) -> list[LogEvent]:
        if run_id not in (self._run.id, self._run.root_id):
            await retry_unavailable(self._tables.runs.get, self._tenant_id, run_id)
        return await retry_unavailable(self._tables.events.with_name, run_id, name)

    async def latest_event(self, name: str, type: str) -> LogEvent | None:
        return await retry_unavailable(self._tables.events.latest, self._run.id, name, type)

    async def read_log(self, read: Callable[[RunLog], Awaitable[T]]) -> T:
        return await retry_unavailable(read, StoredLog(self._tables.events, self._run.id))

    async def share_event(self, name: str, payload: Json, *, key: str) -> None:
        await retry_unavailable(self._tables.shared_events.emit, self._run, name, payload, key)

    async def next_event(
        self, name: str, signal: str, *, after: int, only_new: bool
    ) -> JsonObject | None:
        events = self._tables.shared_events
        return await retry_unavailable(events.next, self._run, name, signal, after, only_new)

    async def claim_task(self, key: str, token: str) -> JsonObject:
        return await retry_unavailable(self._tables.task_claims.claim, self._run, key, token)

    async def settle_task(self, key: str, token: str, result: Json) -> None:
        await retry_unavailable(self._tables.task_claims.complete, self._run, key, token, result)

    async def release_task(self, key: str, token: str) -> None:
        await retry_unavailable(self._tables.task_claims.release, self._run, key, token)

    async def check_breaker(self, key: str) -> None:
        await retry_unavailable(self._tables.breakers.check, self._tenant_id, key)

    async def report_to_breaker(self, key: str, rules: BreakerRules, *, succeeded: bool) -> None:
        await retry_unavailable(
            self._tables.breakers.report, self._tenant_id, key, rules, succeeded
        )

    async def may_name_tools(self) -> bool:
        if self._tenant_id == await retry_unavailable(self._tables.definitions.operators_tenant):
            return True
        return await retry_unavailable(self._tables.children.is_declared_in_python, self._run)

    async def get_secret(self, name: str) -> str:
        value = await retry_unavailable(self._tables.secrets.get, self._tenant_id, name)
        return remember(self._tenant_id, value).value

    async def remember_secrets(self) -> None:
        for value in await retry_unavailable(self._tables.secrets.values, self._tenant_id):
            remember(self._tenant_id, value)

    async def set_secret(self, name: str, value: str) -> None:
        remember(self._tenant_id, value)
        await retry_unavailable(self._tables.secrets.put, self._tenant_id, name, value)

    async def delete_secret(self, name: str) -> None:
        await retry_unavailable(self._tables.secrets.delete, self._tenant_id, name)

    async def list_secrets(self) -> list[str]:
        return await retry_unavailable(self._tables.secrets.names, self._tenant_id)

    def model_quota(self, server: str, limit: int) -> Quota:
        return self._tables.shares.quota(Quota, limit, "model calls", server)

    async def add_usage(self, key: str, model: str, usage: Usage, cost_usd: Decimal | None) -> None:
        for observe in self._tables.usage.observers:
            observe(model, usage.input_tokens, usage.output_tokens)
        await retry_unavailable(self._tables.usage.add, self._run, key, model, usage, cost_usd)

    async def tokens_under(self, prefix: str | None) -> Usage:
        return await retry_unavailable(self._tables.usage.spent, self._run, prefix)

    async def check_budgets(self, unpriced_model: str | None) -> None:
        await retry_unavailable(self._tables.limits.check_budgets, self._run, unpriced_model)
