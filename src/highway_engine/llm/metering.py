"""Counts the tokens of model calls. Outside a step there is no tenant, so nothing is recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import uuid4

from msgspec.structs import replace

from highway_engine.core.steps import current_step, find_step
from highway_engine.llm.messages import Reply, Usage
from highway_engine.llm.model import Model, ModelRequest, WrapperModel
from highway_engine.llm.prices import cost_of, has_price
from highway_engine.llm.tokens import estimate_usage

_NO_USAGE = Usage()

_charged: ContextVar[tuple[str, list[Usage]] | None] = ContextVar("charged", default=None)


class MeteredModel(WrapperModel):
    """Adds up what one call's requests to a model cost, including failed and cancelled ones."""

    def __init__(self, wrapped: Model, deltas: list[str]) -> None:
        """`deltas` is the list to which the call's stream appends."""
        super().__init__(wrapped)
        self._deltas = deltas
        self.usage = _NO_USAGE

    async def generate(self, request: ModelRequest) -> Reply:
        reported: list[Usage] = []
        first_delta = len(self._deltas)
        try:
            reply = await self.wrapped.generate(replace(request, on_usage=reported.append))
        except BaseException as error:
            streamed = self._deltas[first_delta:]
            was_cancelled = not isinstance(error, Exception)
            if reported:
                self.usage += reported[-1]
            elif streamed or was_cancelled:  # a request that fails before any output is free
                self.usage += estimate_usage(request, streamed)
            raise
        if reply.usage == _NO_USAGE:
            arguments = (str(call.arguments) for call in reply.tool_calls)
            self.usage += estimate_usage(request, [reply.thinking, reply.text, *arguments])
        else:
            self.usage += reply.usage
        return reply


async def check_budget(model: str) -> None:
    """Raise LimitExceeded if the current run may not call this model, named `PROVIDER/NAME`.

    The name is empty if only the reply will say which model gave it.
    """
    if step := find_step():
        is_priced = not model or has_price(model, step.engine.settings.model_prices)
        await step.services.check_budgets(None if is_priced else model)


async def record_usage(model: str, usage: Usage, account: str = "") -> None:
    """Count a call against the current run, its user and its tenant."""
    if usage != _NO_USAGE and (step := find_step()):
        if charged := _charged.get():
            account, recorded = charged
            recorded.append(usage)
        key = f"{account}/{step.id}/{uuid4().hex}"
        cost = cost_of(model, usage, step.engine.settings.model_prices)
        await step.services.add_usage(key, model, usage, cost)


@contextmanager
def charging(account: str) -> Iterator[list[Usage]]:
    """Record the calls that are made within under this account, and list what each has cost."""
    recorded: list[Usage] = []
    token = _charged.set((account, recorded))
    try:
        yield recorded
    finally:
        _charged.reset(token)


async def spent_by_run() -> Usage:
    """What the current run and its descendants have spent, as the API shows it."""
    return await current_step().services.tokens_under(None)


async def spent_on(account: str) -> Usage:
    """What this run's calls with this `account` have cost, whether or not they finished."""
    return await current_step().services.tokens_under(f"{account}/")


async def spent_by_this_step(account: str) -> Usage:
    """The part of `spent_on(account)` that all attempts of the current step have spent."""
    return await spent_on(f"{account}/{current_step().id}")
