"""`AsyncClient`: one method for each operation of the API. `Client` runs the same code."""

from collections.abc import Sequence
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

from highway_engine.client.chat import AsyncChatHandle
from highway_engine.client.connection import drop_none, path
from highway_engine.client.records import (
    AttentionRecord,
    DeliveryRecord,
    DescriptionRecord,
    FileRecord,
    FiringRecord,
    LimitsRecord,
    MemoryRecord,
    PeriodRecord,
    QueuesRecord,
    SavedWebhookRecord,
    ScheduleRecord,
    UsageRecord,
    UserTokenRecord,
    WebhookRecord,
)
from highway_engine.client.run_methods import LONG_POLL_SECONDS, RunMethods, workflow_fields
from highway_engine.core.values import Json, JsonObject


class AsyncClient(RunMethods):
    """The API at `url` (default: API_URL), as the tenant of `token` (default: API_TOKEN).

    Requests are resent for `retry_seconds` through restarts and 503s, and take effect once.
    The tasks of one event loop may share a client.
    """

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
        await self.request("DELETE", path("users", user_id), wait=LONG_POLL_SECONDS)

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

    async def describe(self, workflow: str) -> DescriptionRecord:
        """What a workflow takes, as `input_schema`. Give its name, or a definition's id."""
        return DescriptionRecord.wrap(await self._get(path("workflows", "descriptions", workflow)))

    async def attention(
        self, *, approval_age: float | None = None, limit: int | None = None
    ) -> AttentionRecord:
        """How much of each kind needs a person, with the first few of each."""
        query = drop_none(approval_age=approval_age, limit=limit)
        return AttentionRecord.wrap(await self._get("/attention", **query))

    async def activity(self, period: str = "hour", periods: int = 24) -> list[PeriodRecord]:
        """Runs, failures and latencies for each "minute", "hour" or "day", oldest first."""
        report = await self._get("/activity", period=period, periods=periods)
        return PeriodRecord.wrap_all(report["periods"])

    async def queues(self) -> QueuesRecord:
        """The `queues` with their workers, and the `limits` at which runs wait or hold a slot."""
        return QueuesRecord.wrap(await self._get("/queues"))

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
        queue: str | None = None,
        user_id: str | None = None,
        context: JsonObject | None = None,
    ) -> ScheduleRecord:
        """Create the schedule with this name, or replace it."""
        options = drop_none(timezone=timezone, max_active_runs=max_active_runs, catchup=catchup)
        options |= drop_none(user_id=user_id, context=context, queue=queue)
        body = {"job_name": name, "schedule_cron": cron, **workflow_fields(workflow, inputs)}
        return ScheduleRecord.wrap(await self._post("/schedules", body | options))

    async def schedules(self) -> list[ScheduleRecord]:
        return ScheduleRecord.wrap_all((await self._get("/schedules"))["schedules"])

    async def schedule_history(self, name: str) -> list[FiringRecord]:
        return FiringRecord.wrap_all(
            (await self._get(path("schedules", name, "history")))["history"]
        )

    async def change_schedule(self, name: str, /, **fields: Json) -> ScheduleRecord:
        """Set some of a schedule's fields, such as `schedule_cron`, and keep the others."""
        return ScheduleRecord.wrap(await self.request("PATCH", path("schedules", name), fields))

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


def _limits_route(user_id: str | None) -> str:
    return "/user-limits" if user_id is None else path("users", user_id, "limits")
