"""A large file's way through the engine: `python -m benchmarks.files [MEGABYTES]`.

Memory is the rise of a process's peak resident size, in copies of the file. It needs Linux.
With HWE_S3_URL and its companions set, the file goes to S3.
"""

import asyncio
import io
import os
import re
import subprocess
import sys
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import uvloop

from benchmarks.site import Highway, Site

STATISTICS_SECONDS = 11  # PostgreSQL publishes an idle session's counters within 10 s
WIRES = {"own wire": "openai/scripted", "vendor's SDK": "openai-chat/scripted"}


def peak_bytes(process: subprocess.Popen[bytes]) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024


async def measure(label: str, process: subprocess.Popen[bytes], size: int, work: Awaitable[Any]):
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
    before, start = peak_bytes(process), time.perf_counter()
    result = await work
    seconds, copies = time.perf_counter() - start, (peak_bytes(process) - before) / size
    print(f"{label:<28}{seconds * 1000:>7.0f} ms{copies:>7.2f} copies")
    return result


async def upload(api: Highway, size: int) -> str:
    content = io.BytesIO(b"\x89PNG\r\n\x1a\n" + os.urandom(size - 8))
    async with api.http.post(f"{api.url}/files", data=content, raise_for_status=True) as response:
        return (await response.json())["data"]["file_id"]


async def download(api: Highway, file_id: str, size: int) -> None:
    async with api.http.get(f"{api.url}/files/{file_id}", raise_for_status=True) as response:
        assert len(await response.read()) == size


async def open_chat(api: Highway, model: str) -> str:
    task = {"task_id": "chat", "operator_type": "agent", "model": model, "context_tokens": 8000}
    return (await api.start({"name": "viewer", "tasks": {"chat": task}}))["workflow_run_id"]


async def say(api: Highway, run_id: str, text: str, *file_ids: str) -> None:
    update = {"message": text, "attachments": file_ids}
    path = f"/workflows/{run_id}/updates"
    answer = await api.call("POST", path, update_name="user_message", update_payload=update)
    assert answer["result"]["status"] == "success", answer


async def chunks_read(site: Site) -> int:
    await asyncio.sleep(STATISTICS_SECONDS)
    return await site.sql(
        "select seq_tup_read + idx_tup_fetch from pg_stat_user_tables where relname = 'file_chunks'"
    )


async def main(size: int) -> None:
    async with Site.open() as site:
        s3 = {name: value for name, value in os.environ.items() if name.startswith("HWE_S3_")}
        site.env |= s3 | {"HWE_MAX_FILE_BYTES": str(size), "OPENAI_API_KEY": "none"}
        await site.start_model()
        server, worker = await site.serve("--no-worker"), site.worker()
        await site.wait_for_workers(1)
        api = await site.client()
        small = await upload(api, 1000)  # so that no figure includes an import
        for model in WIRES.values():
            await say(api, await open_chat(api, model), "Look.", small)

        file_id = await measure("upload", server, size, upload(api, size))
        await measure("download", server, size, download(api, file_id, size))
        for wire, model in WIRES.items():
            chat = await open_chat(api, model)
            await measure(f"turn, {wire}", worker, size, say(api, chat, "Look.", file_id))
        if s3:
            return

        for _ in range(2):  # these push the file out of the window
            await say(api, chat, "word " * 2500)
        before = await chunks_read(site)
        worker.terminate()
        await site.wait_for_workers(0)
        site.worker()
        for _ in range(5):
            await say(api, chat, "Thanks.")
        later = await chunks_read(site) - before
        print(f"Chunks read: {before} until then, and {later} in a replay and 5 turns without it.")


if __name__ == "__main__":
    uvloop.run(main(int(float(sys.argv[1] if sys.argv[1:] else 20) * 10**6)))
