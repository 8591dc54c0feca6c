"""The client's methods for runs, their messages and their approvals, on which a chat is built."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from itertools import count
from math import inf
from typing import Any, Literal, Self

from highway_engine.client.connection import Connection, drop_none, path
from highway_engine.client.errors import RunFailed, WaitTimeout
from highway_engine.client.records import (
    ApprovalRecord,
    EventRecord,
    RunRecord,
    StepDetailRecord,
    StepRecord,
)
from highway_engine.client.transports import AsyncTransport, Transport
from highway_engine.core.errors import Conflict, EngineError, NotFound
from highway_engine.core.events import UpdateReplied
from highway_engine.core.runs import FINAL_STATUSES, Status
from highway_engine.core.values import Json, JsonObject
from highway_engine.schemas.events import Deltas
from highway_engine.schemas.runs import Attention

LONG_POLL_SECONDS = 25.0
_RUNS_PER_PAGE = 100
_PAGE_SIZE = 1000


class RunMethods:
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
        priority: int | None = None,
    ) -> RunRecord:
        """Start a run of a definition, or of the workflow with this name."""
        body = workflow_fields(workflow, inputs)
        body |= drop_none(user_id=user_id, context=context, priority=priority)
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
            run = await self.run(run_id, wait=round(min(left, LONG_POLL_SECONDS), 3))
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
        search: str | None = None,
        attention: Attention | None = None,
        conversations: bool = False,
    ) -> AsyncGenerator[RunRecord, None]:
        """Runs, newest first, fetched a page at a time. `q` searches what was said.

        `search` also takes the start of an id, part of a workflow's name, or a user's id.
        """
        filters = drop_none(status=status, workflow_name=workflow_name, parent_run_id=parent_run_id)
        filters |= drop_none(user_id=user_id, q=q, search=search, attention=attention)
        filters |= {"conversations": "true"} if conversations else {}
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
        self, run_id: str, *, after: int = 0, types: Sequence[str] = (), deltas: Deltas = "all"
    ) -> AsyncGenerator[EventRecord, None]:
        """The events that are in the log now. With `deltas="unfinished"`, a reply that has ended
        comes only as its message.
        """
        route = path("workflows", run_id, "events")
        query = drop_none(limit=_PAGE_SIZE, types=",".join(types) or None, deltas=deltas)
        while True:
            page = await self._get(route, after=after, **query)
            for event in page["events"]:
                yield EventRecord.wrap(event)
            if not page["has_more"]:
                return
            after = page["events"][-1]["seq"]

    def follow(
        self,
        run_id: str,
        *,
        after: int = 0,
        types: Sequence[str] = (),
        deltas: Deltas = "all",
        timeout: float = inf,
    ) -> AsyncGenerator[EventRecord, None]:
        """The log, and then each new event until the run ends, with no gap or repeat.

        If a failover loses events that were already yielded, a `stream_reset` event follows, and
        then the log from its start. After `timeout` seconds it raises `WaitTimeout`.
        """
        return self._follow(run_id, {"after": after}, types, time.monotonic() + timeout, deltas)

    async def _follow(
        self,
        run_id: str,
        position: JsonObject,
        types: Sequence[str],
        deadline: float,
        deltas: Deltas = "all",
    ) -> AsyncGenerator[EventRecord, None]:
        route = path("workflows", run_id, "events", "stream")
        query, ended = drop_none(types=",".join(types) or None, deltas=deltas), False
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

    async def follow_update(
        self,
        run_id: str,
        name: str,
        payload: Json = None,
        *,
        types: Sequence[str] = (),
        timeout: float = inf,
        idempotency_key: str | None = None,
    ) -> AsyncGenerator[EventRecord, None]:
        """Send a message, and `follow` the log from there to its `update_replied`."""
        types = [*types, UpdateReplied.type] if types else []
        body = {"update_name": name, "update_payload": payload, "types": types}
        route, deadline = path("workflows", run_id, "updates", "stream"), time.monotonic() + timeout
        position: JsonObject = {}
        sent = self._connection.stream(route, position, {}, deadline, body, idempotency_key)
        async with aclosing(sent):
            update_id, reply = (await anext(sent))["seq"], None
            async for event in sent:  # to its end, so that the connection can be used again
                if _is_reply(event, update_id):
                    reply = event
                else:
                    yield EventRecord.wrap(event)
        if reply:
            yield EventRecord.wrap(reply)
            return
        async with aclosing(self._follow(run_id, position, types, deadline)) as rest:
            async for record in rest:
                yield record
                if _is_reply(record, update_id):
                    return

    async def signal(
        self, run_id: str, name: str, payload: Json = None, *, idempotency_key: str | None = None
    ) -> None:
        """Send a message that needs no reply."""
        body = {"signal_name": name, "signal_payload": payload}
        await self._post(path("workflows", run_id, "signals"), body, key=idempotency_key)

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


def workflow_fields(workflow: JsonObject | str, inputs: JsonObject | None) -> JsonObject:
    field = "workflow_name" if isinstance(workflow, str) else "workflow_definition"
    return {field: workflow, "inputs": inputs or {}}


def _is_reply(event: JsonObject, update_id: int) -> bool:
    is_a_reply = event["event_type"] == UpdateReplied.type
    return bool(is_a_reply and event["payload"]["update_id"] == update_id)
