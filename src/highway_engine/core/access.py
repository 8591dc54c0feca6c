"""Who is asking, and what they may do."""

from datetime import datetime
from enum import StrEnum

import msgspec

from highway_engine.core.values import JsonObject

TOKEN_PREFIX = "hw_k1_"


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


class ChatPermission(StrEnum):
    """What a chat's user may do. These are for run tokens and users' tokens, and reach no child."""

    START_CONVERSATION = "start_conversation"
    READ_CONVERSATION = "read_conversation"
    WRITE_CONVERSATION = "write_conversation"
    CONFIRM_TOOL_CALLS = "confirm_tool_calls"

    @property
    def part_of(self) -> Permission:
        return {
            ChatPermission.START_CONVERSATION: Permission.SUBMIT_WORKFLOWS,
            ChatPermission.READ_CONVERSATION: Permission.VIEW_WORKFLOWS,
            ChatPermission.WRITE_CONVERSATION: Permission.SIGNAL_WORKFLOWS,
            ChatPermission.CONFIRM_TOOL_CALLS: Permission.APPROVE_WORKFLOWS,
        }[self]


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
    roles: list[str] = []
    user_id: str | None = None
    workflows: list[str] = []
    context: JsonObject | None = None
