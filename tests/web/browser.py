"""What the browser tests do to a page."""

import hashlib

from playwright.sync_api import expect

from tests.rig import PATIENCE
from tests.rig.api import Run, data
from tests.rig.model import Call
from tests.web.stage import CASHIER, SEARCH, WISH, book_chosen_flight, node_module

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
LAPTOP = {"viewport": {"width": 1440, "height": 900}}

expect.set_options(timeout=PATIENCE * 1000)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def say(page, text):
    page.get_by_role("textbox", name="Message").fill(text)
    page.keyboard.press("Enter")


def confirm(page, action, **fields):
    for label, text in fields.items():
        page.get_by_role("dialog").get_by_label(label).fill(text)
    button(page.get_by_role("dialog"), action).click()


def lose_next_answer(page, pattern):
    """The next write to this address takes effect, and the page never hears so."""

    def lose(route):
        if route.request.method == "GET" or lost:
            route.fallback()
        else:
            lost.append(route.fetch())
            route.abort()

    lost = []
    page.route(pattern, lose)


def expect_status(page, text):
    expect(page.locator("#status")).to_have_text(text)


def replies(page):
    return page.locator(".reply .prose")


def rows(page, text=None):
    return page.get_by_role("listbox", name="Timeline").get_by_role("option").filter(has_text=text)


def pending_cards(page):
    return page.locator(".approval[data-status=pending]")


def search_flights(page, model):
    model.script(SEARCH, "Here are three flights.")
    say(page, WISH)
    expect(replies(page).last).to_have_text("Here are three flights.")
    expect_status(page, "Waiting for a message")


def propose_booking(page, model):
    search_flights(page, model)
    model.script(book_chosen_flight)
    page.locator(".offer:has(.flight)").first.click()
    expect(pending_cards(page)).to_have_count(1)


def end_chat(page):
    button(page, "End chat").click()
    confirm(page, "End the chat")


def open_run_of(page, stage, definition):
    """Shows the page's visitor a run of a definition that the app does not offer."""
    (secret,) = [c["value"] for c in page.context.cookies() if c["name"] == "agentic_bot_visitor"]
    body = {
        "workflow_definition": definition,
        "user_id": hashlib.sha256(secret.encode()).hexdigest(),
    }
    run = Run(stage.api, data(stage.api.post("/workflows", json=body))["workflow_run_id"])
    page.goto(f"{stage.app.url}/#{run.id}")
    return run


def propose_payment(page, stage, amount):
    run = open_run_of(page, stage, CASHIER)
    stage.model.script(Call("Pay", {"amount": amount}))
    run.update("user_message", {"message": "Pay"})
    expect(pending_cards(page)).to_have_count(1)
    return run


def overflowing(page):
    boxes = page.locator("html, #scroller, .run, .card, .ticket, .notice, .flight, .path")
    return boxes.evaluate_all(
        "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.className)"
    )


def broken_words(page):
    """The words and numbers in the thread that are drawn on more than one line."""
    return page.locator("#thread").evaluate(
        """thread => {
            const texts = document.createTreeWalker(thread, NodeFilter.SHOW_TEXT), broken = [];
            while (texts.nextNode()) {
                for (const word of texts.currentNode.data.matchAll(/[\\w$:,]+/g)) {
                    const range = new Range();
                    range.setStart(texts.currentNode, word.index);
                    range.setEnd(texts.currentNode, word.index + word[0].length);
                    if (range.getClientRects().length > 1) broken.push(word[0]);
                }
            }
            return broken;
        }"""
    )


def accessibility_faults(page):
    """Everything that axe finds, whatever its weight."""
    page.emulate_media(reduced_motion="reduce")  # a card that is fading in has no contrast yet
    page.evaluate(node_module("axe-core/axe.min.js").read_text())
    return [
        (fault["id"], fault["impact"], [(n["target"], n["failureSummary"]) for n in fault["nodes"]])
        for fault in page.evaluate("() => axe.run({preload: false})")["violations"]
    ]
