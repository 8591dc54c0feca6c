"""`Client`: one method for each operation of the API."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from itertools import count
from typing import Literal, Self

from highway_engine.client.connection import Connection, drop_none, path
from highway_engine.client.errors import RunFailed, WaitTimeout
from highway_engine.core.errors import Conflict, EngineError, NotFound
from highway_engine.core.runs import FINAL_STATUSES, Status
from highway_engine.core.values import Json, JsonObject

DEFAULT_URL = "http://127.0.0.1:7822/api/v1"
_LONG_POLL_SECONDS = 25.0
_RUNS_PER_PAGE = 100
_PAGE_SIZE = 1000


class Client:
    """The API at `url` (default: API_URL), as the tenant of `token` (default: API_TOKEN).

    Requests are resent for `retry_seconds` through restarts and 503s, and take effect once.
    Threads may share one client.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, retry_seconds: float = 30
    ) -> None:
        url = url or os.environ.get("API_URL") or DEFAULT_URL
        token = token or os.environ.get("API_TOKEN", "")
        self._connection = Connection(url.strip(), token.strip(), retry_seconds)
        self.request = self._connection.request
        self.url = str(self._connection.url)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    # Starting and reading runs

    def submit(
        self,
        workflow: JsonObject | str,
        inputs: JsonObject | None = None,
        *,
        wait: float | None = None,
        idempotency_key: str | None = None,
    ) -> JsonObject:
        """Start a run of a definition, or of the workflow with this name."""
        body = _workflow_fields(workflow, inputs)
        return self._post("/workflows", body, query=drop_none(wait=wait), key=idempotency_key)

    def run(self, run_id: str, *, wait: float | None = None) -> JsonObject:
        """The run object. With `wait`, as soon as the run ends or that many seconds have passed."""
        run: JsonObject = self.request(
            "GET", path("workflows", run_id), query=drop_none(wait=wait), wait=wait or 0
        )
        return run

    def result(self, run_id: str, *, timeout: float = float("inf")) -> Json:
        """Wait for the run to end, and return its output."""
        deadline = time.monotonic() + timeout
        while True:
            left = max(deadline - time.monotonic(), 0)
            run = self.run(run_id, wait=round(min(left, _LONG_POLL_SECONDS), 3))
            if run["status"] == Status.COMPLETED:
                return run["result"]["output"]
            if run["status"] in FINAL_STATUSES:
                raise RunFailed(run)
            if time.monotonic() >= deadline:
                raise WaitTimeout(f"Run {run_id} is still {run['status']} after {timeout:g} s.")

    def runs(
        self,
        *,
        status: str | None = None,
        workflow_name: str | None = None,
        parent_run_id: str | None = None,
    ) -> Iterator[JsonObject]:
        """The tenant's runs, newest first, fetched a page at a time."""
        filters = drop_none(status=status, workflow_name=workflow_name, parent_run_id=parent_run_id)
        while True:
            page = self._get("/workflows", page_size=_RUNS_PER_PAGE, **filters)
            yield from page["workflows"]
            if not page["next_cursor"]:
                return
            filters["cursor"] = page["next_cursor"]

    def query(self, run_id: str, variable: str) -> Json:
        """A variable's value, or None if it is not set."""
        route = path("workflows", run_id, "query")
        return self.request("GET", route, query={"variable": variable})["value"]

    def steps(self, run_id: str) -> list[JsonObject]:
        return self._all_pages(path("workflows", run_id, "steps"), "steps")

    def step(self, run_id: str, step_id: str) -> JsonObject:
        return self._get(path("workflows", run_id, "steps", step_id))

    def events(
        self, run_id: str, *, after: int = 0, types: Sequence[str] = ()
    ) -> Iterator[JsonObject]:
        """The events that are in the log now."""
        route = path("workflows", run_id, "events")
        query = drop_none(limit=_PAGE_SIZE, types=",".join(types) or None)
        while True:
            page = self._get(route, after=after, **query)
            yield from page["events"]
            if not page["has_more"]:
                return
            after = page["events"][-1]["seq"]

    def follow(
        self, run_id: str, *, after: int = 0, types: Sequence[str] = ()
    ) -> Generator[JsonObject, None, None]:
        """The log, and then each new event until the run ends, with no gap or repeat.

        If a failover loses events that were already yielded, a `stream_reset` event follows, and
        then the log from its start.
        """
        route = path("workflows", run_id, "events", "stream")
        query = drop_none(types=",".join(types) or None)
        position, ended = {"after": after}, False
        while True:
            yield from self._connection.stream(route, position, query)
            if ended:
                return
            # A server that shuts down also ends its streams, so check whether the run has ended.
            run = self.run(run_id, wait=0.1)
            ended = run["status"] in FINAL_STATUSES

    # Messages

    def update(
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
        return self.request("POST", route, body, key=idempotency_key, wait=timeout)["result"]

    def start_update(
        self, run_id: str, name: str, payload: Json = None, *, idempotency_key: str | None = None
    ) -> int:
        """Send a message, and return the `update_id` that its `update_replied` event will have."""
        body = {"update_name": name, "update_payload": payload, "wait": False}
        route = path("workflows", run_id, "updates")
        return int(self._post(route, body, key=idempotency_key)["update_id"])

    def signal(
        self, run_id: str, name: str, payload: Json = None, *, idempotency_key: str | None = None
    ) -> None:
        """Send a message that needs no reply."""
        body = {"signal_name": name, "signal_payload": payload}
        self._post(path("workflows", run_id, "signals"), body, key=idempotency_key)

    # Control

    def pause(self, run_id: str) -> None:
        self._post(path("workflows", run_id, "pause"), {})

    def resume(self, run_id: str) -> None:
        self._post(path("workflows", run_id, "resume"), {})

    def cancel(self, run_id: str, *, reason: str = "", force: bool = False) -> None:
        """Ask the run to clean up and end. With `force`, end it at once."""
        self.request(
            "POST",
            path("workflows", run_id, "cancel"),
            {"reason": reason, "force": force},
            applied=lambda error: (
                isinstance(error, Conflict) and self.run(run_id)["status"] == Status.CANCELLED
            ),
        )

    def retry(self, run_id: str, *, from_start: bool = False) -> JsonObject:
        """Start a run that continues from where this one failed, and return it."""
        route = path("workflows", run_id, "retry")
        return self.run(self._post(route, {"from_start": from_start})["new_run_id"])

    def fork(self, run_id: str, step_id: str, *, force: bool = False) -> JsonObject:
        """Start a run that keeps this one's results up to a step, and continues from there."""
        route = path("workflows", run_id, "fork")
        return self.run(self._post(route, {"step_id": step_id, "force": force})["new_run_id"])

    def resolve(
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
        self._post(path("workflows", run_id, "steps", step_id, "resolve"), body)

    def delete(self, run_id: str) -> None:
        self._delete(path("workflows", run_id))

    # Approvals

    def approvals(
        self, *, run_id: str | None = None, status: str | None = "pending"
    ) -> list[JsonObject]:
        filters = drop_none(workflow_run_id=run_id, status=status)
        return self._all_pages("/approvals", "approvals", **filters)

    def approval(self, key: str) -> JsonObject:
        return self._get(path("approvals", key))

    def approve(self, key: str, *, comment: str = "", arguments: JsonObject | None = None) -> None:
        """Approve. `arguments` replace the proposed arguments of the same names."""
        self._decide(key, "approve", "approved", drop_none(comment=comment, arguments=arguments))

    def reject(self, key: str, *, comment: str = "") -> None:
        self._decide(key, "reject", "rejected", {"comment": comment})

    def _decide(self, key: str, verb: str, status: str, body: JsonObject) -> None:
        def is_our_decision(error: EngineError) -> bool:
            if not isinstance(error, Conflict):
                return False
            record = self.approval(key)
            if (record["status"], record["comment"]) != (status, body["comment"]):
                return False
            if record["arguments"] is None:
                return "arguments" not in body
            shown = (record["approval_data"] or {}).get("arguments") or {}
            return bool(record["arguments"] == shown | body.get("arguments", {}))

        self.request("POST", path("approvals", key, verb), body, applied=is_our_decision)

    # Schedules

    def schedule(
        self,
        name: str,
        workflow: JsonObject | str,
        cron: str,
        inputs: JsonObject | None = None,
        *,
        timezone: str = "UTC",
        max_active_runs: int | None = None,
        catchup: bool = False,
    ) -> JsonObject:
        """Create the schedule with this name, or replace it."""
        options = drop_none(timezone=timezone, max_active_runs=max_active_runs, catchup=catchup)
        body = {"job_name": name, "schedule_cron": cron, **_workflow_fields(workflow, inputs)}
        return self._post("/schedules", body | options)

    def schedules(self) -> list[JsonObject]:
        return list(self._get("/schedules")["schedules"])

    def schedule_history(self, name: str) -> list[JsonObject]:
        return list(self._get(path("schedules", name, "history"))["history"])

    def pause_schedule(self, name: str) -> None:
        self.request("PATCH", path("schedules", name), {"is_active": False})

    def resume_schedule(self, name: str) -> None:
        self.request("PATCH", path("schedules", name), {"is_active": True})

    def delete_schedule(self, name: str) -> None:
        self._delete(path("schedules", name))

    # Secrets

    def secrets(self) -> list[str]:
        """The names of the tenant's secrets. Values are never sent back."""
        return list(self._get("/secrets")["secrets"])

    def set_secret(self, name: str, value: str) -> None:
        self.request("PUT", path("secrets", name), {"value": value})

    def delete_secret(self, name: str) -> None:
        self._delete(path("secrets", name))

    # Webhooks

    def set_webhook(
        self,
        name: str,
        *,
        url: str | None = None,
        event_types: Sequence[str] = (),
        workflow: str | None = None,
        signal: str | None = None,
        run_id_field: str | None = None,
        secrets: Sequence[str] | None = None,
    ) -> JsonObject:
        """Create or change a webhook: outbound with `url`. Only this call returns `secrets`."""
        body = drop_none(
            url=url,
            event_types=event_types or None,
            workflow_name=workflow,
            signal_name=signal,
            run_id_field=run_id_field,
            secrets=secrets,
        )
        return dict(self.request("PUT", path("webhooks", name), body))

    def webhooks(self) -> list[JsonObject]:
        return list(self._get("/webhooks")["webhooks"])

    def deliveries(self, name: str, *, status: str | None = None) -> list[JsonObject]:
        """The latest 100 deliveries of an outbound webhook."""
        route = path("webhooks", name, "deliveries")
        return list(self._get(route, **drop_none(status=status))["deliveries"])

    def retry_deliveries(self, name: str) -> int:
        return int(self._post(path("webhooks", name, "retry"), {})["retried"])

    def pause_webhook(self, name: str) -> None:
        self.request("PATCH", path("webhooks", name), {"is_active": False})

    def resume_webhook(self, name: str) -> None:
        self.request("PATCH", path("webhooks", name), {"is_active": True})

    def delete_webhook(self, name: str) -> None:
        self._delete(path("webhooks", name))

    def _get(self, route: str, **query: Json) -> JsonObject:
        data: JsonObject = self.request("GET", route, query=query)
        return data

    def _post(
        self,
        route: str,
        body: JsonObject,
        *,
        query: JsonObject | None = None,
        key: str | None = None,
    ) -> JsonObject:
        wait = (query or {}).get("wait", 0)
        data: JsonObject = self.request("POST", route, body, query=query, key=key, wait=wait)
        return data

    def _delete(self, route: str) -> None:
        self.request("DELETE", route, applied=lambda error: isinstance(error, NotFound))

    def _all_pages(self, route: str, field: str, **query: Json) -> list[JsonObject]:
        items: list[JsonObject] = []
        for number in count(1):
            page = self._get(route, page=number, page_size=_PAGE_SIZE, **query)[field]
            items += page
            if len(page) < _PAGE_SIZE:
                break
        return items


def _workflow_fields(workflow: JsonObject | str, inputs: JsonObject | None) -> JsonObject:
    field = "workflow_name" if isinstance(workflow, str) else "workflow_definition"
    return {field: workflow, "inputs": inputs or {}}
