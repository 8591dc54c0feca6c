"""Webhooks: outbound ones send events to a URL, and inbound ones start or signal a run."""

from collections.abc import Awaitable, Callable, Mapping

import msgspec

from highway_engine.core.access import Permission
from highway_engine.core.errors import Conflict, Forbidden, InvalidInput, Unavailable
from highway_engine.core.events import (
    ApprovalRequested,
    SignalReceived,
    WorkflowCancelled,
    WorkflowCompleted,
    WorkflowFailed,
    WorkflowParked,
    sent_event,
)
from highway_engine.core.limits import check_name
from highway_engine.core.values import Json, value_at
from highway_engine.outbound import parse_url
from highway_engine.schemas.webhooks import (
    DeliveryList,
    DeliveryQuery,
    NewWebhook,
    Received,
    Retried,
    SavedWebhook,
    Webhook,
    WebhookChange,
    WebhookList,
    WebhookSpec,
)
from highway_engine.service.context import RequestContext, Service, requires
from highway_engine.service.inputs import check_id, parse_json
from highway_engine.store.runs.admission import run_id_for
from highway_engine.store.runs.queries import no_such_run
from highway_engine.store.tenants.webhooks import WebhookSecrets
from highway_engine.webhooks.signatures import key_of, new_secret, verify

DEFAULT_EVENT_TYPES = (
    WorkflowCompleted.type,
    WorkflowFailed.type,
    WorkflowCancelled.type,
    WorkflowParked.type,
    ApprovalRequested.type,
)


@requires(Permission.MANAGE_WORKFLOWS)
async def put_webhook(ctx: RequestContext, name: str, request: NewWebhook) -> SavedWebhook:
    """Create or change a webhook. Nothing else returns its secrets."""
    webhooks, spec = ctx.store.webhooks, _spec_of(name, request)
    needed = _permission_for(spec)
    if not ctx.principal.may(needed):
        raise Forbidden(f"This webhook would pass on '{needed}', which the token lacks.")
    for existing in await webhooks.of_tenant(ctx.tenant_id):
        # Otherwise a token could read its secrets without the permission that they stand for.
        if existing.name == name and _permission_for(existing) is not needed:
            raise Conflict(f"Webhook '{name}' is of another kind. Delete it, or use another name.")
    if needed is Permission.SUBMIT_WORKFLOWS:
        await ctx.store.definitions.resolve(ctx.tenant_id, request.workflow_name or "")
    secrets = request.secrets or await webhooks.secrets_of(ctx.tenant_id, name) or [new_secret()]
    for secret in secrets:
        key_of(secret)
    saved = await webhooks.put(ctx.tenant_id, spec, WebhookSecrets(secrets, request.url or ""))
    return SavedWebhook(**msgspec.structs.asdict(saved), secrets=secrets, path=None)


@requires(Permission.MANAGE_WORKFLOWS)
async def list_webhooks(ctx: RequestContext) -> WebhookList:
    """List webhooks."""
    return WebhookList(await ctx.store.webhooks.of_tenant(ctx.tenant_id))


@requires(Permission.MANAGE_WORKFLOWS)
async def change_webhook(ctx: RequestContext, name: str, request: WebhookChange) -> Webhook:
    """Pause or resume a webhook. While paused, deliveries queue and messages are refused."""
    return await ctx.store.webhooks.set_active(ctx.tenant_id, name, request.is_active)


@requires(Permission.MANAGE_WORKFLOWS)
async def delete_webhook(ctx: RequestContext, name: str) -> Webhook:
    """Delete a webhook, with its deliveries."""
    return await ctx.store.webhooks.delete(ctx.tenant_id, name)


@requires(Permission.MANAGE_WORKFLOWS)
async def list_deliveries(ctx: RequestContext, name: str, query: DeliveryQuery) -> DeliveryList:
    """List an outbound webhook's deliveries, newest first."""
    webhook = await ctx.store.webhooks.get(ctx.tenant_id, name)
    deliveries = await ctx.store.deliveries.find(
        webhook.webhook_id, query.status, query.page_size, query.offset
    )
    return DeliveryList(deliveries)


@requires(Permission.MANAGE_WORKFLOWS)
async def retry_deliveries(ctx: RequestContext, name: str) -> Retried:
    """Send again the deliveries that have used up their attempts."""
    webhook = await ctx.store.webhooks.get(ctx.tenant_id, name)
    return Retried(await ctx.store.deliveries.retry_failed(webhook.webhook_id))


async def receive_webhook(
    service: Service,
    webhook_id: str,
    headers: Mapping[str, str],
    read_body: Callable[[], Awaitable[bytes]],
) -> Received:
    """Start or signal a run. The message's signature takes the place of a token."""
    webhook, secrets = await service.store.webhooks.inbound(webhook_id)
    body, tenant_id = await read_body(), webhook.tenant_id
    message_id = check_name("webhook-id", verify(secrets, headers, body))
    await service.authorizer.count_request(tenant_id)
    if not webhook.is_active:
        raise Unavailable(f"Webhook '{webhook.name}' is paused. Send the message again later.")
    key, message = f"webhook:{webhook_id}:{message_id}", parse_json(body)
    if webhook.signal_name is None:
        run_id, name = run_id_for(tenant_id, key), webhook.workflow_name or ""
        await service.store.admission.start_by_name(
            service.engine.runtime, tenant_id, name, {"event": message}, run_id
        )
        return Received(run_id)
    run_id = _run_id_in(message, webhook.run_id_field or "")
    run = await service.store.runs.get(tenant_id, run_id)
    if webhook.workflow_name not in (None, run.info.workflow_name):
        raise no_such_run(run_id)
    message = await service.store.files.attach_to_message(
        tenant_id, run_id, webhook.signal_name, message
    )
    signal = sent_event(SignalReceived.type, webhook.signal_name, message)
    await service.send(tenant_id, run_id, signal, key)
    return Received(run_id)


def _spec_of(name: str, request: NewWebhook) -> WebhookSpec:
    check_name("A webhook's name", name)
    for text in (request.workflow_name, request.run_id_field, *(request.event_types or ())):
        if text is not None:
            check_name("Each name in a webhook", text)
    if request.signal_name is None and request.run_id_field:
        raise InvalidInput("`run_id_field` goes with `signal_name`.")
    if request.url is not None:
        if request.signal_name is not None:
            raise InvalidInput("Give `url` for an outbound webhook, or `signal_name`; not both.")
        url = parse_url(request.url)
        origin = f"{url.scheme}://{url.netloc.decode()}"
        types = request.event_types or list(DEFAULT_EVENT_TYPES)
        return WebhookSpec(name, origin, types, request.workflow_name, None, None)
    if request.event_types:
        raise InvalidInput("`event_types` goes with `url`.")
    if request.signal_name is not None:
        sent_event(SignalReceived.type, request.signal_name, None)  # checks the name
        field = request.run_id_field or "data.workflow_run_id"
        return WebhookSpec(name, None, None, request.workflow_name, request.signal_name, field)
    if request.workflow_name is None:
        raise InvalidInput("Give `url` to send events, or `workflow_name` or `signal_name`.")
    return WebhookSpec(name, None, None, request.workflow_name, None, None)


def _permission_for(spec: WebhookSpec) -> Permission:
    """The permission that the webhook gives, in effect, to its receiver or its sender."""
    if spec.origin:
        return Permission.VIEW_WORKFLOWS
    return Permission.SIGNAL_WORKFLOWS if spec.signal_name else Permission.SUBMIT_WORKFLOWS


def _run_id_in(message: Json, field: str) -> str:
    return check_id(f"The message's `{field}`", str(value_at(message, field)))
