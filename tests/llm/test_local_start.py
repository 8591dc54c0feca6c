"""Starts of the local model that were interrupted or came too late. No model is loaded."""

import asyncio
import json
import tempfile

import pytest

from highway_engine.llm import ModelUnavailable
from highway_engine.settings import Settings
from highway_engine.small_models.local import weights
from highway_engine.small_models.local.files import ModelFiles, try_lock
from highway_engine.small_models.local.process import ModelLease
from highway_engine.small_models.local.provider import LocalProvider


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A model whose second shard is missing."""
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.setattr(weights, "cached_assets_path", lambda *_: cache)
    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    for name in ("config.json", "tokenizer.json", "1.safetensors"):
        (tmp_path / name).write_text("{}")
    return tmp_path


def test_a_download_that_lacks_a_shard_is_resumed(folder, monkeypatch):
    def download(repository, local_files_only=False, dry_run=False, **_):
        if not (local_files_only or dry_run):
            (folder / "2.safetensors").touch()
        return [] if dry_run else folder

    monkeypatch.setattr(weights, "snapshot_download", download)
    assert (weights.model_folder("owner/model", print) / "2.safetensors").exists()


def test_a_folder_that_lacks_a_shard_is_not_converted(folder):
    with pytest.raises(FileNotFoundError, match=r"lacks 2\.safetensors"):
        weights.gguf_file(str(folder), print)


def test_a_conversion_writes_over_what_a_killed_one_left(folder, monkeypatch):
    (folder / "2.safetensors").touch()
    parts = []

    def convert(_, part):
        parts.append(part)
        part.write_text("whole")

    monkeypatch.setattr(weights, "convert", convert)
    weights.gguf_file(str(folder), print).unlink()
    parts[0].write_text("half")  # as a kill leaves it
    assert weights.gguf_file(str(folder), print).read_text() == "whole"
    assert not any((folder / "cache").glob("*.part"))


def test_a_missing_file_is_named():
    with pytest.raises(FileNotFoundError, match="no such file"):
        weights.gguf_file("models/missing.gguf", print)


@pytest.fixture
def files(monkeypatch):
    """Fails the test if it starts a model's process."""
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("It was started."))
    with tempfile.TemporaryDirectory() as short:
        monkeypatch.setattr(tempfile, "tempdir", short)
        yield ModelFiles("owner/model")


async def test_a_closed_provider_starts_no_process(files):
    provider = LocalProvider(Settings.from_environment().models)
    provider.close()
    with pytest.raises(ModelUnavailable):
        await provider.load(files.source)


async def test_a_call_that_waits_starts_no_process_once_its_lease_is_released(files):
    lease, is_waiting = ModelLease(files.source), asyncio.Event()
    with try_lock(files.server_lock):  # another worker's, which is loading
        files.report("Loading")
        waiting = asyncio.create_task(lease.wait_until_ready(lambda _: is_waiting.set()))
        await is_waiting.wait()
    lease.release()
    with pytest.raises(ModelUnavailable):
        await waiting
