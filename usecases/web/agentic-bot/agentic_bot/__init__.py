"""A chat app for Highway agents. It knows only `API_URL` and `API_TOKEN`."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds the workflows inside the package; a checkout keeps them beside it.
WORKFLOWS = _PACKAGE / "workflows"
if not WORKFLOWS.is_dir():
    WORKFLOWS = _PACKAGE.parent / "workflows"


def workflow_path(name: str) -> Path:
    return WORKFLOWS / f"{name}.json"
