"""Webhooks and their deliveries."""

from datetime import datetime
from typing import Literal

import msgspec

DeliveryStatus = Literal["pending", "delivered", "failed"]


class Delivery(msgspec.Struct):
    delivery_id: str
    workflow_run_id: str
    seq: int
    event_type: str
    status: DeliveryStatus
    attempts: int
    next_attempt_at: datetime | None
    last_error: str | None
    created_at: datetime


class WebhookSpec(msgspec.Struct):
    name: str
    origin: str | None
    """Of an outbound webhook's URL. The rest of it is kept like a secret."""
    event_types: list[str] | None
    workflow_name: str | None
    signal_name: str | None
    run_id_field: str | None


class Webhook(WebhookSpec):
    is_active: bool
    webhook_id: str
    tenant_id: str
    created_at: datetime
