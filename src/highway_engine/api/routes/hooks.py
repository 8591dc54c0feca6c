"""The address of an inbound webhook, and the messages that arrive there."""

from functools import partial

from starlette.requests import Request

from highway_engine.api.routing import PREFIX, adapts, read_body
from highway_engine.schemas.webhooks import NewWebhook, Received, SavedWebhook
from highway_engine.service.context import RequestContext, Service
from highway_engine.service.operations import webhooks


@adapts(webhooks.put_webhook)
async def put_webhook(ctx: RequestContext, name: str, request: NewWebhook) -> SavedWebhook:
    """Create or change a webhook. Only this response shows its secrets."""
    saved = await webhooks.put_webhook(ctx, name, request)
    saved.path = None if saved.origin else f"{PREFIX}/hooks/{saved.webhook_id}"
    return saved


async def receive_webhook(service: Service, webhook_id: str, http: Request) -> Received:
    """Take a JSON message, signed per Standard Webhooks. Each `webhook-id` has effect once."""
    return await webhooks.receive_webhook(
        service, webhook_id, http.headers, partial(read_body, http)
    )
