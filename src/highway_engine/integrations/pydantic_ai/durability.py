"""The engine as one of Pydantic AI's durable engines."""

from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

from pydantic_ai import durable_exec
from pydantic_ai.capabilities import AbstractCapability

from highway_engine.integrations.bridge.turn import current_turn
from highway_engine.integrations.pydantic_ai.steps import Steps


class Durability(Steps, durable_exec.BaseDurabilityCapability[Any]):
    """Adds to `Steps` what capabilities ask of an engine: a step for each `durable_operation`.

    The base class would wrap models and tools too, but only those that are registered under ids,
    which an agent written for no engine lacks.
    """

    engine_spec: ClassVar = durable_exec.DurabilityEngineSpec(
        engine_name="Highway Engine",
        durable_unit_noun="step",
        durable_container_noun="workflow",
        codec=durable_exec.JSON_CODEC,
        wrapped_toolset_kinds=frozenset(),
    )

    wrap_model_request = AbstractCapability.wrap_model_request
    before_model_request = AbstractCapability.before_model_request
    prepare_model_request = AbstractCapability.prepare_model_request
    get_ordering = durable_exec.BaseDurabilityCapability.get_ordering

    def __init__(self, *, held: bool = False) -> None:
        durable_exec.BaseDurabilityCapability.__init__(self, name="agent")
        self.held = held

    @property
    def in_durable_context(self) -> bool:
        return current_turn() is not None

    def get_durable_operation_backend(self) -> durable_exec.DurableOperationBackend[None]:
        return _BACKEND

    def _bind_to_agent(self, agent: object) -> None:
        """No toolset is registered."""

    def _bind_models(self, agent: Any) -> None:
        if agent.model:  # an agent without a model is given one with each run
            super()._bind_models(agent)


class _Backend(durable_exec.JournalCallableOperationBackend[None]):
    async def execute(
        self,
        *,
        name: str,
        body: Callable[[], Awaitable[object]],
        cache_key: tuple[object, ...],
        **_: Any,
    ) -> object:
        turn = current_turn()
        assert turn
        return await turn.step(
            name.rpartition("__")[2], body, cache_key[:-1]
        )  # the last is of the run


_NO_CONFIG = durable_exec.RoleBasedOperationConfig(
    model=None, event=None, capability=None, tool=None
)
_BACKEND = _Backend(agent_name="agent", config=_NO_CONFIG)
