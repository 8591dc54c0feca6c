"""Which tenants may use the operator's own Python workflows and tools."""

import os
from fnmatch import fnmatchcase


def may_use(tenant_id: str, name: str) -> bool:
    """HWE_PYTHON_TENANTS lists `TENANT` or `TENANT:NAME`, with wildcards. Unset, it allows all."""
    setting = os.environ.get("HWE_PYTHON_TENANTS", "").strip() or "*"
    grants = (entry.partition(":") for entry in setting.split(","))
    return any(
        fnmatchcase(tenant_id, tenant.strip())
        and fnmatchcase(name, names.strip() if colon else "*")
        for tenant, colon, names in grants
    )
