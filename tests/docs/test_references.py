import re

import pytest

from highway_engine.core.events import EventType
from highway_engine.settings.engine import VARIABLES
from tests.docs.pages import PAGES, ROOT, name_of, prose_of


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    assert [link for link in links if not resolves(page, link)] == []


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert VARIABLES - set(re.findall(r"HWE_\w+", manual)) == set()


def test_every_event_type_is_in_the_manual():
    assert set(EventType) - set(re.findall(r"`(\w+)`", prose_of(ROOT / "docs/events.md"))) == set()
