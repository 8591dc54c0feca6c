"""Files in users' messages and tools' results, from the upload to the model's request."""

import base64
import json

import pytest

from highway_engine import Agent, LimitExceeded, Registry
from highway_engine.testing import LocalEngine, ScriptedModel
from tests.agents.stage import Chat, definition
from tests.files.samples import PDF, png, upload
from tests.rig.api import Api, data
from tests.rig.bookings import Answer
from tests.rig.model import Call, Fail

OPENAI = {"model": "openai/scripted"}


@pytest.fixture(autouse=True)
def vision(model):
    model.models["scripted"].append("vision")


def times_sent(content, request):
    return json.dumps(request.body).count(base64.b64encode(content).decode())


def files_of(chat, role):
    return [f for m in chat.query("history") if m["role"] == role for f in m.get("attachments", ())]


@pytest.mark.parametrize("provider", ["ollama", "openai"])
def test_an_image_reaches_the_model_on_each_turn_and_stays_out_of_the_log(stage, model, provider):
    model.script("A dot.", "Still a dot.")
    image = png(provider, 700_000)
    chat, file_id = (
        stage.chat(model=f"{provider}/scripted"),
        upload(stage.api, image, name="dot.png"),
    )
    assert chat.say("", attachments=[file_id]) == "A dot."
    stage.kill_and_replace_worker()
    assert chat.say("And now?") == "Still a dot."
    assert [times_sent(image, request) for request in model.requests] == [1, 1]
    assert files_of(chat, "user") == [
        {"file_id": file_id, "media_type": "image/png", "name": "dot.png", "size": len(image)}
    ]
    assert len(json.dumps(chat.events())) < 20_000


@pytest.mark.parametrize("workflow", ["equipped", definition()], ids=["python", "definition"])
def test_a_runs_first_message_takes_files(stage, model, workflow):
    model.script("Read.")
    notes = upload(stage.api, "Grüße\r\naus Köln".encode(), "", name="notes.txt")
    chat = stage.start(workflow, message="Read.", attachments=[notes, upload(stage.api, png())])
    assert chat.turn(1) == "answered"
    assert "\nGrüße\naus Köln\n" in model.requests[0].messages[-1]["content"]
    assert times_sent(png(), model.requests[0]) == 1


def test_a_text_too_long_for_the_window_is_clipped(stage, model):
    model.script("Long.", "Fine.", "Fine.")
    chat, log = (
        stage.chat(context_tokens=2000),
        upload(stage.api, b"a line\n" * 400_000, "text/plain"),
    )
    assert chat.say("Read.", attachments=[log]) == "Long."
    assert len(json.dumps(model.requests[0].body)) < 8000
    assert "bytes are left out" in model.requests[0].messages[-1]["content"]
    assert chat.say("Thanks.") == "Fine."


@pytest.mark.parametrize("case", ["no vision", "no place for it", "the server refuses"])
def test_a_model_that_cannot_read_a_file_is_a_clear_error_and_the_chat_goes_on(stage, model, case):
    content, fields = (PDF if case == "no place for it" else png()), {}
    if case == "no vision":
        model.models["scripted"].remove("vision")
    elif case == "the server refuses":
        fields = OPENAI
    refusal = Fail(400, "scripted is not a multimodal model")
    model.respond = lambda request: refusal if times_sent(content, request) else "Go on."
    chat = stage.chat(**fields)
    error = chat.send("See.", attachments=[upload(stage.api, content, name="scan")])["error"]
    assert error["code"] == "files_unsupported"
    assert "/scripted cannot read 'scan'" in error["message"]
    page = Chat(Api(stage.cluster.url, chat.do("tokens")["token"]), chat.id)
    assert "cannot read that file" in page.query("history")[-1]["content"]
    before = len(model.requests)
    assert chat.say("Never mind.") == "Go on."
    assert len(model.requests) == before + 1


def test_a_fork_keeps_the_files_of_its_original(stage, model):
    model.respond = lambda request: "A dot."
    original = stage.chat()
    original.say("See.", attachments=[upload(stage.api, png("forked"))])
    step = next(s for s in original.payloads("step_started") if s["kind"] == "model")
    fork = Chat(stage.api, original.do("fork", step_id=step["step_id"])["workflow_run_id"])
    stage.chats = [fork]
    original.do("cancel")
    original.ended()
    data(stage.api.delete(original.path))
    fork.turn(1)
    fork.say("Again.")
    assert times_sent(png("forked"), model.requests[-1]) == 1


