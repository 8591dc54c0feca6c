"""`AsyncClient`: one method for each operation of the API. `Client` runs the same code."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import date
from itertools import count
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from highway_engine.client.chat import AsyncChatHandle
from highway_engine.client.connection import Connection, drop_none, path
from highway_engine.client.errors import RunFailed, WaitTimeout
from highway_engine.client.records import (
    ApprovalRecord,
    DeliveryRecord,
    EventRecord,
    FileRecord,
    FiringRecord,
    LimitsRecord,
    MemoryRecord,
    RunRecord,
    SavedWebhookRecord,
    ScheduleRecord,
    StepDetailRecord,
    StepRecord,
    UsageRecord,
    UserTokenRecord,
    WebhookRecord,
)
from highway_engine.client.transports import AsyncTransport, Transport
from highway_engine.core.errors import Conflict, EngineError, NotFound
from highway_engine.core.runs import FINAL_STATUSES, Status
from highway_engine.core.values import Json, JsonObject

_LONG_POLL_SECONDS = 25.0
_RUNS_PER_PAGE = 100
_PAGE_SIZE = 1000


class AsyncClient:
    """The API at `url` (default: API_URL), as the tenant of `token` (default: API_TOKEN).

    Requests are resent for `retry_seconds` through restarts and 503s, and take effect once.
    The tasks of one event loop may share a client.
    """

    _transport: type[Transport] = AsyncTransport

    def __init__(
        self, url: str | None = None, token: str | None = None, *, retry_seconds: float = 30
    ) -> None:
        self._connection = Connection(url, token, retry_seconds, self._transport)
        self.url = str(self._connection.url)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.close()

    async def request(
        self, /, method: str, route: str, body: JsonObject | None = None, **options: Any
    ) -> Json:
        """The `data` of any route's response. `options` are those of `Connection.request`."""
        return await self._connection.request(method, route, body, **options)

    # Starting and reading runs

    async def submit(
        self,
        workflow: JsonObject | str,
        inputs: JsonObject | None = None,
        *,
        wait: float | None = None,
        idempotency_key: str | None = None,
        user_id: str | None = None,
        context: JsonObject | None = None,
    ) -> RunRecord:
        """Start a run of a definition, or of the workflow with this name."""
        body = _workflow_fields(workflow, inputs) | drop_none(user_id=user_id, context=context)
        query = drop_none(wait=wait)
        return RunRecord.wrap(
            await self._post("/workflows", body, query=query, key=idempotency_key)
        )

    async def run(self, run_id: str, *, wait: float | None = None) -> RunRecord:
        """The run object. With `wait`, as soon as the run ends or that many seconds have passed."""
        route, query = path("workflows", run_id), drop_none(wait=wait)
        return RunRecord.wrap(await self.request("GET", route, query=query, wait=wait or 0))

    async def result(self, run_id: str, *, timeout: float = inf) -> Json:
        """Wait for the run to end, and return its output."""
        deadline = time.monotonic() + timeout
        while True:
            left = max(deadline - time.monotonic(), 0)
            run = await self.run(run_id, wait=round(min(left, _LONG_POLL_SECONDS), 3))
            if run["status"] == Status.COMPLETED:
                return run["result"]["output"]
            if run["status"] in FINAL_STATUSES:
                raise RunFailed(run)
            if time.monotonic() >= deadline:
                raise WaitTimeout(f"Run {run_id} is still {run['status']} after {timeout:g} s.")

    async def runs(
        self,
        *,
        status: str | None = None,
        workflow_name: str | None = None,
        parent_run_id: str | None = None,
        user_id: str | None = None,
        q: str | None = None,
    ) -> AsyncGenerator[RunRecord, None]:
        """Runs, newest first, fetched a page at a time. `q` searches what was said."""
        filters = drop_none(status=status, workflow_name=workflow_name, parent_run_id=parent_run_id)
        filters |= drop_none(user_id=user_id, q=q)
        while True:
            page = await self._get("/workflows", page_size=_RUNS_PER_PAGE, **filters)
            for run in page["workflows"]:
                yield RunRecord.wrap(run)
            if not page["next_cursor"]:
                return
            filters["cursor"] = page["next_cursor"]

    async def query(self, run_id: str, variable: str) -> Json:
        """A variable's value, or None if it is not set."""
        route = path("workflows", run_id, "query")
        return (await self.request("GET", route, query={"variable": variable}))["value"]

    async def steps(self, run_id: str) -> list[StepRecord]:
        return StepRecord.wrap_all(
            await self._all_pages(path("workflows", run_id, "steps"), "steps")
        )

    async def step(self, run_id: str, step_id: str) -> StepDetailRecord:
        return StepDetailRecord.wrap(await self._get(path("workflows", run_id, "steps", step_id)))

    async def events(
        self, run_id: str, *, after: int = 0, types: Sequence[str] = ()
    ) -> AsyncGenerator[EventRecord, None]:
        """The events that are in the log now."""
        route = path("workflows", run_id, "events")
        query = drop_none(limit=_PAGE_SIZE, types=",".join(types) or None)
        while True:
            page = await self._get(route, after=after, **query)
            for event in page["events"]:
                yield EventRecord.wrap(event)
            if not page["has_more"]:
                return
            after = page["events"][-1]["seq"]

    async def follow(
        self, run_id: str, *, after: int = 0, types: Sequence[str] = (), timeout: float = inf
    ) -> AsyncGenerator[EventRecord, None]:
        """The log, and then each new event until the run ends, with no gap or repeat.

        If a failover loses events that were already yielded, a `stream_reset` event follows, and
        then the log from its start. After `timeout` seconds it raises `WaitTimeout`.
        """
        route = path("workflows", run_id, "events", "stream")
        query = drop_none(types=",".join(types) or None)
        position, ended, deadline = {"after": after}, False, time.monotonic() + timeout
        while True:
            events = self._connection.stream(route, position, query, deadline)
            async with aclosing(events):
                async for event in events:
                    yield EventRecord.wrap(event)
            if ended:
                return
            # A server that shuts down also ends its streams, so check whether the run has ended.
            run = await self.run(run_id, wait=0.1)
            ended = run["status"] in FINAL_STATUSES

    # Messages

    async def update(
        self,
        run_id: str,
        name: str,
        payload: Json = None,
        *,
        timeout: float = 120,
        idempotency_key: str | None = None,
    ) -> Json:
        """Send a message and return the run's reply."""
        body = {"update_name": name, "update_payload": payload, "timeout_seconds": timeout}
        route = path("workflows", run_id, "updates")
        answer = await self.request("POST", route, body, key=idempotency_key, wait=timeout)
        return answer["result"]

    async def start_update(
        self, run_id: str, name: str, payload: Json = None, *, idempotency_key: str | None = None
    ) -> int:
        """Send a message, and return the `update_id` that its `update_replied` event will have."""
        body = {"update_name": name, "update_payload": payload, "wait": False}
        route = path("workflows", run_id, "updates")
        return int((await self._post(route, body, key=idempotency_key))["update_id"])

    async def signal(
        self, run_id: str, name: str, payload: Json = None, *, idempotency_key: str | None = None
    ) -> None:
        """Send a message that needs no reply."""
        body = {"signal_name": name, "signal_payload": payload}
        await self._post(path("workflows", run_id, "signals"), body, key=idempotency_key)

    # Conversations

    async def start_chat(
        self, workflow: JsonObject | str, inputs: JsonObject | None = None, **options: Any
    ) -> AsyncChatHandle:
        """Start an agent, with the options of `submit`."""
        return self.chat((await self.submit(workflow, inputs, **options)).workflow_run_id)

    def chat(self, run_id: str) -> AsyncChatHandle:
        """A handle on the conversation of a run. This sends no request."""
        return AsyncChatHandle(self, run_id)

    async def take_over(self, run_id: str, *, name: str | None = None) -> None:
        """Stop a chat's agent and keep it silent. `name` is what the user calls you."""
        await self._post(path("workflows", run_id, "staff", "take-over"), {"name": name})

    async def write_as_staff(self, run_id: str, message: str, *, name: str | None = None) -> None:
        """Write to the user of a chat that has been taken over."""
        body = {"message": message, "name": name}
        await self._post(path("workflows", run_id, "staff", "messages"), body)

    async def give_back(self, run_id: str) -> None:
        """Return a chat to its agent, which is told what was said."""
        await self._post(path("workflows", run_id, "staff", "give-back"), {})

    # Control

    async def pause(self, run_id: str) -> None:
        await self._post(path("workflows", run_id, "pause"), {})

    async def resume(self, run_id: str) -> None:
        await self._post(path("workflows", run_id, "resume"), {})

    async def cancel(self, run_id: str, *, reason: str = "", force: bool = False) -> None:
        """Ask the run to clean up and end. With `force`, end it at once."""

        async def is_cancelled(error: EngineError) -> bool:
            return isinstance(error, Conflict) and (await self.run(run_id)).status == "cancelled"

        route, body = path("workflows", run_id, "cancel"), {"reason": reason, "force": force}
        await self.request("POST", route, body, applied=is_cancelled)

    async def retry(self, run_id: str, *, from_start: bool = False) -> RunRecord:
        """Start a run that continues from where this one failed, and return it."""
        route = path("workflows", run_id, "retry")
        started = await self._post(route, {"from_start": from_start})
        return await self.run(started["new_run_id"])

    async def fork(self, run_id: str, step_id: str, *, force: bool = False) -> RunRecord:
        """Start a run that keeps this one's results up to a step, and continues from there."""
        route = path("workflows", run_id, "fork")
        started = await self._post(route, {"step_id": step_id, "force": force})
        return await self.run(started["new_run_id"])

    async def resolve(
        self,
        run_id: str,
        step_id: str,
        outcome: Literal["completed", "failed", "retry"],
        *,
        output: Json = None,
        comment: str = "",
    ) -> None:
        """Say how a step that ended as `outcome_unknown` really ended, or run it again."""
        body = {"outcome": outcome, "output": output, "comment": comment}
        await self._post(path("workflows", run_id, "steps", step_id, "resolve"), body)

    async def delete(self, run_id: str) -> None:
        await self._delete(path("workflows", run_id))

    # Approvals

    async def approvals(
        self, *, run_id: str | None = None, status: str | None = "pending", role: str | None = None
    ) -> list[ApprovalRecord]:
        filters = drop_none(workflow_run_id=run_id, status=status, role=role)
        return ApprovalRecord.wrap_all(await self._all_pages("/approvals", "approvals", **filters))

    async def approval(self, key: str) -> ApprovalRecord:
        return ApprovalRecord.wrap(await self._get(path("approvals", key)))

    async def approve(
        self, key: str, *, comment: str = "", arguments: JsonObject | None = None
    ) -> None:
        """Approve. `arguments` replace the proposed arguments of the same names."""
        await self._decide(
            key, "approve", "approved", drop_none(comment=comment, arguments=arguments)
        )

    async def reject(self, key: str, *, comment: str = "") -> None:
        await self._decide(key, "reject", "rejected", {"comment": comment})

    async def _decide(self, key: str, verb: str, status: str, body: JsonObject) -> None:
        async def is_our_decision(error: EngineError) -> bool:
            if not isinstance(error, Conflict):
                return False
            record = await self.approval(key)
            if (record["status"], record["comment"]) != (status, body["comment"]):
                return False
            if record["arguments"] is None:
                return "arguments" not in body
            shown = (record["approval_data"] or {}).get("arguments") or {}
            return bool(record["arguments"] == shown | body.get("arguments", {}))

        await self.request("POST", path("approvals", key, verb), body, applied=is_our_decision)

    # Schedules

    async def user_token(
        self,
        user_id: str,
        workflows: Sequence[str] = (),
        *,
        context: JsonObject | None = None,
        ttl_seconds: int | None = None,
    ) -> UserTokenRecord:
        """A token for this user's browser. It starts only `workflows`, with this `context`."""
        body = drop_none(workflows=workflows, context=context, ttl_seconds=ttl_seconds)
        return UserTokenRecord.wrap(await self._post(path("users", user_id, "tokens"), body))

    async def erase_user(self, user_id: str) -> None:
        """End the user's runs, and delete everything that is stored for them."""
        await self.request("DELETE", path("users", user_id), wait=_LONG_POLL_SECONDS)

    async def usage(
        self,
        group_by: str | None = None,
        *,
        user_id: str | None = None,
        days: int | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> list[UsageRecord]:
        """Model calls, tokens and cost. `group_by` is "tenant", or any of "day,model,user"."""
        query = drop_none(group_by=group_by, user_id=user_id, days=days, since=since, until=until)
        rows, number = [], 1
        while number:
            page = await self._get("/usage", page=number, **query)
            rows += UsageRecord.wrap_all(page["usage"])
            number = page["next_page"]
        return rows

    async def limits(self, user_id: str | None) -> LimitsRecord:
        """The limits that apply to a user, and what they have spent. None is for every user."""
        return LimitsRecord.wrap(await self._get(_limits_route(user_id)))

    async def set_limits(self, user_id: str | None, /, **limits: float | None) -> LimitsRecord:
        """Replace a user's limits, such as `daily_usd`, or with None those for every user."""
        return LimitsRecord.wrap(await self.request("PUT", _limits_route(user_id), limits))

    async def schedule(
        self,
        name: str,
        workflow: JsonObject | str,
        cron: str,
        inputs: JsonObject | None = None,
        *,
        timezone: str = "UTC",
        max_active_runs: int | None = None,
        catchup: bool = False,
        user_id: str | None = None,
        context: JsonObject | None = None,
    ) -> ScheduleRecord:
        """Create the schedule with this name, or replace it."""
        options = drop_none(timezone=timezone, max_active_runs=max_active_runs, catchup=catchup)
        options |= drop_none(user_id=user_id, context=context)
        body = {"job_name": name, "schedule_cron": cron, **_workflow_fields(workflow, inputs)}
        return ScheduleRecord.wrap(await self._post("/schedules", body | options))

    async def schedules(self) -> list[ScheduleRecord]:
        return ScheduleRecord.wrap_all((await self._get("/schedules"))["schedules"])

    async def schedule_history(self, name: str) -> list[FiringRecord]:
        return FiringRecord.wrap_all(
            (await self._get(path("schedules", name, "history")))["history"]
        )

    async def pause_schedule(self, name: str) -> None:
        await self.request("PATCH", path("schedules", name), {"is_active": False})

    async def resume_schedule(self, name: str) -> None:
        await self.request("PATCH", path("schedules", name), {"is_active": True})

    async def delete_schedule(self, name: str) -> None:
        await self._delete(path("schedules", name))

    # Files and memories

    async def upload(
        self,
        file: bytes | str | PathLike[str],
        media_type: str | None = None,
        *,
        name: str | None = None,
        user_id: str | None = None,
    ) -> FileRecord:
        """Store these bytes, or the file at this path. Put its `file_id` in `attachments`."""
        if not isinstance(file, bytes):
            name, file = name or Path(file).name, Path(file).read_bytes()
        query = drop_none(name=name, user_id=user_id)
        media_type = media_type or "application/octet-stream"
        return FileRecord.wrap(await self._connection.upload("/files", file, media_type, query))

    async def download(self, file_id: str) -> bytes:
        return await self._connection.download(path("files", file_id))

    async def delete_file(self, file_id: str) -> None:
        await self._delete(path("files", file_id))

    async def memories(self, user_id: str) -> list[MemoryRecord]:
        listed = await self._get(path("users", user_id, "memories"))
        return MemoryRecord.wrap_all(listed["memories"])

    async def set_memory(self, user_id: str, key: str, value: Json) -> None:
        await self.request("PUT", path("users", user_id, "memories", key), {"value": value})

    async def delete_memory(self, user_id: str, key: str) -> None:
        await self._delete(path("users", user_id, "memories", key))

    async def delete_memories(self, user_id: str) -> None:
        await self._delete(path("users", user_id, "memories"))

    # Secrets

    async def secrets(self) -> list[str]:
        """The names of the tenant's secrets. Values are never sent back."""
        return list((await self._get("/secrets"))["secrets"])

    async def set_secret(self, name: str, value: str) -> None:
        await self.request("PUT", path("secrets", name), {"value": value})

    async def delete_secret(self, name: str) -> None:
        await self._delete(path("secrets", name))

    # Webhooks

    async def set_webhook(
        self,
        name: str,
        *,
        url: str | None = None,
        event_types: Sequence[str] = (),
        workflow: str | None = None,
        signal: str | None = None,
        run_id_field: str | None = None,
        secrets: Sequence[str] | None = None,
    ) -> SavedWebhookRecord:
        """Create or change a webhook: outbound with `url`. Only this call returns `secrets`."""
        body = drop_none(
            url=url,
            event_types=event_types or None,
            workflow_name=workflow,
            signal_name=signal,
            run_id_field=run_id_field,
            secrets=secrets,
        )
        return SavedWebhookRecord.wrap(await self.request("PUT", path("webhooks", name), body))

    async def webhooks(self) -> list[WebhookRecord]:
        return WebhookRecord.wrap_all((await self._get("/webhooks"))["webhooks"])

    async def deliveries(self, name: str, *, status: str | None = None) -> list[DeliveryRecord]:
        """The latest 100 deliveries of an outbound webhook."""
        route = path("webhooks", name, "deliveries")
        page = await self._get(route, **drop_none(status=status))
        return DeliveryRecord.wrap_all(page["deliveries"])

    async def retry_deliveries(self, name: str) -> int:
        return int((await self._post(path("webhooks", name, "retry"), {}))["retried"])

    async def pause_webhook(self, name: str) -> None:
        await self.request("PATCH", path("webhooks", name), {"is_active": False})

    async def resume_webhook(self, name: str) -> None:
        await self.request("PATCH", path("webhooks", name), {"is_active": True})

    async def delete_webhook(self, name: str) -> None:
        await self._delete(path("webhooks", name))

    async def _get(self, route: str, **query: Json) -> JsonObject:
        data: JsonObject = await self.request("GET", route, query=query)
        return data

    async def _post(
        self,
        route: str,
        body: JsonObject,
        *,
        query: JsonObject | None = None,
        key: str | None = None,
    ) -> JsonObject:
        wait = (query or {}).get("wait", 0)
        data: JsonObject = await self.request("POST", route, body, query=query, key=key, wait=wait)
        return data

    async def _delete(self, route: str) -> None:
        async def is_gone(error: EngineError) -> bool:
            return isinstance(error, NotFound)

        await self.request("DELETE", route, applied=is_gone)

    async def _all_pages(self, route: str, field: str, **query: Json) -> list[JsonObject]:
        items: list[JsonObject] = []
        for number in count(1):
            page = (await self._get(route, page=number, page_size=_PAGE_SIZE, **query))[field]
            items += page
            if len(page) < _PAGE_SIZE:
                break
        return items


def _workflow_fields(workflow: JsonObject | str, inputs: JsonObject | None) -> JsonObject:
    field = "workflow_name" if isinstance(workflow, str) else "workflow_definition"
    return {field: workflow, "inputs": inputs or {}}


def _limits_route(user_id: str | None) -> str:
    return "/user-limits" if user_id is None else path("users", user_id, "limits")
