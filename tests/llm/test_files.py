"""How files reach each provider, and what happens if it cannot read them."""

import base64
import json
from types import SimpleNamespace
from uuid import uuid4

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine import Attachment, File
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import EngineContext, RunningStep, running_step
from highway_engine.llm import ChatMessage, FilesUnsupported, ModelRequest, ToolSchema
from highway_engine.llm.files import MAX_SENT_BYTES, with_sendable_files
from highway_engine.llm.providers.placeholders import placeholder, with_files
from highway_engine.models import default_gateway
from tests.files.samples import PDF, png
from tests.rig.vendors import VENDORS, VendorServer

pytestmark = pytest.mark.usefixtures("only_loopback")

CLOCK = [ToolSchema("Clock", "Tell the time.", {"properties": {"zone": {"type": "string"}}})]
NO_PDF = ("azure", "qwen")  # their Chat Completions have no place for one


class Shelf(dict):
    """A run's files."""

    piece = 7

    def add(self, data, media_type):
        self[file_id := str(uuid4())] = data
        return Attachment(file_id, media_type, "a", len(data))

    async def stream(self, file_id):
        for start in range(0, len(self[file_id]), self.piece):
            yield self[file_id][start : start + self.piece]

    async def read(self, file_id):
        return File(self[file_id])


def enter_step():
    shelf, run = Shelf(), RunInfo(str(uuid4()), "acme", "test")
    running_step.set(
        RunningStep(run, "a:1", 1, SimpleNamespace(files=shelf), None, EngineContext())
    )
    return shelf


@pytest.fixture
def vendor(provider, monkeypatch, tmp_path):
    with VendorServer(provider) as server:
        for name, value in server.env(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield server


def ask(*messages):
    return default_gateway().route().model.generate(ModelRequest(messages, CLOCK))


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize("provider", VENDORS)
async def test_a_users_image_and_a_tools_reach_the_provider(vendor):
    shelf = enter_step()
    question = ChatMessage("user", "Time?", attachments=[shelf.add(png(1), "image/png")])
    reply = await ask(question)
    dial = [shelf.add(png(2), "image/png")]
    result = ChatMessage("tool", "{}", tool_call_id=reply.tool_calls[0].id, attachments=dial)
    assert (await ask(question, reply.message, result)).text == "Noon."
    sent = json.dumps(vendor.bodies[-1])
    assert (sent.count(encoded(png(1))), sent.count(encoded(png(2)))) == (1, 1)


@pytest.mark.parametrize("provider", VENDORS)
async def test_a_pdf_reaches_the_provider_or_is_a_clear_error(vendor):
    question = ChatMessage("user", attachments=[enter_step().add(PDF, "application/pdf")])
    if vendor.provider in NO_PDF:
        with pytest.raises(FilesUnsupported, match=r"cannot read 'a' \(application/pdf\)"):
            await ask(question)
    else:
        await ask(question)
        assert encoded(PDF) in json.dumps(vendor.bodies[-1])


@given(st.lists(st.binary(min_size=1, max_size=40), max_size=4), st.integers(1, 9))
async def test_a_streamed_body_is_what_it_would_have_been_whole(contents, piece):
    shelf = enter_step()
    shelf.piece = piece
    body = {"ü": [placeholder(shelf.add(data, "image/png")) for data in contents]}
    request = with_files(httpx2.Request("POST", "http://127.0.0.1", json=body))
    sent = await request.aread()
    assert json.loads(sent) == {"ü": [encoded(data) for data in contents]}
    assert int(request.headers["content-length"]) == len(sent)


def test_older_files_make_room_for_newer_ones():
    old, new = (Attachment(name, "image/png", name, MAX_SENT_BYTES - 1) for name in ("old", "new"))
    first, second = (ChatMessage("user", "See.", attachments=[file]) for file in (old, new))
    sent = with_sendable_files([first, ChatMessage("assistant", "Ok."), second], "m", bool)
    assert [message.attachments for message in sent] == [[], [], [new]]
    assert "'old' (image/png), with file_id old, is no longer shown" in sent[0].content
