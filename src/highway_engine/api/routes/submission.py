"""Submitting a workflow. The body is a submission, or a bare definition."""

from highway_engine.api.routing import adapts
from highway_engine.core.errors import InvalidInput
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json
from highway_engine.schemas.definitions import Registered
from highway_engine.schemas.runs import RunView, Submission, Waiting
from highway_engine.service.context import RequestContext
from highway_engine.service.operations.submit import submit

_FIELDS = frozenset(Submission.__struct_fields__)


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
    if request.tasks is not None:
        request = Submission(workflow_definition=document)
    elif unknown := document.keys() - _FIELDS:
        name = min(unknown)
        raise InvalidInput(f"The body has no field {name!r:.80}.{did_you_mean(name, _FIELDS)}")
    return await submit(ctx, request, query.wait, idempotency_key)
