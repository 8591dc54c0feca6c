"""What each workflow is for, and which inputs it takes."""

from async_lru import alru_cache

from highway_engine.definitions import compile_for
from highway_engine.definitions.errors import InvalidDefinition
from highway_engine.engine import Engine
from highway_engine.schemas.definitions import WorkflowDescription
from highway_engine.store.tenants.definitions import Target

CACHED_DESCRIPTIONS = 4096


class Descriptions:
    def __init__(self, engine: Engine) -> None:
        self._definitions = engine.store.definitions
        self._registry = engine.registry
        self._of_stored = alru_cache(maxsize=CACHED_DESCRIPTIONS)(self._compile)

    async def of(self, tenant_id: str, target: Target) -> WorkflowDescription:
        if target.definition_id:
            return await self._of_stored(tenant_id, target.definition_id)
        found = await self._definitions.python_descriptions(tenant_id, [target.name])
        return found[0] if found else WorkflowDescription(target.name)

    async def by_name(self, tenant_id: str, names: list[str] | None) -> list[WorkflowDescription]:
        """What each name means now: for all names, or for those given."""
        in_python = await self._definitions.python_descriptions(tenant_id, names)
        found = {each.name: each for each in in_python}
        for target in await self._definitions.latest(tenant_id, names):
            found[target.name] = await self.of(tenant_id, target)
        return [found[name] for name in sorted(found)]

    async def _compile(self, tenant_id: str, definition_id: str) -> WorkflowDescription:
        stored = await self._definitions.get(tenant_id, definition_id)
        try:
            compiled = await compile_for(
                tenant_id, stored.definition_json, self._registry, is_stored=True
            )
        except InvalidDefinition:  # it may name a tool that only the workers still import
            return WorkflowDescription(stored.workflow_name)
        return compiled.description
