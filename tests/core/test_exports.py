"""The names that `from highway_engine import …` gives."""

import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import highway_engine
from highway_engine import EngineError


@pytest.mark.parametrize("name", ["core", "client", "llm", "definitions", "tools", "outbound"])
def test_every_error_of_a_package_is_exported(name):
    package = import_module(f"highway_engine.{name}")
    errors = [
        value
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, type) and issubclass(value, EngineError)
    ]
    assert errors
    assert {e for e in errors if getattr(highway_engine, e.__name__, None) is not e} == set()


def test_type_checkers_are_shown_the_same_names():
    source = Path(highway_engine.__file__).read_text()
    shown = re.findall(r"from (\S+) import (\w+) as \2", source)
    assert sorted(name for _, name in shown) == sorted(highway_engine.__all__)
    for module, name in shown:
        assert getattr(highway_engine, name) is getattr(import_module(module), name)


def test_importing_the_package_loads_none_of_it():
    script = "import sys, highway_engine; print(*(m for m in sys.modules if 'highway' in m))"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"highway_engine"]
