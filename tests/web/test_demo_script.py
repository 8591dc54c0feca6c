"""docs/guides/demo.md, step by step, through `hwe demo`."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.cli.test_demo import running_demo
from tests.rig.cluster import ROOT
from tests.rig.model import Call, ModelServer, Say
from tests.web.browser import button, expect_status, pending_cards, replies, rows, say
from tests.web.stage import book_chosen_flight

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


class Presenter:
    """Does a step only if it is the next one on the page."""

    def __init__(self, page, demo):
        self.page, self.demo = page, demo
        script = (ROOT / "docs/guides/demo.md").read_text()
        self.steps = re.findall(r"^\| \d:\d\d \| (.+?) \|", script, re.MULTILINE)

    def take(self, step):
        assert self.steps.pop(0) == step

    def click(self, name):
        self.take(f"Click **{name}**")
        button(self.page, name).or_(self.page.get_by_role("link", name=name)).click()

    def type(self, text):
        self.take(f"Type `{text}`")
        say(self.page, text)

    def kill_the_worker(self):
        self.take("Press `k` in the terminal")
        self.demo.press(b"k")


def test_the_five_minute_demo(cluster, visit, tmp_path):
    today = datetime.now(UTC).date()
    friday = today + timedelta(days=(3 - today.weekday()) % 7 + 1)
    route = {"origin": "San Francisco", "destination": "New York"}

    with ModelServer() as model, running_demo(cluster, model, tmp_path) as demo:
        page = visit(demo.app, timezone_id="UTC")
        presenter = Presenter(page, demo)
        presenter.click("Submit workflow")
        expect_status(page, "Waiting for a message")

        model.script("From where to where, and when?")
        presenter.click("I want to book a flight")
        expect(replies(page)).to_have_count(1)

        model.script(Call("SearchFlights", route), "On which day?")
        presenter.type("From San Francisco to New York")
        collected = page.get_by_role("region", name="Collected so far").get_by_role("definition")
        expect(collected).to_have_text(["San Francisco", "New York", "departure", "needed"])
        expect(replies(page).last).to_have_text("On which day?")

        search = Call("SearchFlights", route | {"date": friday.isoformat()})
        model.script(search, Say("I found three of them.", hang_after=2), "Here are the flights.")
        presenter.type("Next Friday")
        expect(replies(page).last).to_have_text("I found")
        presenter.kill_the_worker()
        expect_status(page, "Waiting for a worker")
        expect(replies(page).last).to_have_text("Here are the flights.")
        expect(page.locator(".row[data-kind=tool]")).to_have_count(1)

        presenter.take("Click the row **attempt 2**")
        rows(page, "attempt 2").click()
        expect(page.get_by_role("region", name="Details")).to_contain_text("Worker lost")

        presenter.click("Pause")
        expect_status(page, "Paused")
        presenter.take("Click the first flight")
        page.locator(".offer").first.click()
        expect(page.locator(".said[data-note]")).to_be_visible()
        model.script(book_chosen_flight, "You are booked.", "One flight was booked.")
        presenter.click("Resume")
        expect(pending_cards(page)).to_have_count(1)

        presenter.kill_the_worker()
        presenter.take("Reload the page")
        page.reload()
        presenter.click("Approve")
        expect(replies(page).last).to_have_text("You are booked.")
        expect(page.locator(".ticket")).to_have_count(1)
        expect(rows(page, "New worker")).to_have_count(2)

        presenter.click("End chat")
        button(page, "End the chat").click()
        expect(page.locator(".ending")).to_contain_text("You booked one ticket.")
        expect_status(page, "Completed")

        presenter.click("New chat")
        presenter.click("Submit workflow")
        presenter.take("Cancel the run")
        for name in ("Cancel", "Cancel the run"):
            button(page, name).click()
        expect_status(page, "Cancelled")

        presenter.take("Open the console")
        page.goto(re.search(r"Console +(\S+)", demo.log.read_text())[1])
        page.get_by_label("API token").fill(demo.env["API_TOKEN"])
        button(page, "Sign in").click()
        page.get_by_role("navigation").get_by_role("link", name="Runs").click()
        expect(page.locator("td .status")).to_have_text(["cancelled", "completed"])
        assert presenter.steps == []
