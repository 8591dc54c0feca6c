"""The pages of the manual, and their parts."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("usecases/*/*/*.md")])

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(ROOT))


def examples_of(page):
    """Each Python block, after enough empty lines that a traceback names its line in the page."""
    text = page.read_text()
    return [
        "\n" * text.count("\n", 0, block.start(2)) + block[2]
        for block in _FENCE.finditer(text)
        if block[1] == "python"
    ]


def prose_of(page):
    return _FENCE.sub("", page.read_text())
