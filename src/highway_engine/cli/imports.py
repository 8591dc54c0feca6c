"""`--import`: loads the user's workflows and tools from a file, a folder or a module's name."""

import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import click

from highway_engine.core.errors import InvalidInput

import_option = click.option(
    "--import",
    "modules",
    multiple=True,
    metavar="MODULE",
    help="A module with workflows or tools, by its name or its path. May be repeated.",
)


def import_modules(names: Iterable[str]) -> None:
    _search_in(Path.cwd())
    for name in names:
        try:
            if path := path_of(name):
                _import_path(path)
            else:
                importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise InvalidInput(
                f"Cannot import '{name}' from {Path.cwd()}: there is no module '{error.name}'."
            ) from None
        except (SyntaxError, ValueError) as error:
            if "null bytes" not in str(error):
                raise
            raise InvalidInput(
                f"Cannot import '{name}': it, or a module that it imports, has null bytes, as a "
                "file saved as UTF-16 does. Save it as UTF-8."
            ) from None


def path_of(name: str) -> Path | None:
    """The file or folder that is meant, or None for the name of an installed module."""
    is_path = name.endswith(".py") or name.startswith((".", "~")) or os.sep in name
    stem = str(Path(name).expanduser()) if is_path else name.replace(".", os.sep)
    for candidate in (stem, f"{stem}/__init__.py", f"{stem}.py"):
        if candidate.endswith(".py") and Path(candidate).is_file():
            found = Path(os.path.abspath(candidate))  # noqa: PTH100 - a link keeps its own name
            return found.parent if found.name == "__init__.py" else found
    if is_path or not name:
        raise InvalidInput(f"Cannot import '{name}' from {Path.cwd()}: it is no module or package.")
    return None


def _import_path(path: Path) -> None:
    """Use the name that `import` would, so that a module which imports this one gets the same."""
    file = path / "__init__.py" if path.is_dir() else path
    root = _root_of(path)
    _search_in(root)
    if not (path.parent / "__init__.py").exists():
        sys.path.append(str(path.parent))  # for the files beside it, which a script would find
    name = ".".join(path.relative_to(root).parts).removesuffix(".py")
    if _file_of(name) == file.resolve():
        importlib.import_module(name)
        return
    # Another module has the name, as with email.py. Steps are found by it, so it must not vary.
    name = name.replace(".", "_") + "_"
    while name in sys.modules:
        if _file_of(name) == file.resolve():
            return
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    assert spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def _root_of(path: Path) -> Path:
    """The folder from which the module's name counts."""
    if Path.cwd() in path.parents:
        return Path.cwd()
    return next(folder for folder in path.parents if not (folder / "__init__.py").exists())


def _file_of(name: str) -> Path | None:
    if name == "__main__" or name.startswith("."):  # names that `import` cannot give a file
        return None
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _search_in(folder: Path) -> None:
    """After the standard library, which the engine imports from as it goes."""
    sys.path[:] = [entry for entry in sys.path if Path(entry).absolute() != folder]
    sys.path.insert(sys.path.index(sysconfig.get_path("stdlib")) + 1, str(folder))
