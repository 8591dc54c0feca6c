"""Finds a model's GGUF file, downloading and converting it the first time."""

import fcntl
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from huggingface_hub import cached_assets_path, snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from tqdm.auto import tqdm

from highway_engine.core.values import decode
from highway_engine.small_models.local.conversion import convert

Report: TypeAlias = Callable[[str], None]

_WANTED = ["*config.json", "*token*", "*.safetensors", "*.safetensors.index.json", "*.jinja"]
_UNWANTED = ["*/*"]


def gguf_file(source: str, report: Report) -> Path:
    """`source` is a GGUF file or a folder of safetensors, on this machine or on the Hub."""
    if not source.endswith(".gguf"):
        return _converted(source, model_folder(source, report), report)
    if Path(source).is_absolute():
        return Path(source).resolve(strict=True)
    if source.count("/") < 2:
        raise FileNotFoundError("there is no such file")
    owner, repository, name = source.split("/", 2)
    folder = _snapshot(f"{owner}/{repository}", report, [name], allow_patterns=[name])
    return (folder / name).resolve(strict=True)


def model_folder(source: str, report: Report) -> Path:
    if Path(source).is_dir():
        return Path(source)
    needed = ["*.safetensors", "tokenizer.json", "config.json"]
    return _snapshot(source, report, needed, allow_patterns=_WANTED, ignore_patterns=_UNWANTED)


def _converted(source: str, folder: Path, report: Report) -> Path:
    if missing := _missing_shards(folder):
        raise FileNotFoundError(f"it lacks {', '.join(missing)}")
    versions = [(file, file.stat().st_mtime) for file in sorted(folder.glob("*.safetensors"))]
    name = hashlib.sha256(repr(versions).encode()).hexdigest()[:12]
    target = cached_assets_path("highway_engine", "gguf") / f"{name}.gguf"
    if target.exists():
        return target
    report(f"Converting {source} to 4 bits, once")
    # Under the lock the unfinished file can have one name, so kills do not leave many of them.
    part = target.with_suffix(".part")
    with target.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():  # or another installation was quicker
            try:
                convert(folder, part)
                with part.open("rb") as written:
                    os.fsync(written)
                part.replace(target)
            finally:
                part.unlink(missing_ok=True)
    return target


def _missing_shards(folder: Path) -> list[str]:
    """The Hub's client cannot always tell that a download was interrupted."""
    index = folder / "model.safetensors.index.json"
    shards = decode(index.read_bytes())["weight_map"].values() if index.exists() else ()
    return sorted({name for name in shards if not (folder / name).exists()})


def _snapshot(repository: str, report: Report, needed: list[str], **files: Any) -> Path:
    with suppress(LocalEntryNotFoundError):
        cached = Path(snapshot_download(repository, local_files_only=True, **files))
        if all(any(cached.glob(pattern)) for pattern in needed) and not _missing_shards(cached):
            return cached

    plan = snapshot_download(repository, dry_run=True, **files)
    size = sum(file.file_size or 0 for file in plan if file.will_download)
    heading = f"Downloading {repository}, once ({tqdm.format_sizeof(size, 'B')})"
    report(heading)
    shown = 0

    class Progress(tqdm):  # type: ignore[type-arg]
        def display(self, *args: Any, **kwargs: Any) -> None:
            nonlocal shown
            percent = int(100 * self.n / max(size, 1)) if self.unit == "B" else 0
            if shown + 5 <= percent <= 100:
                shown = percent
                report(f"{heading}: {percent}%")

    return Path(snapshot_download(repository, tqdm_class=Progress, **files))
