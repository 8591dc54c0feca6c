"""`--import` loads the file that the user means, once, however it is named."""

import subprocess
import sys

import pytest

FILES = {
    "t.py": "",
    "my-flows.v2.py": "",
    "email.py": "",
    "__main__.py": "",
    ".hidden.py": "",
    "click.py": "",
    "wave.py": "",
    "shop/__init__.py": "",
    "shop/flows.py": "from . import parts",
    "shop/parts.py": "",
    "scripts/flows.py": "import beside",
    "scripts/beside.py": "",
    "../outside/t.py": "",
    "../outside/pack/__init__.py": "",
    "../outside/pack/flows.py": "import pack.parts",
    "../outside/pack/parts.py": "",
}
PROGRAM = """
import sys
from highway_engine.cli.imports import import_modules
from highway_engine.core.errors import InvalidInput
try:
    import_modules(sys.argv[1:])
except InvalidInput as error:
    sys.exit(str(error))
import email.mime.text, wave
wave.open
"""


@pytest.fixture
def load(tmp_path):
    """Gives the files that were run, in order, or the error."""
    home = tmp_path / "home"
    for name, source in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"print({name!r})\n{source}\n")
    (home / "wide.py").write_text("x = 1", encoding="utf-16")
    (home / "needy.py").write_text("import absent_package")

    def load(names):
        words = names.replace("HOME", str(home)).split()
        command = [sys.executable, "-P", "-c", PROGRAM, *words]
        done = subprocess.run(command, cwd=home, capture_output=True, text=True)
        return done.stderr or " ".join(done.stdout.split())

    return load


@pytest.mark.parametrize(
    ("names", "loaded"),
    [
        ("t t.py ./t.py HOME/t.py ../home/t", "t.py"),
        ("t ../outside/t.py HOME/../outside/t.py", "t.py ../outside/t.py"),
        ("my-flows.v2.py", "my-flows.v2.py"),
        ("email.py email click wave.py", "email.py click.py wave.py"),
        ("shop/ shop/flows.py shop.parts", "shop/__init__.py shop/flows.py shop/parts.py"),
        ("scripts/flows.py scripts.flows", "scripts/flows.py scripts/beside.py"),
        (
            "../outside/pack/flows.py pack.parts",
            "../outside/pack/__init__.py ../outside/pack/flows.py ../outside/pack/parts.py",
        ),
        ("__main__.py .hidden.py __main__.py", "__main__.py .hidden.py"),
        ("json.tool", ""),
    ],
)
def test_each_file_is_loaded_once(load, names, loaded):
    assert load(names) == loaded


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../absent.py", "no module or package"),
        ("absent", "no module 'absent'"),
        ("needy.py", "no module 'absent_package'"),
        ("wide.py", "UTF-16"),
    ],
)
def test_a_failed_import_names_its_cause(load, name, cause):
    assert cause in (message := load(name))
    assert "Traceback" not in message
