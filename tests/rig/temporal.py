"""A real Temporal development server on loopback."""

import json
import socket
import subprocess

from tests.rig import PATIENCE, eventually, free_port, require_program

# By default the server reads its queue of tasks 20 times a second, so each hop would take 50 ms.
_UNTHROTTLED = [
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=2000",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
]


class TemporalServer:
    """With `durable`, it keeps its state in a file, and can be killed and started again."""

    def __init__(self, folder, *, durable=False):
        self.program = require_program("temporal")
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.env = {"HWE_TEMPORAL_ADDRESS": self.address, "HWE_TEMPORAL_HEARTBEAT_TIMEOUT": "5"}
        self._log_path = folder / "temporal.log"
        self._storage = ["--db-filename", str(folder / "temporal.db")] if durable else []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        arguments = ["--headless", "--ip", "127.0.0.1", "--port", str(self.port), *self._storage]
        with self._log_path.open("ab") as log:
            self._popen = subprocess.Popen(
                [self.program, "server", "start-dev", *arguments, *_UNTHROTTLED],
                stdout=log,
                stderr=log,
            )
        eventually(self._is_ready, PATIENCE * 2)

    def kill(self):
        self._popen.kill()
        self._popen.wait()

    def cli(self, *arguments):
        return subprocess.run(
            [self.program, *arguments, "--address", self.address, "--output", "json"],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def workflow(self, command, run_id, *arguments):
        """What `temporal workflow COMMAND` prints."""
        done = self.cli("workflow", *command.split(), "--workflow-id", run_id, *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if done.stdout.startswith("{") else done.stdout

    def _is_ready(self):
        assert self._popen.poll() is None, self._log_path.read_text()
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.port)):
                return False
        return self.cli("operator", "namespace", "describe", "-n", "default").returncode == 0
