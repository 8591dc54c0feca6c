"""The routes that need more of HTTP than an operation has, and those that need no operation."""

from functools import partial
from importlib.metadata import version

from starlette.requests import Request
from starlette.responses import Response

from highway_engine.api.responses import json_response, success
from highway_engine.api.routing import adapts, api_path, read_body
from highway_engine.core.errors import InvalidInput
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json
from highway_engine.definitions.schema import definition_schema
from highway_engine.schemas.common import ServerVersion
from highway_engine.schemas.definitions import Registered
from highway_engine.schemas.messages import Update, UpdateAnswer
from highway_engine.schemas.runs import RunView, Submission, Waiting
from highway_engine.schemas.webhooks import NewWebhook, Received, SavedWebhook
from highway_engine.service.context import RequestContext, Service
from highway_engine.service.operations import messages, webhooks
from highway_engine.service.operations.submit import submit

_SUBMISSION_FIELDS = frozenset(Submission.__struct_fields__)


@adapts(submit)
async def submit_workflow(
    ctx: RequestContext,
    request: Submission,
    document: Json,
    query: Waiting,
    idempotency_key: str | None,
) -> RunView | Registered:
    """Start a run.

    `wait` holds the response until the run ends. Repeating `X-Idempotency-Key` gives the first run.
    With `execute: false` the response has only the definition's fields.
    """
    if request.tasks is not None:  # the body is a bare definition
        whom = {name: document.pop(name, None) for name in ("user_id", "context")}
        request = Submission(workflow_definition=document, **whom)
    elif unknown := document.keys() - _SUBMISSION_FIELDS:
        name = min(unknown)
        hint = did_you_mean(name, _SUBMISSION_FIELDS)
        raise InvalidInput(f"The body has no field {name!r:.80}.{hint}")
    return await submit(ctx, request, query.wait, idempotency_key)


@adapts(messages.send_update)
async def send_update(
    ctx: RequestContext, run_id: str, request: Update, idempotency_key: str | None
) -> UpdateAnswer | Response:
    """Send a message and wait for the run's reply.

    With `wait: false` the status is 202, once the message is stored. After a 408 it stays stored:
    send it again with the same `X-Idempotency-Key` to continue waiting.
    """
    answer = await messages.send_update(ctx, run_id, request, idempotency_key)
    return answer if request.wait else success(answer, 202)


@adapts(webhooks.put_webhook)
async def put_webhook(
    ctx: RequestContext, name: str, request: NewWebhook, http: Request
) -> SavedWebhook:
    """Create or change a webhook. Only this response shows its secrets."""
    saved = await webhooks.put_webhook(ctx, name, request)
    saved.path = None if saved.origin else f"{api_path(http)}/hooks/{saved.webhook_id}"
    return saved


async def receive_webhook(service: Service, webhook_id: str, http: Request) -> Received:
    """Take a JSON message, signed per Standard Webhooks. Each `webhook-id` has effect once."""
    return await webhooks.receive_webhook(
        service, webhook_id, http.headers, partial(read_body, http)
    )


async def get_version() -> ServerVersion:
    """Get the server's version."""
    return ServerVersion("highway-engine", version("highway-engine"))


async def get_definition_schema() -> Response:
    """Get the JSON Schema of definitions, for editors."""
    return json_response(definition_schema())
