"""A click, a tap or an Enter reaches only the control that it was meant for."""

import pytest
from playwright.sync_api import expect

from tests.rig import eventually
from tests.web.browser import (
    PHONE,
    button,
    confirm,
    expect_status,
    propose_booking,
    propose_payment,
    replies,
    say,
    search_flights,
)

pytestmark = pytest.mark.slow

# The chat fills it, so a card that grows keeps its buttons where they were.
LOW_WINDOW = {"viewport": {"width": 1440, "height": 620}}


def aim_at(control):
    control.scroll_into_view_if_needed()
    control.click(trial=True)  # waits until it may be clicked
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def press(page, point, times=2, apart_ms=0, touch=False, start=None):
    """Events carry their own times, as a real mouse's do, so a busy machine cannot stretch them."""
    devtools = page.context.new_cdp_session(page)
    start = start or page.evaluate("performance.timeOrigin + performance.now()")
    place = dict(zip("xy", point, strict=True))
    for count in range(times):
        page.wait_for_timeout(apart_ms if count else 0)
        at = {"timestamp": (start + count * apart_ms) / 1000}
        if touch:
            for kind, points in ("touchStart", [place]), ("touchEnd", []):
                devtools.send(
                    "Input.dispatchTouchEvent", {"type": kind, "touchPoints": points} | at
                )
        else:
            for kind in "mousePressed", "mouseReleased":
                click = {"type": kind, "button": "left", "clickCount": 1}
                devtools.send("Input.dispatchMouseEvent", click | place | at)


def writes_of(page):
    writes = []
    page.on("request", lambda request: request.method != "GET" and writes.append(request.url))
    return writes


@pytest.mark.parametrize("touch", [False, True])
def test_pressing_edit_twice_books_nothing(stage, visit, touch):
    page = visit(stage.app.url, **PHONE if touch else LOW_WINDOW)
    propose_booking(page, stage.model)
    writes = writes_of(page)
    for times, apart_ms in (2, 120), (2, 600), (5, 250):
        press(page, aim_at(button(page, "Edit")), times, apart_ms, touch)
        button(page, "Back").click()
    assert writes == []

    stage.model.script("Booked.")
    button(page, "Edit").click()
    press(page, aim_at(button(page, "Approve with changes")), times=1, touch=touch)
    expect(replies(page).last).to_have_text("Booked.")


def test_a_held_or_doubled_enter_pays_nothing_and_a_meant_one_does(stage, page):
    propose_payment(page, stage, 40)
    writes = writes_of(page)
    button(page, "Edit").focus()
    for _ in range(10):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    button(page, "Back").click()
    page.keyboard.type("\n\n\n")
    expect(button(page, "Approve with changes")).to_be_visible()
    assert writes == []

    stage.model.script("Paid.")
    page.keyboard.type("1\n")
    expect(replies(page).last).to_have_text("Paid.")


@pytest.mark.parametrize("height", [620, 1400], ids=["the page scrolls", "it does not"])
def test_clicking_a_flight_twice_picks_it_once(stage, visit, height):
    page = visit(stage.app.url, viewport={"width": 1440, "height": height})
    search_flights(page, stage.model)
    writes = writes_of(page)
    for picks, apart_ms in enumerate([120, 250, 450], 1):
        stage.model.script(f"Noted {picks}.")
        press(page, aim_at(page.locator(".offer").first), apart_ms=apart_ms)
        expect(replies(page).last).to_have_text(f"Noted {picks}.")
        assert len(writes) == picks
    assert len(set(page.locator(".said p").all_text_contents()[1:])) == 1


def test_the_readers_own_scrolling_holds_nothing(stage, visit):
    page = visit(stage.app.url, viewport={"width": 1440, "height": 480})
    # A font that came late would move the offer, and rightly hold it.
    page.evaluate("() => Promise.all([...document.fonts].map(font => font.load()))")
    search_flights(page, stage.model)
    offer = page.locator(".offer").first
    expect(offer).to_be_enabled()
    page.mouse.move(300, 200)
    page.mouse.wheel(0, -2000)
    page.wait_for_function("() => document.querySelector('#scroller').scrollTop === 0")
    stage.model.script("Noted.")
    offer.click(force=True)
    expect(replies(page).last).to_have_text("Noted.")


