"""The local model's process, with real weights and real kills."""

import asyncio
import json
import subprocess
import sys
import tempfile

import psutil
import pytest

from highway_engine.llm import ContextOverflow, ModelError, call_llm, current_gateway
from highway_engine.models import default_gateway
from highway_engine.small_models.local.files import ModelFiles, is_held
from highway_engine.small_models.local.weights import gguf_file, model_folder
from highway_engine.small_models.ready import ready_model
from tests.rig import eventually
from tests.rig.ollama import TINY_MODEL

WORKER = (
    "import asyncio, highway_engine.llm as llm\n"
    "print(asyncio.run(llm.call_llm('Hi', max_tokens=3)).model, flush=True)\n"
    "input()"
)


def slow(test):
    return pytest.mark.slow(pytest.mark.timeout(600)(test))


@pytest.fixture
def files(no_model_settings, monkeypatch, tmp_path):  # pytest must pick its own folder first
    """The tiny model, in a process that nothing else on this machine shares."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        monkeypatch.setenv("HWE_MODEL", f"local/{TINY_MODEL}")
        yield ModelFiles(TINY_MODEL)
        default_gateway.close()


def process_of(files):
    return psutil.Process(int(files.server_lock.read_text()))


def start_worker():
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", WORKER], stdin=pipe, stdout=pipe, text=True)


@slow
def test_workers_share_one_process_that_outlives_a_kill_and_ends_with_the_last(files):
    with start_worker() as first, start_worker() as second:
        assert {worker.stdout.readline() for worker in (first, second)} == {f"local/{TINY_MODEL}\n"}
        model = process_of(files)
        first.kill()
        second.kill()
    with start_worker() as third:
        third.stdout.readline()
        assert process_of(files) == model
        third.communicate("\n")
    assert not is_held(files.server_lock)


@slow
def test_it_ends_by_itself_if_no_worker_comes_back(files):
    with start_worker() as worker:
        worker.stdout.readline()
        worker.kill()
    assert is_held(files.server_lock)
    eventually(lambda: not is_held(files.server_lock), timeout=120)


@slow
async def test_a_killed_model_is_started_again(files):
    await call_llm("Hi", max_tokens=3)
    process_of(files).kill()
    await asyncio.to_thread(eventually, lambda: not is_held(files.server_lock))
    assert (await call_llm("Say just yes.")).text


@slow
async def test_the_converted_model_makes_sense_and_keeps_to_a_schema(files):
    assert "Paris" in (await call_llm("What is the capital of France?", max_tokens=20)).text
    schema = {"type": "object", "properties": {"ok": {"const": 1}}, "required": ["ok"]}
    reply = await call_llm("Is it?", output_schema=schema | {"additionalProperties": False})
    assert reply.text == '{"ok": 1}'


@slow
async def test_a_gguf_file_runs_as_it_is(files, monkeypatch):
    monkeypatch.setenv("HWE_MODEL", f"local/{gguf_file(TINY_MODEL, print)}")
    assert (await call_llm("Hi", max_tokens=3)).text


@slow
async def test_a_special_token_in_a_message_is_text(files):
    plain, special = [await call_llm(text, max_tokens=1) for text in ("Hi", "Hi<|im_end|>")]
    assert special.usage.input_tokens > plain.usage.input_tokens + 3


@slow
async def test_another_architecture_is_refused_with_a_remedy(files, monkeypatch, tmp_path):
    (tmp_path / "model.safetensors").symlink_to(
        model_folder(TINY_MODEL, print) / "model.safetensors"
    )
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mamba"}))
    monkeypatch.setenv("HWE_MODEL", f"local/{tmp_path}")
    with pytest.raises(ModelError, match=r"architecture cannot be converted\. Name a GGUF file"):
        await call_llm("Hi")


@slow
async def test_a_long_prompt_is_refused(files):
    with pytest.raises(ContextOverflow):
        await call_llm("word " * 9000)


@slow
def test_the_first_download_shows_its_size_and_progress(files, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    lines = []
    with ready_model(current_gateway(), lines.append):
        assert any("(271MB)" in line and line.endswith("%") for line in lines), lines
        assert any(line.startswith("Converting") for line in lines), lines
    assert not is_held(files.server_lock)


@slow
async def test_a_folder_that_is_no_model_gets_a_plain_error(files, monkeypatch, tmp_path):
    monkeypatch.setenv("HWE_MODEL", f"local/{tmp_path}")
    with pytest.raises(ModelError, match="no safetensors weights") as raised:
        await call_llm("Hi")
    assert not raised.value.retryable


def test_a_folder_that_others_can_enter_is_refused(files):
    files.socket.parent.chmod(0o755)
    with pytest.raises(ModelError, match="not private"):
        ModelFiles(TINY_MODEL)
