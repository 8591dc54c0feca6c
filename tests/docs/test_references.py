import re

import pytest

from highway_engine.event_catalog import ENGINE_EVENTS
from highway_engine.settings.engine import VARIABLES
from tests.docs import event_tables
from tests.docs.pages import PAGES, name_of, prose_of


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
    tables = event_tables.TABLE.finditer(event_tables.PAGE.read_text())
    assert sorted(type for table in tables for type in table[2].split()) == sorted(ENGINE_EVENTS)


def test_the_events_page_says_what_the_structs_do():
    page = event_tables.PAGE.read_text()
    assert page == event_tables.with_fresh_tables(page), "Run `python -m tests.docs.event_tables`."
