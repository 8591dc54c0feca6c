"""A TypeScript client that a standard generator makes from the API's own document."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.rig import require_program
from tests.rig.model import Call
from tests.web.stage import node_module

pytestmark = pytest.mark.slow


def test_a_generated_client_holds_a_type_checked_conversation(site, tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    node = require_program("node")
    (tmp_path / "openapi.json").write_bytes(site.api.get("/openapi.json").content)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    shutil.copy(Path(__file__).with_name("conversation.ts"), tmp_path)
    generator = node_module(".bin/swagger-typescript-api")
    run(generator, "generate", "--path", "openapi.json", "--output", ".", "--name", "api.ts")
    generated = tmp_path / "api.ts"
    generated.write_text(generated.read_text().replace("// @ts-nocheck", ""))
    options = "--strict", "--target", "es2024", "--module", "nodenext"
    run(node_module(".bin/tsc"), *options, "conversation.ts")

    site.model.script(Call("Pay", {"amount": 40}), "Paid.")
    said = run(node, "conversation.js", env={"URL": site.url, "TOKEN": site.token_of("ada")})
    assert json.loads(said) == ["Pay 40", "", '{"paid":40}', "Paid."]
