"""The local model's process, with real weights and real kills."""

import asyncio
import subprocess
import sys
import tempfile

import psutil
import pytest

from highway_engine.llm import ContextOverflow, ModelError, call_llm, current_gateway
from highway_engine.models import default_gateway
from highway_engine.small_models.local.files import ModelFiles, is_held
from highway_engine.small_models.local.prefixes import BLOCKS_FOR_REPEATS, PrefixCache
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
@pytest.mark.long
async def test_memory_does_not_grow_with_the_number_of_calls(files):
    schema = {"type": "object", "properties": {"ok": {"const": 1}}, "required": ["ok"]}
    schema["additionalProperties"] = False

    async def ask(times):
        for number in range(times):
            await call_llm(f"{number}. Say just yes.", max_tokens=3)
            assert (await call_llm(f"{number}?", output_schema=schema)).output == {"ok": 1}
        return process_of(files).memory_info().rss

    before = await ask(2)
    assert await ask(6) - before < 50e6  # a cached call would take 11 MB


@slow
async def test_a_long_prompt_is_refused(files):
    with pytest.raises(ContextOverflow):
        await call_llm("word " * 9000)


@slow
def test_the_first_download_shows_its_size_and_progress(files, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    lines = []
    with ready_model(current_gateway(), lines.append):
        assert any("(271MB)" in line and line.endswith("%") for line in lines), lines
    assert not is_held(files.server_lock)


@slow
async def test_a_folder_that_is_no_model_gets_a_plain_error(files, monkeypatch, tmp_path):
    monkeypatch.setenv("HWE_MODEL", f"local/{tmp_path}")
    with pytest.raises(ModelError, match="safetensors weights") as raised:
        await call_llm("Hi")
    assert not raised.value.retryable


def test_a_folder_that_others_can_enter_is_refused(files):
    files.socket.parent.chmod(0o755)
    with pytest.raises(ModelError, match="not private"):
        ModelFiles(TINY_MODEL)


def chat(*contents):
    return [{"role": "user", "content": content} for content in contents]


def test_only_new_instructions_and_repeated_starts_are_cached():
    prefixes, task, form = PrefixCache(), "task " * 50, "form " * 50
    assert prefixes.worth_caching(chat(task, form + "one")) == chat(task, "…")
    assert prefixes.worth_caching(chat(task, "other " * 99)) is None
    assert prefixes.worth_caching(chat(task, form + "two")) == chat(task, form + "…")
    assert prefixes.worth_caching(chat(task, form + "three")) is None


def test_repeats_cannot_fill_the_cache():
    prefixes = PrefixCache()
    for number in range(400):
        prefixes.worth_caching(chat("task " * 50, f"{number // 2} " * 99))
    assert prefixes.blocks == BLOCKS_FOR_REPEATS
