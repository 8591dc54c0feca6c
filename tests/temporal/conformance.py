"""Which tests run on both runtimes. Each that needs a cluster gets a slow `temporal` variant."""

import pytest

FOLDERS = ("runtime", "agents", "definitions")

NATIVE_ONLY = {}
"""A test or a file, and why it does not apply."""


def runtimes_for(test):
    if test.path.parent.name == "temporal":
        return [pytest.param("temporal", marks=pytest.mark.slow)]
    name = f"{test.path.parent.name}/{test.path.name}"
    exempt = name in NATIVE_ONLY or f"{name}::{test.name}" in NATIVE_ONLY
    if test.path.parent.name in FOLDERS and not exempt:
        return ["native", pytest.param("temporal", marks=pytest.mark.slow)]
    return None
