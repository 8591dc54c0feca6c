"""Which tenants may use the operator's own Python workflows and tools."""

import os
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

    def allow(self, tenant_id: str, name: str) -> bool:
        return self.patterns is None or any(
            fnmatchcase(tenant_id, tenants) and fnmatchcase(name, names)
            for tenants, names in self.patterns
        )


def is_python_workflow(run: RunInfo) -> bool:
    """Then the operator chose its tools. A sub-agent's were chosen by whoever started it."""
    return run.definition_id is None and run.workflow_name != SUB_AGENT


def may_use(tenant_id: str, name: str) -> bool:
    """HWE_PYTHON_TENANTS lists `TENANT` or `TENANT:NAME`, with wildcards. Unset, it allows all."""
    grants = (entry.partition(":") for entry in (_setting() or "*").split(","))
    return any(
        fnmatchcase(tenant_id, tenant.strip())
        and fnmatchcase(name, names.strip() if colon else "*")
        for tenant, colon, names in grants
    )


def _setting() -> str:
    return os.environ.get("HWE_PYTHON_TENANTS", "").strip()
