"""The peers get an environment of their own, so that their pins never meet the engine's."""

import shutil
import subprocess
import sys

from benchmarks.site import ROOT

PEERS = ROOT / ".venv-peers"
REQUIREMENTS = ROOT / "benchmarks/peers/requirements.txt"
RESTATE_SERVER = "@restatedev/restate-server@1.8.1"


def peer_python() -> str:
    python, installed = PEERS / "bin/python", PEERS / "requirements.txt"
    if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
        print(f"Installing the peers into {PEERS.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", REQUIREMENTS], check=True)
        shutil.copy(REQUIREMENTS, installed)
    return str(python)


def restate_server() -> str:
    if not shutil.which("npm"):
        sys.exit("Restate's server comes from npm, which is not on PATH.")
    # One of its dependencies has an install script that reports each download.
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--silent"]
    subprocess.run(["npm", "install", "--prefix", PEERS, *options, RESTATE_SERVER], check=True)
    (program,) = PEERS.glob("node_modules/@restatedev/restate-server-*/bin/restate-server")
    return str(program)
