"""Which tenants may use the operator's own Python workflows and tools."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from highway_engine.core.runs import RunInfo

DEMO_TENANT = "demo"
SUB_AGENT = "_sub_agent"


@dataclass(frozen=True)
class Grants:
    """What HWE_PYTHON_TENANTS says."""

    patterns: tuple[tuple[str, str], ...] | None = None
    """Pairs of a tenant and a workflow's or tool's name, with wildcards. None if it is unset."""

    @property
    def is_set(self) -> bool:
        return self.patterns is not None

    def allow(self, tenant_id: str, name: str) -> bool:
        return self.patterns is None or any(
            fnmatchcase(tenant_id, tenants) and fnmatchcase(name, names)
            for tenants, names in self.patterns
        )


def is_python_workflow(run: RunInfo) -> bool:
    """If so, the operator chose its tools. A sub-agent's tools were chosen by its parent."""
    return run.definition_id is None and run.workflow_name != SUB_AGENT