def test_a_deleted_file_is_a_note(stage, model):
    model.script("A dot.", "Gone.")
    chat, file_id = stage.chat(), upload(stage.api, png("deleted"))
    chat.say("See.", attachments=[file_id])
    data(stage.api.delete(f"/files/{file_id}"))
    assert chat.say("And now?") == "Gone."
    assert "has been deleted" in model.requests[1].messages[1]["content"]


@pytest.mark.parametrize("attachments", ["a", ["a"], [{"file_id": "a"}], {"a": 1}])
def test_attachments_that_are_no_ids_are_refused(stage, attachments):
    chat, payload = stage.chat(), {"message": "See.", "attachments": attachments}
    chat.wait_event("chat_started")
    response = chat.post("/updates", update_name="user_message", update_payload=payload)
    assert (response.status_code, chat.events("update_received")) == (400, [])


def test_a_python_tool_returns_files(stage, model):
    model.script(Call("draw_chart", {"seed": 5}), Call("make_report", {}), "Here.")
    chat = stage.start("equipped")
    assert chat.say("Report.") == "Here."
    chart, table, archive = files_of(chat, "tool")
    assert stage.cluster.client().download(chart["file_id"]) == png(5)
    assert times_sent(png(5), model.requests[1]) == 1
    result = model.requests[2].messages[-1]["content"]
    assert f"{table['file_id']}]\na;ü\n" in result
    assert f"{archive['file_id']}, is of a kind that you cannot read" in result


def test_an_http_tool_returns_a_file_that_a_model_without_vision_is_told_of(stage, model, searches):
    image = png("http", 9_000_000)  # more than a response that is no file may have
    searches.respond = lambda request: Answer(body=image, headers={"content-type": "image/png"})
    tool = searches.tool("Map", confirm=False, parameters={"type": "object", "properties": {}})
    refusal = Fail(400, "image input is not supported")
    model.script(Call("Map", {}), refusal, "It is attached.")
    chat = stage.chat(tool, **OPENAI)
    assert chat.say("A map, please.") == "It is attached."
    assert [times_sent(image, request) for request in model.requests] == [0, 1, 0]
    assert [m["role"] for m in model.requests[1].body["messages"][-2:]] == ["tool", "user"]
    assert [file["size"] for file in files_of(chat, "tool")] == [len(image)]


def test_a_tool_reads_only_its_conversations_files_and_a_sub_agent_those_named(stage, model):
    own, other = upload(stage.api, png("own")), upload(stage.api, png("other"))
    model.script(
        Call("measure_file", {"file_id": own}),
        Call("measure_file", {"file_id": other}),
        Call("equipped_helper", {"task": f"Compare {own} and {other}."}),
        "A dot.",
        "Done.",
    )
    stage.start("equipped").say("Measure it.", attachments=[own])
    assert model.requests[1].messages[-1]["content"] == str(len(png("own")))
    assert "not_found" in model.requests[2].messages[-1]["content"]
    assert [times_sent(png(name), model.requests[3]) for name in ("own", "other")] == [1, 0]


def test_a_value_that_is_read_from_an_image_is_not_taken_for_made_up(
    stage, model, search, searches
):
    model.script(Call("Search", {"city": "Tromsø"}), "Found.")
    stage.chat(search).say("Flights to this city.", attachments=[upload(stage.api, png())])
    assert searches.count == 1


def test_the_command_line_sends_and_fetches_files(stage, model, tmp_path):
    model.script("A dot.")
    (path := tmp_path / "dot.png").write_bytes(png("cli"))
    chat, home = stage.chat(), {"XDG_CONFIG_HOME": str(tmp_path)}
    sent = stage.cluster.hwe("chat", "--run", chat.id, "send", "--attach", path, "See.", env=home)
    assert sent.stdout == "A dot.\n", sent.stderr
    (file,) = files_of(chat, "user")
    assert stage.cluster.hwe("files", "upload", path).stdout == f"{file['file_id']}\n"
    stage.cluster.hwe("files", "download", file["file_id"], tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == png("cli")


def test_a_scripted_model_in_a_users_test_sees_the_files():
    model, registry = ScriptedModel("A dot."), Registry()
    Agent("viewer", registry=registry)
    with LocalEngine(registry=registry, model=model) as engine:
        chat = engine.client.start_chat("viewer")
        chat.send("See.", attachments=[engine.client.upload(png()).file_id])
        with pytest.raises(LimitExceeded, match="HWE_MAX_FILE_BYTES"):
            engine.client.upload(bytes(30_000_000))
    assert times_sent(png(), model.requests[0]) == 1
