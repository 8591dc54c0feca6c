"""Finds a model's folder, fetching it from the Hugging Face Hub the first time."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from tqdm.auto import tqdm

_WANTED = ["*config.json", "*token*", "*.safetensors", "*.safetensors.index.json", "*.jinja"]
_UNWANTED = ["*/*"]


def model_folder(source: str, report: Callable[[str], None]) -> Path:
    if Path(source).is_dir():
        return Path(source)
    files: dict[str, Any] = {"allow_patterns": _WANTED, "ignore_patterns": _UNWANTED}
    with suppress(LocalEntryNotFoundError):
        cached = Path(snapshot_download(source, local_files_only=True, **files))
        if any(cached.glob("*.safetensors")) and (cached / "tokenizer.json").exists():
            return cached

    plan = snapshot_download(source, dry_run=True, **files)
    size = sum(file.file_size or 0 for file in plan if file.will_download)
    heading = f"Downloading {source}, once ({tqdm.format_sizeof(size, 'B')})"
    report(heading)
    shown = 0

    class Progress(tqdm):  # type: ignore[type-arg]
        def display(self, *args: Any, **kwargs: Any) -> None:
            nonlocal shown
            percent = int(100 * self.n / max(size, 1)) if self.unit == "B" else 0
            if shown + 5 <= percent <= 100:
                shown = percent
                report(f"{heading}: {percent}%")

    return Path(snapshot_download(source, tqdm_class=Progress, **files))
