"""`hwe init`: a small project to start from."""

import shlex
import shutil
from pathlib import Path

import click

from highway_engine.core.errors import Conflict, InvalidInput

_STARTER = Path(__file__).with_name("starter")
_FILES = ("README.md", "agent.py", "test_agent.py")


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write an agent, its tests and a README into FOLDER (default: this one)."""
    try:
        if taken := [name for name in _FILES if (folder / name).exists()]:
            raise Conflict(f"{folder / taken[0]} exists already. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            shutil.copyfile(_STARTER / name, folder / name)
    except OSError as error:
        raise InvalidInput(f"Cannot write to {folder}: {error.strerror}.") from None
    click.echo(
        f"Wrote {', '.join(_FILES)}. The README says how to chat with the agent. To test it:\n\n"
        f"  cd {shlex.quote(str(folder))} && pip install pytest && pytest"
    )
