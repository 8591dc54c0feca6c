"""`tools.shell.run`: a real shell as the worker's user, for tenants whom the operator trusts."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from tempfile import TemporaryDirectory

from highway_engine.core.errors import Forbidden, InvalidInput, LimitExceeded, StepTimeout
from highway_engine.core.steps import current_step
from highway_engine.core.values import JsonObject
from highway_engine.settings import current_settings
from highway_engine.tools.builtin.parameters import CodeTemplate, Seconds
from highway_engine.tools.builtin.shell_script import script_for
from highway_engine.tools.secrets import excerpt
from highway_engine.tools.spec import ToolError

MAX_OUTPUT_BYTES = 2**20

# The command first sends the id of its process group to the watchdog, which kills that group
# when the pipe closes. The kernel closes it even for a worker that dies by SIGKILL.
_SEND_GROUP_ID = "echo $$ >&0; exec </dev/null; "
_WATCHDOG = 'read group; read end; kill -s KILL -- "-$group"; rm -rf -- "$0"'


async def run_shell(
    command: str | CodeTemplate, timeout: Seconds = 300, check: bool = True
) -> JsonObject:
    """Run a shell command in an empty folder."""
    tenant = current_step().run.tenant_id
    if tenant not in current_settings().tools.shell_tenants:
        raise Forbidden(
            f"Shell commands are off for tenant '{tenant}'. The server's operator can allow them "
            "by adding it to HWE_SHELL_TENANTS."
        )
    script, variables = script_for(CodeTemplate.of(command))
    with TemporaryDirectory(prefix="hwe-shell-", ignore_cleanup_errors=True) as folder:
        async with _watchdog(folder) as pipe:
            code, stdout, stderr = await _run(script, variables, folder, pipe, timeout)
    if check and code:
        raise ToolError(f"The command exited with status {code}. {excerpt(stderr or stdout)}")
    return {"stdout": stdout, "stderr": stderr, "returncode": code}


@asynccontextmanager
async def _watchdog(folder: str) -> AsyncIterator[int]:
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as read_end, os.fdopen(writing, "wb") as write_end:
        watchdog = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WATCHDOG, folder),
            stdin=read_end,
            stderr=asyncio.subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )
        try:
            yield write_end.fileno()
        finally:
            write_end.close()
            await watchdog.wait()


async def _run(
    script: str, variables: dict[str, str], folder: str, pipe: int, timeout: float
) -> tuple[int, str, str]:
    try:
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _SEND_GROUP_ID + script),
            stdin=pipe,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=variables,
            cwd=folder,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise InvalidInput(f"The command could not be started: {error}.") from None

    def kill() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    async def read(stream: asyncio.StreamReader | None) -> bytes:
        output = b""
        while stream and (chunk := await stream.read(2**16)):
            output = (output + chunk)[: MAX_OUTPUT_BYTES + 1]
            if len(output) > MAX_OUTPUT_BYTES:
                kill()
        return output

    try:
        async with asyncio.timeout(timeout):
            outputs = await asyncio.gather(read(process.stdout), read(process.stderr))
            code = await process.wait()
    except TimeoutError:
        raise StepTimeout(f"The command was killed after {timeout:g} s.") from None
    finally:
        kill()  # with whatever it left running
        with suppress(TimeoutError):  # a process that left the group may hold the pipes open
            await asyncio.wait_for(process.communicate(), 1)
    if max(map(len, outputs)) > MAX_OUTPUT_BYTES:
        raise LimitExceeded(f"The command was killed for writing over {MAX_OUTPUT_BYTES:,} bytes.")
    stdout, stderr = (output.decode(errors="replace").rstrip("\n") for output in outputs)
    return code, stdout, stderr
