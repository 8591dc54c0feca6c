import subprocess
import sys

import pytest

from tests.docs.pages import PAGES, ROOT, examples_of, name_of


def read(page):
    command = [sys.executable, "-m", "tests.docs.reader", page]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=name_of)
def test_the_examples_run(page):
    done = read(page)
    assert done.returncode == 0, done.stderr


def test_a_failing_example_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Title\n\n```python\ndef test_it():\n    assert 1 == 2\n```\n")
    done = read(page)
    assert done.returncode == 1
    assert 'page.md", line 5' in done.stderr
