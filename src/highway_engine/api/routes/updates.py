"""Sending an update, whose status says whether it was answered."""

from starlette.responses import Response

from highway_engine.api.responses import success
from highway_engine.api.routing import adapts
from highway_engine.schemas.messages import Update, UpdateAnswer
from highway_engine.service.context import RequestContext
from highway_engine.service.operations import messages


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
