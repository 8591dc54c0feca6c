"""Checks what a chat's messages refer to, before they are logged: files, tools and their calls."""

from highway_engine.agents.history import INITIAL_MESSAGES, parse_initial_messages
from highway_engine.chat.client_tools import parse_client_results
from highway_engine.chat.events import ClientToolRequested, MessageCompleted
from highway_engine.chat.protocol import (
    CLIENT_TOOL_RESULTS,
    LAST,
    REGENERATE,
    USER_MESSAGE,
    MessageKey,
    are_file_ids,
    parse_attachments,
    parse_regenerate,
    parse_user_message,
)
from highway_engine.core.errors import Forbidden, NotFound
from highway_engine.core.json_schema import check_schema
from highway_engine.core.values import Json, JsonObject
from highway_engine.service.context import RequestContext
from highway_engine.service.visibility import file_reader
from highway_engine.store.files.catalog import StoredFile
from highway_engine.store.files.contents import no_such_file


async def checked_payload(ctx: RequestContext, run_id: str, name: str, payload: Json) -> Json:
    """The payload to log for a signal or an update. The caller has authorized the request."""
    if name == CLIENT_TOOL_RESULTS:
        await _check_results(ctx, run_id, payload)
    if name == REGENERATE:
        regenerate = parse_regenerate(payload)
        await _check_message_exists(ctx, run_id, regenerate.message_id)
        for tool in regenerate.client_tools or ():
            check_schema(tool.parameters or {})
    if name != USER_MESSAGE or not isinstance(payload, dict):
        return payload
    if file_ids := parse_attachments(payload.get("attachments")):
        await ctx.store.runs.get(ctx.tenant_id, run_id)
        await _check_readable(ctx, file_ids)
    payload = await ctx.store.files.attach_to_message(ctx.tenant_id, run_id, name, payload)
    if payload.get("replaces") is not None:
        await _check_message_exists(ctx, run_id, parse_user_message(payload).replaces)
    if payload.get("client_tools"):
        for tool in parse_user_message(payload).client_tools:
            check_schema(tool.parameters or {})
    return payload


async def check_first_message(ctx: RequestContext, inputs: JsonObject, user_id: str | None) -> None:
    """Refuse a history or files that the run could not use.

    Another workflow may mean anything by the input `attachments`.
    """
    if inputs.get(INITIAL_MESSAGES) is not None:
        if ctx.principal.is_scoped:  # they could put words in the mouth of the agent or a tool
            raise Forbidden(f"A user's token cannot start a chat with `{INITIAL_MESSAGES}`.")
        parse_initial_messages(inputs[INITIAL_MESSAGES])
    file_ids = inputs.get("attachments")
    if are_file_ids(file_ids) and (ctx.principal.is_scoped or "message" in inputs):
        for file in await _check_readable(ctx, parse_attachments(file_ids)):
            if file.user_id not in (None, user_id):
                raise no_such_file(file.attachment.file_id)


async def _check_message_exists(ctx: RequestContext, run_id: str, key: MessageKey | None) -> None:
    """Going back stops the turn under way, which a mistyped id should not."""
    if key is None or key == LAST:
        return
    await ctx.store.runs.get(ctx.tenant_id, run_id)
    if isinstance(key, int):
        exists = any(each.name == USER_MESSAGE for each in await ctx.store.events.at(run_id, [key]))
    else:
        events = await ctx.store.events.with_name(run_id, key)
        exists = any(event.type == MessageCompleted.type for event in events)
    if not exists:
        raise NotFound(f"The chat has no message {key!r}.")


async def _check_readable(ctx: RequestContext, file_ids: list[str]) -> list[StoredFile]:
    files = await ctx.store.files.find(file_reader(ctx.principal), file_ids)
    if missing := set(file_ids) - {file.attachment.file_id for file in files}:
        raise no_such_file(min(missing))
    return files


async def _check_results(ctx: RequestContext, run_id: str, payload: Json) -> None:
    results = parse_client_results(payload)
    await ctx.store.runs.get(ctx.tenant_id, run_id)
    for call_id in {result.tool_call_id for result in results}:
        events = await ctx.store.events.with_name(run_id, call_id)
        if not any(event.type == ClientToolRequested.type for event in events):
            raise NotFound(f"The chat has asked its client for no call {call_id!r:.80}.")
