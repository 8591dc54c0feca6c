"""A model's own process: llama.cpp's server, on a private Unix socket."""

import os
import sys
import threading
import time
from pathlib import Path

import psutil

from highway_engine.small_models.local.conversion import Inconvertible
from highway_engine.small_models.local.files import ModelFiles, try_lock
from highway_engine.small_models.local.weights import gguf_file
from highway_engine.small_models.local.wire import CONTEXT_TOKENS

# Long enough for a killed worker to be restarted, which then need not load the model again.
_GRACE_SECONDS = 60
# For prompts that were read earlier. It holds about 14,000 tokens of the built-in model's.
_PROMPT_CACHE_MIB = 1024


def _start(weights: Path, socket: Path) -> object:
    import xllamacpp  # here, so that a missing system library is reported like any other failure

    params = xllamacpp.CommonParams()
    params.model.path = str(weights)
    params.n_ctx = CONTEXT_TOKENS
    params.n_parallel = 1  # a second request would only slow the first
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    # The weights are rearranged as they load, so mapping the file would hold them twice.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _cores()
    params.ui = False
    # It listens while it still loads, and the socket's name must mean that it is ready.
    loading = socket.with_suffix(".new.sock")
    loading.unlink(missing_ok=True)
    params.hostnames = [str(loading)]
    server = xllamacpp.Server(params)
    loading.replace(socket)
    return server


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else None
    return min(filter(None, [psutil.cpu_count(logical=False), allowed]), default=1)


def _exit_when_unused(files: ModelFiles) -> None:
    last_needed = time.monotonic()
    while True:
        time.sleep(1)
        if (unused := try_lock(files.users_lock)) is None:
            last_needed = time.monotonic()
            continue
        with unused:
            if time.monotonic() - last_needed > _GRACE_SECONDS:
                os._exit(0)


def main(source: str) -> None:
    files = ModelFiles(source)
    watcher = threading.Thread(target=_exit_when_unused, args=(files,), daemon=True)
    watcher.start()
    remedy = "Check the name in HWE_MODEL, the connection to the Hugging Face Hub and free disk."
    try:
        weights = gguf_file(source, files.report)
        remedy = f"It must be a chat model that llama.cpp supports. See {files.log}."
        files.report(f"Loading {source}")
        _server = _start(weights, files.socket)  # it stops once nothing refers to it
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        remedy = "Name a GGUF file of it instead." if isinstance(error, Inconvertible) else remedy
        files.report(f"!The local model {source} cannot be started: {cause}. {remedy}")
        raise
    watcher.join()


if __name__ == "__main__":
    main(sys.argv[1])
