"""An approval as the workflow that asked for it holds it, and the steps that open and close it."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import Any, Protocol, TypeAlias

from highway_engine.core.approvals import CANCEL_GRACE_SECONDS, ApprovalRequest
from highway_engine.core.driver import shielded
from highway_engine.core.errors import (
    EventTimeout,
    StepFailed,
)
from highway_engine.core.events import (
    ApprovalResolved,
    Verdict,
    inbox_name,
    read_payload,
)
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.steps import current_step
from highway_engine.core.values import JsonObject

EditCheck: TypeAlias = Callable[[JsonObject], Awaitable[None]]


class Requester(Protocol):
    """What an approval needs of the `Context` that made it."""

    @property
    def run_id(self) -> str: ...

    def now(self) -> datetime: ...

    async def sleep(self, duration: float, *, label: str) -> None: ...

    async def step(self, name: str, function: Callable[..., Any], *args: Any, kind: str) -> Any: ...

    async def wait_for_event(
        self, *names: str, timeout: timedelta | None, label: str | None
    ) -> Any: ...

    async def request_approval(self, title: str) -> "PendingApproval": ...


class PendingApproval:
    """An open approval. Its `key` and `expires_at` are enough to rebuild it after a snapshot."""

    def __init__(self, ctx: Requester, key: str, expires_at: datetime | None = None) -> None:
        self._ctx = ctx
        self.key = key
        self.expires_at = expires_at
        self._withdrawn_as: Verdict | None = None

    async def decision(self, *, label: str | None = None) -> ApprovalResolved:
        """Wait for the one decision. Cancelling the wait withdraws the request.

        A fork or a retry may ask again, which gives this a new `key`.
        """
        while (decision := await self.answer(label=label)).ask_again and not self._withdrawn_as:
            again = await self._ctx.request_approval(**decision.ask_again)
            self.key, self.expires_at = again.key, again.expires_at
            if self._withdrawn_as:
                await self.withdraw(self._withdrawn_as)
        await self.wait_for_cancel(decision)
        return decision

    async def answer(
        self, *, label: str | None = None, check_edit: EditCheck | None = None
    ) -> ApprovalResolved:
        """The decision, as soon as it is made. Meanwhile `check_edit` may refuse edits."""
        try:
            return await self._receive(self.expires_at, label, check_edit)
        except EventTimeout:
            await self.withdraw("expired")
            return await self._receive(None, label)
        except asyncio.CancelledError:
            await self.abandon(label=label)
            raise

    async def wait_for_cancel(self, decision: ApprovalResolved) -> None:
        """If an ancestor's cancellation withdrew the request, wait for it to reach this run.

        The code would otherwise treat the withdrawal as a rejection. The wait is limited, since
        a parent need not pass a cancellation on.
        """
        if decision.cancelled_run_id not in (None, self._ctx.run_id):
            await self._ctx.sleep(CANCEL_GRACE_SECONDS, label="cancel")

    async def withdraw(self, verdict: Verdict) -> None:
        """Close the request. If a person has decided first, `decision()` gives their answer."""
        self._withdrawn_as = verdict
        await self._ctx.step("close_approval", _close_approval, self.key, verdict, kind="internal")

    async def abandon(self, *, label: str | None = None) -> None:
        """Withdraw the request, and discard whatever decision it gets."""
        with shielded():
            await self.withdraw("cancelled")
            await self._receive(None, label)

    async def _receive(
        self, deadline: datetime | None, label: str | None, check_edit: EditCheck | None = None
    ) -> ApprovalResolved:
        """Wait for the decision. An edit to check arrives before it, as an update of its name."""
        name = inbox_name(ApprovalResolved.type, self.key)
        while True:
            timeout = deadline - self._ctx.now() if deadline else None
            event = await self._ctx.wait_for_event(name, timeout=timeout, label=label)
            if not event.message.wants_reply:
                return read_payload(ApprovalResolved, event.payload)
            if check_edit:
                try:
                    await check_edit(event.payload)
                except StepFailed as error:
                    await event.reply({"edit_error": error.failure})
                else:
                    await event.reply({"edit_error": None})


async def open_approval(request: ApprovalRequest, timeout: float | None = None) -> JsonObject:
    step = current_step()
    # The key cannot be the idempotency key, which a retry of the run shares, or the step's id
    # alone, which another request may get if a failover loses this one.
    key = step.run.derive_id(f"{step.id}:{fingerprint([request.title, request.approval_data])}")
    return {"key": key, "expires_at": await step.services.open_approval(key, request, timeout)}


async def _close_approval(key: str, verdict: Verdict) -> None:
    await current_step().services.close_approval(key, verdict)
