"""Child processes that cannot outlive their parent, even one that is killed with SIGKILL.

`python -m highway_engine.cli.child_process MODULE ARGS...` is `python -m MODULE ARGS...`, but it
stops when its standard input closes, as a pipe does when the process at the other end has gone.
"""

import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence

GRACE_SECONDS = 10.0


def start(
    arguments: Sequence[str],
    env: Mapping[str, str],
    *,
    stdout: int | None = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """Run a module in a session of its own, so that Ctrl-C reaches only the parent."""
    command = [sys.executable, "-P", "-m", __name__, *arguments]
    return subprocess.Popen(
        command,
        env=env,
        stdin=subprocess.PIPE,
        stdout=stdout,
        pass_fds=pass_fds,
        start_new_session=True,
    )


def stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.terminate()
        try:
            process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with {status}"


def _end_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
