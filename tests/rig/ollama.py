"""A real Ollama on a free port, serving a tiny real model that calls one tool."""

import os
import subprocess
from contextlib import contextmanager, suppress

import httpx2

from highway_engine.small_models.local.weights import model_folder
from tests.rig import eventually, free_port, require_program

TINY_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Ollama offers tools to a model whose template mentions them. The examples in this one are what
# gets 135M parameters to write a call.
_WITH_TOOLS = '''
TEMPLATE """<|im_start|>system
{{ .System }}{{ range .Tools }} {{ .Function.Name }}: {{ .Function.Description }}{{ end }}<|im_end|>
{{ if .Tools }}EXAMPLES{{ end }}
{{- range .Messages }}{{ if ne .Role "system" }}<|im_start|>
{{- if eq .Role "assistant" }}assistant{{ else }}user{{ end }}
{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls -}}
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{- end }}{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
'''.replace(
    "EXAMPLES",
    "".join(
        f"<|im_start|>user\nWeather in {city}?<|im_end|>\n<|im_start|>assistant\n"
        f'{{"name": "Weather", "arguments": {{"city": "{city}"}}}}<|im_end|>\n'
        for city in ("Lima", "Cairo", "Perth")
    ),
)
_WITHOUT_TOOLS = '''
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
'''
_PARAMETERS = "PARAMETER stop <|im_end|>\nPARAMETER repeat_penalty 1\nPARAMETER top_k 1\n"
_PARAMETERS += "PARAMETER num_ctx 4096\n"


@contextmanager
def real_ollama(folder):
    """Yield the server's URL. Its models are `tiny-tools`, and `tiny`, which refuses tools."""
    program = require_program("ollama")
    weights = folder / "weights"
    weights.mkdir()
    for file in model_folder(TINY_MODEL, print).iterdir():
        (weights / file.name).write_bytes(file.read_bytes())  # Ollama refuses the cache's links
    url = f"http://127.0.0.1:{free_port()}"
    env = os.environ | {
        "HOME": str(folder),
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    with (
        (folder / "ollama.log").open("w") as log,
        subprocess.Popen([program, "serve"], env=env, stdout=log, stderr=log) as server,
    ):
        try:
            eventually(lambda: _answers(url))
            for name, source, template in (
                ("tiny-tools", "./weights", _WITH_TOOLS),
                ("tiny", "tiny-tools", _WITHOUT_TOOLS),
            ):
                (folder / "Modelfile").write_text(f"FROM {source}{template}{_PARAMETERS}")
                create = [program, "create", name]
                subprocess.run(create, env=env, cwd=folder, stdout=log, stderr=log, check=True)
            yield url
        finally:
            server.terminate()


def _answers(url):
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"{url}/api/version", trust_env=False).is_success
    return False
