"""A loop's own way to call a model, held to the same budgets and metering as the engine's."""

from msgspec.structs import replace

from highway_engine.agents.callback import Callback
from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import current_step
from highway_engine.llm import Channel, ModelRequest, Reply, Usage, spent_by_this_step
from highway_engine.llm.metering import MeteredModel, charging, check_budget, record_usage


class _FunctionModel:
    context_tokens = 0

    def __init__(self, function: Callback, name: str) -> None:
        self._function = function
        self.name = name or "unknown"

    async def generate(self, request: ModelRequest) -> Reply:
        reply = await self._function(request)
        if not isinstance(reply, Reply):
            raise InvalidInput(
                f"{self._function.name} must return a Reply, not a {type(reply).__name__}."
            )
        return reply


async def call_function(
    function: Callback, model_name: str, request: ModelRequest, account: str
) -> Reply:
    """Its tokens count even if it fails or is cancelled, and include earlier attempts'."""
    step, streamed = current_step(), list[str]()

    def on_delta(channel: Channel, text: str) -> None:
        streamed.append(text)
        request.on_delta(channel, text)

    await check_budget(model_name)
    metered = MeteredModel(_FunctionModel(function, model_name), streamed)
    with charging(account) as recorded:
        try:
            reply = await metered.generate(replace(request, on_delta=on_delta))
            metered.name = reply.model or metered.name
        finally:
            if not recorded:  # or the function has used `call_llm`, which counts for itself
                await record_usage(metered.name, metered.usage)
    usage = await spent_by_this_step(account) if step.attempt > 1 else sum(recorded, Usage())
    return replace(reply, usage=usage)
