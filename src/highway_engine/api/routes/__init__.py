"""Every route, by its OpenAPI tag. Paths are matched in this order.

Most lead straight to an operation of the service. The modules here hold the few that need more
of HTTP than a path, a query and a JSON body.
"""

from functools import cache

from starlette.requests import Request
from starlette.responses import Response

from highway_engine.api import openapi
from highway_engine.api.ag_ui import routes as ag_ui
from highway_engine.api.ai_sdk import routes as ai_sdk
from highway_engine.api.responses import json_response
from highway_engine.api.routes import adapters, files, stream
from highway_engine.api.routing import Route, api_path
from highway_engine.core.values import JsonObject
from highway_engine.service.operations import (
    approvals,
    credentials,
    definitions,
    events,
    health,
    memories,
    messages,
    overview,
    queues,
    runs,
    schedules,
    staff,
    steps,
    usage,
    users,
    webhooks,
)
from highway_engine.service.operations.files import delete_file


@cache
def openapi_document() -> JsonObject:
    return openapi.document(ROUTES)


async def get_openapi(http: Request) -> Response:
    """Get this document."""
    return json_response(openapi_document() | {"servers": [{"url": api_path(http)}]})


ROUTES = {
    "messages": [
        Route("POST", "/workflows/{run_id}/updates", adapters.send_update, 200, 202),
        Route("POST", "/workflows/{run_id}/updates/stream", stream.stream_update),
        Route("POST", "/workflows/{run_id}/signals", messages.send_signal),
        Route("GET", "/workflows/{run_id}/signals", messages.list_signals),
        Route("GET", "/workflows/{run_id}/updates", messages.list_pending_updates),
        Route("GET", "/workflows/{run_id}/updates/history", messages.list_updates),
    ],
    "staff": [
        Route("POST", "/workflows/{run_id}/staff/take-over", staff.take_over),
        Route("POST", "/workflows/{run_id}/staff/messages", staff.write_as_staff),
        Route("POST", "/workflows/{run_id}/staff/give-back", staff.give_back),
    ],
    "submit": [Route("POST", "/workflows", adapters.submit_workflow, 201)],
    "definitions": [
        Route("GET", "/workflows/definitions", definitions.list_definitions),
        Route("GET", "/workflows/definitions/{definition_id}", definitions.get_definition),
        Route("GET", "/workflows/descriptions/{name:path}", definitions.describe_workflow),
        Route("GET", "/workflows/by-hash/{digest}", definitions.get_definition_by_hash),
        Route("GET", "/workflows/{name}/versions/{version}", definitions.get_definition_version),
        Route("POST", "/dsl_to_json", definitions.convert_dsl),
    ],
    "schedules": [
        Route("POST", "/schedules", schedules.create_schedule, 201),
        Route("GET", "/schedules", schedules.list_schedules),
        Route("GET", "/workflows/schedules", schedules.list_schedules),
        Route("GET", "/schedules/{schedule:path}/history", schedules.get_schedule_history),
        Route("GET", "/schedules/{schedule:path}", schedules.get_schedule),
        Route("PATCH", "/schedules/{schedule:path}", schedules.change_schedule),
        Route("DELETE", "/schedules/{schedule:path}", schedules.delete_schedule),
        Route("POST", "/workflows/schedules/{schedule:path}/cancel", schedules.delete_schedule),
    ],
    "runs": [
        Route("GET", "/workflows", runs.list_runs),
        Route("GET", "/workflows/{run_id}", runs.get_run),
        Route("DELETE", "/workflows/{run_id}", runs.delete_run),
        Route("POST", "/workflows/{run_id}/pause", runs.pause_run),
        Route("POST", "/workflows/{run_id}/resume", runs.resume_run),
        Route("POST", "/workflows/{run_id}/cancel", runs.cancel_run),
        Route("POST", "/workflows/{run_id}/retry", runs.retry_run),
        Route("POST", "/workflows/{run_id}/fork", runs.fork_run),
    ],
    "overview": [
        Route("GET", "/attention", overview.get_attention),
        Route("GET", "/activity", overview.get_activity),
    ],
    "queues": [Route("GET", "/queues", queues.list_queues)],
    "events": [
        Route("GET", "/workflows/{run_id}/events", events.list_events),
        Route("GET", "/workflows/{run_id}/events/stream", stream.stream_events, 200, 204),
        Route("GET", "/workflows/{run_id}/query", events.query_run),
    ],
    "steps": [
        Route("GET", "/workflows/{run_id}/steps", steps.list_steps),
        Route("POST", "/workflows/{run_id}/steps/{step:path}/resolve", steps.resolve_step),
        Route("GET", "/workflows/{run_id}/steps/{step:path}", steps.get_step),
        Route("GET", "/workflows/{run_id}/trace", steps.get_trace),
    ],
    "approvals": [
        Route("GET", "/approvals", approvals.list_approvals),
        Route("GET", "/approvals/{key}", approvals.get_approval),
        Route("POST", "/approvals/{key}/approve", approvals.approve),
        Route("POST", "/approvals/{key}/reject", approvals.reject),
    ],
    "tenant": [
        Route("POST", "/workflows/{run_id}/tokens", credentials.issue_run_token, 201),
        Route("GET", "/me", credentials.get_own_token),
        Route("GET", "/tokens", credentials.list_tokens),
        Route("DELETE", "/tokens/{token_id}", credentials.revoke_token),
        Route("GET", "/secrets", credentials.list_secrets),
        Route("PUT", "/secrets/{name:path}", credentials.set_secret),
        Route("DELETE", "/secrets/{name:path}", credentials.delete_secret),
        Route("GET", "/usage", usage.get_usage),
    ],
    "users": [
        Route("POST", "/users/{user_id}/tokens", credentials.issue_user_token, 201),
        Route("DELETE", "/users/{user_id}", users.erase_user),
        Route("GET", "/users/{user_id}/limits", usage.get_limits),
        Route("PUT", "/users/{user_id}/limits", usage.set_limits),
        Route("GET", "/user-limits", usage.get_default_limits),
        Route("PUT", "/user-limits", usage.set_default_limits),
        Route("GET", "/users/{user_id}/memories", memories.list_memories),
        Route("DELETE", "/users/{user_id}/memories", memories.delete_memories),
        Route("PUT", "/users/{user_id}/memories/{key:path}", memories.set_memory),
        Route("DELETE", "/users/{user_id}/memories/{key:path}", memories.delete_memory),
    ],
    "files": [
        Route("POST", "/files", files.upload_file, 201),
        Route("GET", "/files/{file_id}", files.download_file),
        Route("DELETE", "/files/{file_id}", delete_file),
    ],
    "schema": [Route("GET", "/definition.schema.json", adapters.get_definition_schema)],
    "server": [
        Route("GET", "/health", health.get_health),
        Route("GET", "/version", adapters.get_version),
        Route("GET", "/openapi.json", get_openapi),
    ],
    "agui": [
        Route("POST", "/agui/{name}", ag_ui.talk_in_thread),
        Route("POST", "/workflows/{run_id}/agui", ag_ui.talk_to_run),
    ],
    "ai-sdk": [
        Route("POST", "/ai-sdk/{name}", ai_sdk.chat),
        Route("GET", "/ai-sdk/{name}/{thread:path}/stream", ai_sdk.resume, 200, 204),
        Route("GET", "/ai-sdk/{name}/{thread:path}/messages", ai_sdk.get_messages),
        Route("POST", "/ai-sdk/{name}/{thread:path}/stop", ai_sdk.stop),
    ],
    "webhooks": [
        Route("PUT", "/webhooks/{name}", adapters.put_webhook),
        Route("GET", "/webhooks", webhooks.list_webhooks),
        Route("PATCH", "/webhooks/{name}", webhooks.change_webhook),
        Route("DELETE", "/webhooks/{name}", webhooks.delete_webhook),
        Route("GET", "/webhooks/{name}/deliveries", webhooks.list_deliveries),
        Route("POST", "/webhooks/{name}/retry", webhooks.retry_deliveries),
        Route("POST", "/hooks/{webhook_id}", adapters.receive_webhook, 202),
    ],
    "highway": [
        Route("GET", "/agent-runs", usage.list_agent_runs),
        Route("POST", "/artifacts", definitions.upload_artifact),
    ],
}
