"""Webhooks: outbound ones carry events away, and inbound ones start or signal a run."""

from typing import Annotated

import msgspec

from highway_engine.api.bodies import parse_json, read_bytes
from highway_engine.api.routing import PREFIX, Call, check_id, route
from highway_engine.api.views import Paged
from highway_engine.core.access import Permission
from highway_engine.core.errors import Conflict, Forbidden, InvalidInput, Unavailable
from highway_engine.core.events import EventType, sent_event
from highway_engine.core.limits import check_name
from highway_engine.core.values import Json
from highway_engine.engine import run_id_for
from highway_engine.outbound import parse_url
from highway_engine.schemas.webhooks import Delivery, DeliveryStatus, Webhook, WebhookSpec
from highway_engine.store.runs.queries import no_such_run
from highway_engine.store.tenants.webhooks import Confidential
from highway_engine.webhooks.signatures import key_of, new_secret, verify

DEFAULT_EVENT_TYPES = (
    EventType.WORKFLOW_COMPLETED,
    EventType.WORKFLOW_FAILED,
    EventType.WORKFLOW_CANCELLED,
    EventType.WORKFLOW_PARKED,
    EventType.APPROVAL_REQUESTED,
)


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
    """By default those that it has, or a new one."""


class SavedWebhook(Webhook):
    secrets: list[str]
    path: str | None
    """Where on this server an inbound webhook's messages go."""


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


@route("PUT", "/webhooks/{name}", Permission.MANAGE_WORKFLOWS)
async def put_webhook(call: Call, name: str, body: NewWebhook) -> SavedWebhook:
    """Create or change a webhook. Only this answer shows its secrets."""
    webhooks, wiring = call.store.webhooks, _wiring(name, body)
    needed = _permission_for(wiring)
    if needed not in call.token.permissions:
        raise Forbidden(f"This webhook would pass on '{needed}', which the token lacks.")
    for existing in await webhooks.of_tenant(call.tenant_id):
        # Or its secrets could be had for a lesser permission.
        if existing.name == name and _permission_for(existing) is not needed:
            raise Conflict(f"Webhook '{name}' is of another kind. Delete it, or use another name.")
    if needed is Permission.SUBMIT_WORKFLOWS:
        await call.store.definitions.resolve(call.tenant_id, body.workflow_name or "")
    secrets = body.secrets or await webhooks.secrets_of(call.tenant_id, name) or [new_secret()]
    for secret in secrets:
        key_of(secret)
    saved = await webhooks.put(call.tenant_id, wiring, Confidential(secrets, body.url or ""))
    path = None if saved.origin else f"{PREFIX}/hooks/{saved.webhook_id}"
    return SavedWebhook(**msgspec.structs.asdict(saved), secrets=secrets, path=path)


@route("GET", "/webhooks", Permission.MANAGE_WORKFLOWS)
async def list_webhooks(call: Call) -> WebhookList:
    """List webhooks."""
    return WebhookList(await call.store.webhooks.of_tenant(call.tenant_id))


@route("PATCH", "/webhooks/{name}", Permission.MANAGE_WORKFLOWS)
async def change_webhook(call: Call, name: str, body: WebhookChange) -> Webhook:
    """Pause or resume a webhook. Paused, an outbound one queues, and an inbound one answers 503."""
    return await call.store.webhooks.set_active(call.tenant_id, name, body.is_active)


@route("DELETE", "/webhooks/{name}", Permission.MANAGE_WORKFLOWS)
async def delete_webhook(call: Call, name: str) -> Webhook:
    """Delete a webhook, with its deliveries."""
    return await call.store.webhooks.delete(call.tenant_id, name)


@route("GET", "/webhooks/{name}/deliveries", Permission.MANAGE_WORKFLOWS)
async def list_deliveries(call: Call, name: str, query: DeliveryQuery) -> DeliveryList:
    """List an outbound webhook's deliveries, newest first."""
    webhook = await call.store.webhooks.get(call.tenant_id, name)
    return DeliveryList(
        await call.store.deliveries.find(
            webhook.webhook_id, query.status, query.page_size, query.offset
        )
    )


@route("POST", "/webhooks/{name}/retry", Permission.MANAGE_WORKFLOWS)
async def retry_deliveries(call: Call, name: str) -> Retried:
    """Send again the deliveries that have used up their attempts."""
    webhook = await call.store.webhooks.get(call.tenant_id, name)
    return Retried(await call.store.deliveries.retry_failed(webhook.webhook_id))


@route("POST", "/hooks/{webhook_id}", None, status=202)
async def receive_webhook(call: Call, webhook_id: str) -> Received:
    """Take a JSON message, signed per Standard Webhooks. Each `webhook-id` has effect once."""
    webhook, secrets = await call.store.webhooks.inbound(webhook_id)
    body, tenant_id = await read_bytes(call.request), webhook.tenant_id
    message_id = check_name("webhook-id", verify(secrets, call.request.headers, body))
    call.gate.count(tenant_id)
    if not webhook.is_active:
        raise Unavailable(f"Webhook '{webhook.name}' is paused. Send the message again later.")
    key, message = f"webhook:{webhook_id}:{message_id}", parse_json(body)
    if webhook.signal_name is None:
        target = await call.store.definitions.resolve(tenant_id, webhook.workflow_name or "")
        run_id = run_id_for(tenant_id, key)
        await call.engine.start(tenant_id, target, {"event": message}, run_id)
        return Received(run_id)
    run_id = _run_id_in(message, webhook.run_id_field or "")
    run = await call.store.runs.get(tenant_id, run_id)
    if webhook.workflow_name not in (None, run.info.workflow_name):
        raise no_such_run(run_id)
    await call.engine.runtime.check()
    signal = sent_event(EventType.SIGNAL_RECEIVED, webhook.signal_name, message)
    await call.store.control.send(tenant_id, run_id, signal, key)
    return Received(run_id)


def _wiring(name: str, body: NewWebhook) -> WebhookSpec:
    check_name("A webhook's name", name)
    for text in (body.workflow_name, body.run_id_field, *(body.event_types or ())):
        if text is not None:
            check_name("Each name in a webhook", text)
    if body.signal_name is None and body.run_id_field:
        raise InvalidInput("`run_id_field` goes with `signal_name`.")
    if body.url is not None:
        if body.signal_name is not None:
            raise InvalidInput("Give `url` for an outbound webhook, or `signal_name`; not both.")
        url = parse_url(body.url)
        origin = f"{url.scheme}://{url.netloc.decode()}"
        types = body.event_types or list(DEFAULT_EVENT_TYPES)
        return WebhookSpec(name, origin, types, body.workflow_name, None, None)
    if body.event_types:
        raise InvalidInput("`event_types` goes with `url`.")
    if body.signal_name is not None:
        sent_event(EventType.SIGNAL_RECEIVED, body.signal_name, None)  # checks the name
        field = body.run_id_field or "data.workflow_run_id"
        return WebhookSpec(name, None, None, body.workflow_name, body.signal_name, field)
    if body.workflow_name is None:
        raise InvalidInput("Give `url` to send events, or `workflow_name` or `signal_name`.")
    return WebhookSpec(name, None, None, body.workflow_name, None, None)


def _permission_for(wiring: WebhookSpec) -> Permission:
    if wiring.origin:
        return Permission.VIEW_WORKFLOWS
    return Permission.SIGNAL_WORKFLOWS if wiring.signal_name else Permission.SUBMIT_WORKFLOWS


def _run_id_in(message: Json, field: str) -> str:
    for key in field.split("."):
        message = message.get(key) if isinstance(message, dict) else None
    return check_id(f"The message's `{field}`", str(message))
