"""Who is asking, and what they may do."""

from datetime import datetime
from enum import StrEnum

import msgspec


class Permission(StrEnum):
    SUBMIT_WORKFLOWS = "submit_workflows"
    VIEW_WORKFLOWS = "view_workflows"
    VIEW_WORKFLOW_STATUS = "view_workflow_status"
    SIGNAL_WORKFLOWS = "signal_workflows"
    CANCEL_WORKFLOWS = "cancel_workflows"
    RETRY_WORKFLOWS = "retry_workflows"
    MANAGE_WORKFLOWS = "manage_workflows"
    VIEW_APPROVALS = "view_approvals"
    APPROVE_WORKFLOWS = "approve_workflows"
    MANAGE_SECRETS = "manage_secrets"
    MANAGE_TOKENS = "manage_tokens"


class Token(msgspec.Struct, frozen=True):
    """What the engine knows of a token. The token itself is never stored."""

    id: str
    tenant_id: str
    prefix: str
    email: str
    permissions: list[str]
    run_id: str | None
    created_at: datetime
    expires_at: datetime
    revoked_at: datetime | None
