import os
import pty
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx2
import psutil
import pytest

from tests.rig import PATIENCE, eventually

# Takes standard input for its controlling terminal, as a shell would arrange.
IN_TERMINAL = (
    "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY);"
    "from highway_engine.cli import main; main()"
)


@contextmanager
def running_demo(engine, model, folder):
    env = engine.env | model.env() | {"HWE_DATA_DIR": str(folder / "data"), "HWE_DATABASE_URL": ""}
    keyboard, terminal = pty.openpty()
    log = folder / "demo.log"
    command = [sys.executable, "-c", IN_TERMINAL, "demo", "--port=0", "--api-port=0"]
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=env, stdin=terminal, stdout=output, stderr=output, start_new_session=True
        )
    try:
        eventually(lambda: "Press k" in log.read_text() or process.poll() is not None, 60)
        text = log.read_text()
        assert "Press k" in text, text
        yield SimpleNamespace(
            process=process,
            log=log,
            press=lambda key: os.write(keyboard, key),
            app=re.search(r"Chat app +(\S+)", text)[1],
            env=dict(re.findall(r"export (\w+)=(\S+)", text)),
            worker=psutil.Process(int(re.search(r"pid is (\d+)", text)[1])),
            family=lambda: psutil.Process(process.pid).children(recursive=True),
        )
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)


def living(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def test_a_conversation_survives_the_kill_key_and_ctrl_c(hwe, engine, model, tmp_path):
    model.script("One.", "Two.", "Three.")
    with running_demo(engine, model, tmp_path) as demo:
        assert httpx2.get(demo.app, trust_env=False).is_success
        hwe("chat", "send", "1", **demo.env)
        demo.press(b"k")
        eventually(lambda: not living([demo.worker]))
        assert hwe("chat", "send", "2", **demo.env).stdout == "Two.\n"
        run_id = hwe.json("runs", "list", **demo.env)[0]["workflow_run_id"]
        family = demo.family()
        demo.press(b"\x03")
        assert demo.process.wait(PATIENCE) == 0
        assert not living(family)
        assert "Traceback" not in demo.log.read_text()

    with running_demo(engine, model, tmp_path) as again:
        assert again.env["API_TOKEN"] == demo.env["API_TOKEN"]
        hwe("chat", "--run", run_id, "send", "3", **again.env)
        assert len(hwe.json("chat", "history", **again.env)) == 6
        family = again.family()
        again.process.send_signal(signal.SIGKILL)
        eventually(lambda: not living(family))


@pytest.mark.parametrize(
    ("command", "option"),
    [("demo --api-port=0", "--port"), ("demo", "--api-port"), ("serve", "--port")],
)
def test_a_port_in_use_is_explained(cluster, command, option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cluster.hwe(*command.split(), "--port=0", f"{option}={port}")
    assert result.returncode == 1
    assert re.fullmatch(f"Error: .*{port}: address already in use.* {option}\\.\n", result.stderr)
