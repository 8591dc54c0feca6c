"""Threads and turns, for chat protocols whose requests repeat the conversation so far."""

from contextlib import suppress
from enum import Enum, auto

import msgspec

from highway_engine.chat.client_tools import MAX_RESULTS_BYTES, ClientToolResult
from highway_engine.chat.events import ChatRewound, TurnEnded
from highway_engine.chat.protocol import (
    CLIENT_TOOL_RESULTS,
    REGENERATE,
    STOP,
    USER_MESSAGE,
    parse_user_message,
)
from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    LimitExceeded,
    NotFound,
    describe,
)
from highway_engine.core.events import LogEvent, SignalReceived, UpdateReceived, sent_event
from highway_engine.core.limits import MAX_BODY_BYTES, check_name
from highway_engine.core.values import JsonObject
from highway_engine.service.authorizer import Resource
from highway_engine.service.chat_messages import checked_payload
from highway_engine.service.context import RequestContext, requires, rule_of
from highway_engine.service.operations import approvals, messages
from highway_engine.service.operations.files import store_inline
from highway_engine.service.sent_messages import (
    KEY_PREFIX,
    MessageVersion,
    find_versions,
    message_key,
)
from highway_engine.service.turn_reader import TurnReader
from highway_engine.store.files.catalog import FileTooLarge
from highway_engine.store.runs.admission import run_id_for
from highway_engine.store.runs.queries import Run, no_such_run


class InlineFile(msgspec.Struct):
    data: str
    """Base64, or a `data:` URL."""
    media_type: str
    name: str = ""


class PostedMessage(msgspec.Struct):
    """A user's message in a request. It may have been sent before."""

    id: str
    text: str = ""
    files: list[InlineFile | str] = []
    """Each is the content, or the id of a stored file."""
    problem: str | None = None
    """Why it cannot be taken, if the protocol knows."""


class Regenerate(Enum):
    """Whether a request that ends with a known, unchanged message asks for a new reply."""

    NO = auto()
    YES = auto()
    IF_SEEN = auto()
    """A client that has not had the reply yet is taken to be reconnecting."""
    LAST = auto()
    """The request has no message, and means the latest."""


class TurnInput(msgspec.Struct, kw_only=True):
    messages: list[PostedMessage] = []
    """The user's messages at the end of the request."""
    previous_id: str | None = None
    """The user's message before those."""
    replaces_next: bool = False
    """The client has dropped the user's message that followed `previous_id`."""
    replaces_id: str | None = None
    """The client has dropped this message, which was its first."""
    regenerate: Regenerate = Regenerate.NO
    seen_seq: int | None = None
    """How far the client has followed the log, if it says."""
    request_id: str | None = None
    """If a protocol has one, a repeated request does not regenerate."""
    stops_turn: bool = False
    """The client has cut off the last reply, so a new message need not wait for its end."""
    answers: list[approvals.ApprovalAnswer] = []
    client_results: list[ClientToolResult] = []
    options: JsonObject = {}
    """More fields for the payload of each `user_message`."""


class _Update(msgspec.Struct):
    name: str
    payload: JsonObject
    key: str | None

    @property
    def rewinds(self) -> bool:
        return self.name == REGENERATE or "replaces" in self.payload


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.RUN)
async def begin_turn(ctx: RequestContext, run_id: str, sent: TurnInput) -> TurnReader:
    """Give a run what is new in a request. Repeating it is harmless."""
    return await _begin_turn(ctx, await ctx.store.runs.get(ctx.tenant_id, run_id), sent)


@requires(Permission.SUBMIT_WORKFLOWS, ChatPermission.START_CONVERSATION, on=Resource.USER)
async def begin_thread_turn(
    ctx: RequestContext, name: str, thread_id: str, sent: TurnInput
) -> TurnReader:
    """As `begin_turn`. If the thread is new, the workflow `name` is started for it."""
    ctx.check_permission(rule_of(begin_turn))
    run = await _find_thread(ctx, name, thread_id)
    if run is None:
        run_id, identity = _run_id(ctx, name, thread_id), ctx.principal.identity_for(name)
        run = await ctx.store.admission.start_by_name(
            ctx.engine.runtime, ctx.tenant_id, name, {}, run_id, identity
        )
    return await _begin_turn(ctx, run, sent)


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.USER)
async def read_thread(ctx: RequestContext, name: str, thread_id: str) -> TurnReader | None:
    """A reader at the thread's end that has read nothing yet, or None if there is no thread."""
    run = await _find_thread(ctx, name, thread_id)
    return await _reader_at_end(ctx, run) if run else None