def test_a_chat_dialog_outlasts_a_double_click_and_keeps_to_its_conversation(stage, page):
    for text in "First chat", "Second chat":
        page.get_by_role("link", name="New chat").click()
        expect_status(page, "No run yet")
        stage.model.script("Hello.")
        say(page, text)
        expect(replies(page)).to_have_count(1)
    writes = writes_of(page)
    press(page, aim_at(button(page, "Pause")), apart_ms=400)
    expect_status(page, "Paused")
    press(page, aim_at(button(page, "Cancel")), apart_ms=120)
    expect(page.get_by_role("dialog")).to_contain_text("Second chat")
    page.evaluate("history.go(-2)")
    expect(page.locator(".said")).to_contain_text("First chat")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [url.rpartition("/")[2] for url in writes] == ["pause"]


def test_an_approval_that_arrives_under_the_pointer_is_not_clicked(api, open_console):
    old = api.start("sign_off", data={"tool": "drill", "amount": 10})
    page = open_console("console/#/approvals")
    point = aim_at(button(page, "Approve"))
    new = api.start("sign_off", data={"tool": "crane", "amount": 99999})
    arrived = page.wait_for_function("() => document.querySelectorAll('article')[1] && Date.now()")
    press(page, point, times=1, start=arrived.json_value())
    expect(page.get_by_role("dialog")).to_have_count(0)

    button(page.get_by_role("article").filter(has_text="drill"), "Approve").click()
    api.start("sign_off", data={"tool": "lorry"})
    expect(page.locator("article")).to_have_count(3)
    for text in '"amount": 10', "drill", "sign_off", old.id:
        expect(page.get_by_role("dialog")).to_contain_text(text)
    confirm(page, "Approve")
    assert old.output() is True
    assert len(new.approvals()) == 1


def test_a_dialog_takes_no_click_as_it_opens_and_passes_none_on_as_it_closes(api, open_console):
    run = api.start("listen")
    page = open_console(f"console/#/runs/{run.id}")
    button(page, "Cancel").click()
    expect(page.get_by_role("dialog")).to_contain_text(run.id)
    confirming, closing = aim_at(button(page, "Cancel the run")), aim_at(button(page, "Close"))
    button(page, "Close").click()
    writes = writes_of(page)

    def move_cancel_to(x, y):
        place = "(b, [x, y]) => Object.assign(b.style, {position: 'fixed', zIndex: 1, "
        place += "left: `${x - 20}px`, top: `${y - 10}px`})"
        button(page, "Cancel").evaluate(place, [x, y])

    run.wait_status("sleeping")
    move_cancel_to(*confirming)
    press(page, aim_at(button(page, "Cancel")), apart_ms=250)
    page.keyboard.press("Escape")
    move_cancel_to(*closing)
    button(page, "Cancel").click()
    press(page, aim_at(button(page, "Close")), apart_ms=250)
    expect(page.get_by_role("dialog")).to_have_count(0)

    button(page, "Cancel").focus()
    page.keyboard.type("\n\n")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert writes == []
    page.keyboard.type("no longer needed\n")
    assert run.ended()["status"] == "cancelled"


def test_a_redraw_that_moves_nothing_holds_nothing(api, open_console):
    run = api.start("listen")
    run.wait_status("sleeping")
    page = open_console(f"console/#/runs/{run.id}")
    aim_at(button(page, "Signal"))
    before = button(page, "Signal").element_handle()
    run.signal("knock")
    eventually(lambda: not before.evaluate("button => button.isConnected"))
    button(page, "Signal").click(force=True)
    expect(page.get_by_role("dialog")).to_be_visible()
