import os
import pty
import select
import signal
import subprocess
import sys
import threading

from tests.rig import PATIENCE, eventually
from tests.rig.model import Say


def test_a_reply_streams_and_ctrl_c_stops_only_the_reply(hwe, model):
    rest = threading.Event()
    model.script(
        Say("Streamed words come once", hang_after=2, gate=rest),
        Say("Endless story goes on", hang_after=2),
        "Still here.",
    )
    keyboard, terminal = pty.openpty()
    screen = bytearray()

    def shows(text):
        while select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 4096))
        return text in screen

    def answer_prompt(keys):
        eventually(lambda: shows(b"> ") and screen.endswith(b"> "))
        screen.extend(b"|")
        os.write(keyboard, keys)

    chat = subprocess.Popen(
        [sys.executable, "-m", "highway_engine", "chat"],
        env=os.environ | hwe.env | {"TERM": "dumb"},
        **dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        answer_prompt(b"Hi\n")
        eventually(lambda: shows(b"Streamed"))
        rest.set()
        answer_prompt(b"Tell a story\n")
        eventually(lambda: shows(b"Endless"))
        chat.send_signal(signal.SIGINT)
        answer_prompt(b"Hello?\n")
        answer_prompt(b"\x04")
        assert chat.wait(PATIENCE) == 0
    finally:
        chat.kill()
        os.close(keyboard)
        os.close(terminal)
    for text in b"Streamed words come once", b"Streamed", b"Endless", b"Still here.":
        assert screen.count(text) == 1, screen.decode()
