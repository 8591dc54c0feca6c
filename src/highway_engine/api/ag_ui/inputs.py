"""Reads what an AG-UI request may have that is new."""

from contextlib import suppress
from typing import TypeVar

from ag_ui import core as ag_ui
from pydantic import BaseModel, ValidationError

from highway_engine.api.ag_ui.schema import AguiInput
from highway_engine.api.turns import message_options, newest_first
from highway_engine.chat.client_tools import ClientToolResult
from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import check_name
from highway_engine.core.values import Json
from highway_engine.schemas.approvals import Consent
from highway_engine.service.inputs import convert, parse_json
from highway_engine.service.operations.approvals import ApprovalAnswer
from highway_engine.service.operations.conversation import (
    InlineFile,
    PostedMessage,
    Regenerate,
    TurnInput,
)

M = TypeVar("M", bound=BaseModel)


class _Answer(Consent, kw_only=True):
    approved: bool


def read_input(request: AguiInput) -> TurnInput:
    resume = [_validate(ag_ui.ResumeEntry, entry) for entry in request.resume or ()]
    tools = [_validate(ag_ui.Tool, tool) for tool in request.tools or ()]
    props = request.forwarded_props if isinstance(request.forwarded_props, dict) else {}
    bookmark = request.bookmark
    sent = TurnInput(
        regenerate=_regenerate(resume, bookmark.seq),
        seen_seq=bookmark.seq,
        request_id=check_name("runId", request.run_id) if request.run_id else None,
        answers=[_answer(entry) for entry in resume],
        options=message_options(
            [tool.model_dump(include={"name", "description", "parameters"}) for tool in tools],
            props.get("timezone"),
        ),
    )
    is_at_end = True  # past the end come the assistant's last message, and all before it
    for envelope, data in newest_first(request.messages):
        is_at_end &= envelope.role != "assistant"
        if envelope.role == "user":
            if not is_at_end or sent.client_results:
                sent.previous_id = envelope.id
                break
            sent.messages.insert(0, _user_message(envelope.id, parse_json(data)))
        elif envelope.role == "tool" and is_at_end:
            sent.client_results.append(_result(_validate(ag_ui.ToolMessage, parse_json(data))))
    if sent.messages and sent.previous_id:
        sent.replaces_next = _has_dropped(request, bookmark.last_message_id)
    elif sent.messages and is_at_end and _has_dropped(request, bookmark.first_message_id):
        sent.replaces_id = bookmark.first_message_id
    return sent


def _regenerate(resume: list[ag_ui.ResumeEntry], seen_seq: int | None) -> Regenerate:
    """The protocol has no word for it: the client drops the reply, and asks for another run.

    A client with open interrupts must cancel them to do so. If it keeps no state, it may not keep
    replies either, and cancelling only rejects.
    """
    if not resume:
        return Regenerate.IF_SEEN
    is_cancelled = all(entry.status == "cancelled" for entry in resume)
    return Regenerate.YES if is_cancelled and seen_seq is not None else Regenerate.NO


def _has_dropped(request: AguiInput, had: str | None) -> bool:
    """This tells an edit under a new id from a page that merely lacks another page's messages."""
    return bool(had) and all(envelope.id != had for envelope, _ in newest_first(request.messages))


def _user_message(message_id: str, value: Json) -> PostedMessage:
    try:
        content = _validate(ag_ui.UserMessage, value).content
        if isinstance(content, str):
            return PostedMessage(message_id, content)
        texts = [part.text for part in content if isinstance(part, ag_ui.TextPart)]
        files = [_file(part) for part in content if not isinstance(part, ag_ui.TextPart)]
    except InvalidInput as error:
        return PostedMessage(message_id, problem=str(error))
    return PostedMessage(message_id, "\n".join(texts), files)


def _file(
    part: ag_ui.ImagePart | ag_ui.AudioPart | ag_ui.VideoPart | ag_ui.DocumentPart,
) -> InlineFile | str:
    if isinstance(part.source, ag_ui.FileSource):
        return part.source.value
    name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    return InlineFile(part.source.value, part.source.mime_type or "", str(name or ""))


def _result(message: ag_ui.ToolMessage) -> ClientToolResult:
    if message.error:
        return ClientToolResult(message.tool_call_id, error=message.error)
    content = message.content
    if not isinstance(content, str):
        if not all(isinstance(part, ag_ui.TextPart) for part in content):
            error = "The client's result has a file, and only text can be taken."
            return ClientToolResult(message.tool_call_id, error=error)
        content = "\n".join(part.text for part in content if isinstance(part, ag_ui.TextPart))
    with suppress(InvalidInput):
        return ClientToolResult(message.tool_call_id, content and parse_json(content.encode()))
    return ClientToolResult(message.tool_call_id, content)


def _answer(entry: ag_ui.ResumeEntry) -> ApprovalAnswer:
    answer = _Answer(approved=False)
    if entry.status == "resolved":
        what = 'The payload of a resolved interrupt, such as {"approved": true},'
        answer = convert(entry.payload, _Answer, what)
    return ApprovalAnswer(entry.interrupt_id, answer.approved, answer)


def _validate(model: type[M], value: Json) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[-1]
        place = ".".join(map(str, fault["loc"]))
        raise InvalidInput(f"A {model.__name__} is wrong at {place}: {fault['msg']}.") from None