@requires(Permission.SIGNAL_WORKFLOWS, ChatPermission.WRITE_CONVERSATION, on=Resource.USER)
async def stop_thread(ctx: RequestContext, name: str, thread_id: str) -> str | None:
    """Cut the thread's current turn short, if there is one, and return the id of its run."""
    if (run := await _find_thread(ctx, name, thread_id)) and not run.has_ended:
        await _stop(ctx, run.info.id, None)
    return run.info.id if run else None


def _run_id(ctx: RequestContext, name: str, thread_id: str) -> str:
    """Each user's thread ids are their own."""
    key = f"{KEY_PREFIX}{name}\n{check_name('The id of a thread', thread_id)}"
    return run_id_for(ctx.tenant_id, key, ctx.principal.user_id)


async def _find_thread(ctx: RequestContext, name: str, thread_id: str) -> Run | None:
    try:
        run = await ctx.store.runs.get(ctx.tenant_id, _run_id(ctx, name, thread_id))
    except NotFound:
        return None
    if ctx.principal.is_scoped and not ctx.principal.owns(run.info):
        raise no_such_run(run.info.id)
    return run


async def _reader_at_end(ctx: RequestContext, run: Run) -> TurnReader:
    return await TurnReader.at(ctx, run.info.id, run.last_seq)


async def _begin_turn(ctx: RequestContext, run: Run, sent: TurnInput) -> TurnReader:
    run_id, turn = run.info.id, None
    if sent.messages or sent.client_results or sent.regenerate is Regenerate.LAST:
        ctx.check_permission(rule_of(messages.send_update))
    updates = await _new_updates(ctx, run, sent)
    rewinds = any(update.rewinds for update in updates)  # which withdraws all that is open
    if not updates or ((sent.answers or sent.client_results) and not rewinds):
        turn = await _reader_at_end(ctx, run)
        await turn.recall_from(sent.messages[-1].id if sent.messages else sent.previous_id)
        await _decide(ctx, turn, sent.answers, has_message=bool(updates))
        waiting = turn.conversation.client_calls
        if results := [each for each in sent.client_results if each.tool_call_id in waiting]:
            updates.insert(0, _results_update(results))
    elif sent.stops_turn and not rewinds:
        await _stop(ctx, run_id, f"{updates[0].key}\nstop")
    for update in updates:
        event = sent_event(UpdateReceived.type, update.name, update.payload)
        stored = await ctx.service.send(ctx.tenant_id, run_id, event, update.key)
        turn = turn or await TurnReader.after(ctx, run_id, stored, just_written=stored is event)
        turn.expect_reply(stored, rewinds=update.rewinds)
    assert turn
    return turn


async def _stop(ctx: RequestContext, run_id: str, key: str | None) -> LogEvent:
    stop = sent_event(SignalReceived.type, STOP, {})
    return await ctx.service.send(ctx.tenant_id, run_id, stop, key)


async def _decide(
    ctx: RequestContext,
    turn: TurnReader,
    answers: list[approvals.ApprovalAnswer],
    *,
    has_message: bool,
) -> None:
    """A client repeats an answer that came too late, which must not hold up its next message."""
    is_decided = False
    for answer in answers:
        try:
            is_decided |= await approvals.answer_once(ctx, turn.run_id, answer)
        except (Conflict, Forbidden, NotFound) as error:
            if not has_message and not isinstance(error, Conflict):
                raise
            turn.refusal = None if has_message else describe(error)
    if is_decided:
        turn.expect((await ctx.store.runs.get(ctx.tenant_id, turn.run_id)).last_seq)


async def _new_updates(ctx: RequestContext, run: Run, sent: TurnInput) -> list[_Update]:
    """What the request's messages ask for: new messages, an edit, a new reply, or nothing."""
    if not sent.messages:
        is_asked = sent.regenerate is Regenerate.LAST
        return [_Update(REGENERATE, {}, _regenerate_key(sent))] if is_asked else []
    run_id, (*earlier, last) = run.info.id, sent.messages
    payload = await _payload(ctx, run_id, last, sent)
    if versions := await find_versions(ctx, run_id, last.id):
        latest = versions[-1]
        if (latest.text, latest.file_ids) != (last.text, payload.get("attachments", [])):
            edit = payload | {"replaces": latest.reference}
            return [_Update(USER_MESSAGE, edit, message_key(last.id, len(versions)))]
        if not await _asks_for_new_reply(ctx, run, last.id, latest, sent):
            return []
        again = {"message_id": latest.reference, "client_tools": payload.get("client_tools", [])}
        return [_Update(REGENERATE, again, _regenerate_key(sent))]
    updates, previous_id = [_Update(USER_MESSAGE, payload, message_key(last.id, 0))], None
    for message in reversed(earlier):
        if await find_versions(ctx, run_id, message.id):
            previous_id = message.id
            break
        with suppress(InvalidInput):  # an earlier request has reported this refusal
            payload = await _payload(ctx, run_id, message, sent)
            updates.insert(0, _Update(USER_MESSAGE, payload, message_key(message.id, 0)))
    if dropped := await _dropped_message(ctx, run, previous_id or sent.previous_id, sent):
        updates[0].payload["replaces"] = dropped
    return updates


