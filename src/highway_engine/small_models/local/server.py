"""A model's own process. It speaks Ollama's `/api/chat` on a private Unix socket."""

import os
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from itertools import chain
from socketserver import UnixStreamServer

import msgspec

from highway_engine.core.values import decode
from highway_engine.small_models.local.download import model_folder
from highway_engine.small_models.local.files import ModelFiles, try_lock
from highway_engine.small_models.local.inference import LoadedModel
from highway_engine.small_models.local.tool_markup import with_tool_markup

# Long enough for a killed worker to be restarted, which then need not load the model again.
_GRACE_SECONDS = 60
_DEFAULT_MAX_TOKENS = 1024


class _Server(UnixStreamServer):
    """Answers one request at a time: a second would only slow the first."""

    request_queue_size = 128

    def __init__(self, files: ModelFiles, model: LoadedModel) -> None:
        files.socket.unlink(missing_ok=True)
        super().__init__(str(files.socket), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30  # a frozen worker must not hold up the others

    def do_POST(self) -> None:
        body = decode(self.rfile.read(int(self.headers["content-length"])))
        chunks = self.server.model.answer(
            with_tool_markup(body["messages"], body.get("tools", [])),
            body.get("format"),
            body["options"].get("temperature", 0.0),
            body["options"].get("num_predict", _DEFAULT_MAX_TOKENS),
        )
        try:
            status, first = 200, next(chunks)
        except ValueError as error:
            status, first = 400, {"error": str(error)}
        with suppress(OSError):  # the caller left; dropping the chunks stops the model
            self.send_response_only(status)
            self.end_headers()
            for chunk in chain([first], chunks):
                self.wfile.write(msgspec.json.encode(chunk) + b"\n")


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
    threading.Thread(target=_exit_when_unused, args=(files,), daemon=True).start()
    remedy = "Check the name in HWE_MODEL, the connection to the Hugging Face Hub and free disk."
    try:
        folder = model_folder(source, files.report)
        remedy = "It must be a chat model with safetensors weights that mistral.rs supports."
        files.report(f"Loading {source}")
        model = LoadedModel(folder)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        files.report(f"!The local model {source} cannot be started: {cause}. {remedy}")
        raise
    _Server(files, model).serve_forever()


if __name__ == "__main__":
    main(sys.argv[1])
