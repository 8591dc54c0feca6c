"""Holds model calls to their tenant's token limit, and counts what they cost."""

from contextlib import suppress
from uuid import uuid4

from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import RunningStep, current_step
from highway_engine.llm.messages import Usage


class Meter:
    """Outside a step there is no tenant, and it does nothing."""

    def __init__(self, account: str) -> None:
        self._account = account
        self._step: RunningStep | None = None
        with suppress(InvalidInput):
            self._step = current_step()

    async def check(self) -> None:
        if self._step:
            await self._step.services.check_token_budget()

    async def add(self, model: str, usage: Usage) -> None:
        if self._step:
            key = f"{self._account}/{self._step.id}/{uuid4().hex}"
            await self._step.services.add_usage(key, model, usage.input_tokens, usage.output_tokens)


async def spent_on(account: str) -> Usage:
    """What this run's calls under an account have cost, finished or not."""
    return Usage(*await current_step().services.tokens_under(f"{account}/"))


async def spent_by_this_step(account: str) -> Usage:
    """The share of that account of all the attempts at the current step."""
    return await spent_on(f"{account}/{current_step().id}")