async def _payload(
    ctx: RequestContext, run_id: str, message: PostedMessage, sent: TurnInput
) -> JsonObject:
    if message.problem:
        raise InvalidInput(message.problem)
    if not (message.text.strip() or message.files):
        raise InvalidInput("The message has no text and no file.")
    if _size(message.text) > MAX_BODY_BYTES:
        raise InvalidInput(f"The message is over the limit of {MAX_BODY_BYTES:,} bytes.")
    payload: JsonObject = {"message": message.text, "id": check_name("A message's id", message.id)}
    payload |= sent.options | ({"request_id": sent.request_id} if sent.request_id else {})
    file_ids = [await _file_id(ctx, run_id, file) for file in message.files]
    payload |= {"attachments": file_ids} if file_ids else {}
    try:
        checked: JsonObject = await checked_payload(ctx, run_id, USER_MESSAGE, payload)
    except NotFound as error:  # of a file; a 404 would say that the thread is missing
        raise InvalidInput(str(error)) from None
    parse_user_message(checked)
    return checked


async def _file_id(ctx: RequestContext, run_id: str, file: InlineFile | str) -> str:
    if isinstance(file, str):
        return file
    try:
        return (await store_inline(ctx, run_id, file.data, file.media_type, file.name)).file_id
    except (FileTooLarge, LimitExceeded) as error:  # the message comes again with the next one
        raise InvalidInput(str(error)) from None


def _results_update(results: list[ClientToolResult]) -> _Update:
    """A client cannot take a result back, so one that is too large fails its call."""
    if _size({"results": results}) > MAX_RESULTS_BYTES:
        limit = MAX_RESULTS_BYTES // len(results) - len('{"results":[]}')
        error = f"The result is over the limit of {limit:,} bytes."
        results = [
            ClientToolResult(each.tool_call_id, error=error) if _size(each) > limit else each
            for each in results
        ]
    return _Update(CLIENT_TOOL_RESULTS, {"results": results}, None)


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _regenerate_key(sent: TurnInput) -> str | None:
    return sent.request_id and f"{KEY_PREFIX}\n{REGENERATE}\n{sent.request_id}"


async def _asks_for_new_reply(
    ctx: RequestContext, run: Run, message_id: str, version: MessageVersion, sent: TurnInput
) -> bool:
    if sent.regenerate is Regenerate.NO or run.has_ended:
        return False
    if key := _regenerate_key(sent):
        repeated = await ctx.store.control.was_sent(run.info.id, key)
        if repeated or sent.request_id == version.request_id:
            return False
    if sent.seen_seq is not None:
        types = TurnEnded.type, ChatRewound.type
        latest = await ctx.store.events.last_before(run.info.id, run.last_seq + 1, types)
        if latest and latest.seq > sent.seen_seq:
            return False
    if sent.regenerate is Regenerate.YES:
        return True
    turn = await _reader_at_end(ctx, run)
    await turn.recall_from(message_id)
    conversation = turn.conversation
    is_open = conversation.is_busy or conversation.waits_for_user
    if conversation.user_message_ids()[-1:] != [message_id]:
        return True
    return not (is_open or (sent.seen_seq is None and await turn.was_cut_off()))


async def _dropped_message(
    ctx: RequestContext, run: Run, previous_id: str | None, sent: TurnInput
) -> str | None:
    """The `message_id` of the user's message in whose place the client has put a new one."""
    if not (sent.replaces_next if previous_id else sent.replaces_id):
        return None
    turn = await _reader_at_end(ctx, run)
    await turn.recall_from(previous_id or sent.replaces_id)
    if previous_id:
        later = turn.conversation.messages_after(previous_id) or []
    else:
        later = [m for m in turn.conversation.messages.values() if m.public_id == sent.replaces_id]
    return next((message.id for message in later if message.role == "user"), None)
