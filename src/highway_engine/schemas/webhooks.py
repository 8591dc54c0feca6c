"""Webhooks and their deliveries."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from highway_engine.schemas.common import Paged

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
    """The scheme and host of an outbound webhook's URL. The whole URL is stored encrypted."""
    event_types: list[str] | None
    workflow_name: str | None
    signal_name: str | None
    run_id_field: str | None


class Webhook(WebhookSpec):
    is_active: bool
    webhook_id: str
    tenant_id: str
    created_at: datetime


class NewWebhook(msgspec.Struct, forbid_unknown_fields=True):
    """With `url` it is outbound. Otherwise it sends `signal_name`, or starts `workflow_name`."""

    url: Annotated[str, msgspec.Meta(max_length=4096)] | None = None
    event_types: Annotated[list[str], msgspec.Meta(min_length=1, max_length=100)] | None = None
    workflow_name: str | None = None
    """With `url` or `signal_name`, it confines the webhook to that workflow's runs."""
    signal_name: str | None = None
    run_id_field: str | None = None
    """The dotted path to the run's id in a message. By default `data.workflow_run_id`."""
    secrets: Annotated[list[str], msgspec.Meta(min_length=1, max_length=3)] | None = None
    """By default the webhook keeps its secrets, and a new webhook gets a random one."""


class SavedWebhook(Webhook):
    secrets: list[str]
    path: str | None
    """The path on this server to which an inbound webhook's messages are posted."""


class WebhookChange(msgspec.Struct):
    is_active: bool


class WebhookList(msgspec.Struct):
    webhooks: list[Webhook]


class DeliveryQuery(Paged, kw_only=True):
    status: DeliveryStatus | None = None


class DeliveryList(msgspec.Struct):
    deliveries: list[Delivery]


class Retried(msgspec.Struct):
    retried: int


class Received(msgspec.Struct):
    workflow_run_id: str
