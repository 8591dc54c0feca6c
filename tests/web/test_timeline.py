"""The timeline component: on a customer's page, and with a long log."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.rig.api import data
from tests.rig.model import Say
from tests.web.browser import button, expect_status, replies, rows, say

pytestmark = pytest.mark.slow

# Scrolls by three rows a frame, and gives the time between frames.
SCROLL = """async (list, frames) => {
  const times = [];
  for (let frame = 0; frame <= frames; frame++) {
    list.scrollTop -= 96;
    times.push(await new Promise(requestAnimationFrame));
  }
  return times.slice(1).map((time, frame) => time - times[frame]);
}"""
# Counts the elements that are added below one. Unlike time, load can only make that less.
WATCH = """(root) => {
  window.added = 0;
  new MutationObserver((changes) => {
    for (const node of changes.flatMap((change) => [...change.addedNodes]))
      if (node instanceof Element) window.added += 1 + node.querySelectorAll("*").length;
  }).observe(root, { childList: true, subtree: true });
}"""


def viewer_of(run):
    return run.do("tokens", permissions=["view_workflows"])["token"]


@pytest.fixture(scope="module", autouse=True)
def site(shared_stage, tmp_path_factory):
    """A customer's web server, on an origin that the operator has listed."""
    folder = tmp_path_factory.mktemp("site")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        shared_stage.cluster.env["HWE_CORS_ORIGINS"] = origin
        yield folder, origin
        server.shutdown()


@pytest.fixture
def embed(stage, site, visit):
    def open_page(run, token=None):
        folder, origin = site
        (folder / f"{run.id}.html").write_text(f"""<!doctype html>
            <script type="module" src="{stage.cluster.url}/console/timeline.js"></script>
            <hwe-timeline run-id="{run.id}"></hwe-timeline>
            <script>
              document.querySelector("hwe-timeline").token = "{token or viewer_of(run)}";
              window.seen = [];
              document.querySelector("hwe-timeline").addEventListener("hwe-events", (event) =>
                seen.push(...event.detail.map(({{ seq }}) => seq)));
            </script>""")
        return visit(f"{origin}/{run.id}.html")

    return open_page


@contextmanager
def cpu_time(page):
    """Gives a list that gets the page's CPU milliseconds. They are printed, and not judged."""
    session, spent = page.context.new_cdp_session(page), []
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def seconds():
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    before = seconds()
    yield spent
    spent.append(1000 * (seconds() - before))


def test_another_origin_follows_a_run_with_a_token_for_that_run(stage, embed):
    run = stage.api.start("order")
    page = embed(run)
    names = ["Started", "charge", "pack", "wrap", "Timer", "shipped", "Wait"]
    expect(rows(page).locator(".name")).to_have_text(names)
    expect(rows(page, "shipped")).to_contain_text("<b>post</b>")
    expect(page.locator(".fold-label").first).to_contain_text("s")

    expect(rows(page, "attempt 3").locator(".bar[data-state=failed]")).to_have_count(2)
    rows(page, "charge").click()
    attempts = page.get_by_role("region", name="Details").get_by_role("listitem")
    expect(attempts).to_contain_text(["the bank is busy", "the bank is busy", "Completed"])
    for key in ("ArrowDown", "ArrowLeft", "Escape"):
        page.keyboard.press(key)
    expect(rows(page, "wrap")).to_have_count(0)

    stage.server.kill()
    expect(page.get_by_role("status")).to_contain_text("Reconnecting")
    stage.start()
    run.signal("delivered", {"to": "the door"})
    expect(rows(page).last).to_contain_text("Completed")
    page.get_by_role("button", name="Events").click()
    last_event = page.get_by_role("listbox", name="Events").get_by_role("option").last
    expect(last_event).to_have_attribute("aria-setsize", str(run.ended()["last_seq"]))


def test_a_refused_token_is_explained_and_a_good_one_takes_over(stage, embed):
    run, other = stage.api.start("declined"), stage.api.start("declined")
    page = embed(run, viewer_of(other))
    expect(page.get_by_role("status")).to_contain_text(run.id)
    page.locator("hwe-timeline").evaluate("(t, token) => t.token = token", viewer_of(run))
    expect(rows(page).last).to_contain_text("the card was declined")


@pytest.mark.parametrize("renews_itself", [True, False])
def test_a_renewed_token_goes_on_from_the_last_event(stage, embed, renews_itself):
    run = stage.api.start("listen")
    first = run.do("tokens", permissions=["view_workflows"])
    page = embed(run, first["token"])
    timeline = page.locator("hwe-timeline")
    expect(rows(page, "Wait")).to_be_visible()
    if renews_itself:
        timeline.evaluate("(t, token) => { t.renewToken = async () => token }", viewer_of(run))

    data(stage.api.delete(f"/tokens/{first['token_id']}"))
    run.signal("the end")
    last_seq = run.ended()["last_seq"]
    if not renews_itself:
        expect(page.get_by_role("status")).to_have_text(
            "This view has expired. Reload the page to go on."
        )
        timeline.evaluate("(t, token) => t.token = token", viewer_of(run))
    expect(rows(page).last).to_contain_text("Completed")
    expect(page.locator(".problem")).to_be_empty()
    assert page.evaluate("seen") == list(range(1, last_seq + 1))


def test_a_page_on_an_origin_that_is_not_listed_is_told_so(stage, embed, site):
    run = stage.api.start("listen")
    stage.server.kill()
    stage.server = stage.cluster.serve(worker=False, env={"HWE_CORS_ORIGINS": ""})
    try:
        status = embed(run).get_by_role("status")
        expect(status).to_contain_text(f"refuses pages at {site[1]}. Add it to HWE_CORS_ORIGINS.")
        stage.server.wait_for(f"A page at '{site[1]}' may not call the API.")
    finally:
        stage.server.kill()
    expect(status).to_contain_text("The engine does not answer.")


@pytest.mark.timeout(300)
def test_scrolling_ten_thousand_events_draws_only_the_rows_in_view(stage, embed):
    run = stage.api.start("many_steps", count=5000)
    assert run.get(wait=50)["last_seq"] > 10_000
    page = embed(run)
    expect(rows(page).last).to_contain_text("Completed")
    loaded = page.evaluate("performance.now()")

    timeline = page.get_by_role("listbox", name="Timeline")
    timeline.evaluate(WATCH)
    with cpu_time(page) as spent:
        gaps = sorted(timeline.evaluate(SCROLL, 300))
    print(f"drawn in {loaded:.0f} ms; {spent[0] / 300:.1f} ms of CPU a frame;", end=" ")
    print(f"frames {gaps[150]:.1f} ms apart, {gaps[285]:.1f} at the 95th percentile")
    assert 0 < page.evaluate("added") < 300 * 100, "more than three rows a frame were drawn"
    assert rows(page).count() < 30
    expect(rows(page, "step 4999")).to_have_count(0)
    button(page, "Latest").click()
    expect(rows(page, "step 4999")).to_have_count(1)


@pytest.mark.timeout(300)
def test_a_chat_of_ten_thousand_events_redraws_only_the_reply_that_streams(stage, page):
    def cost_of_a_reply(last_word):
        stage.model.script(Say("word " * 60 + last_word, delay=0.05))
        with cpu_time(page) as spent:
            say(page, "Go on")
            page.wait_for_function(
                f"() => announcer.textContent.endsWith('{last_word}')", polling=200
            )
        return spent[0]

    stage.model.respond = lambda request: "Noted."
    stage.model.script("Hello.")
    say(page, "Hello")
    expect(replies(page)).to_have_text(["Hello."])
    run = stage.run_of(page)
    for number in range(10):
        run.update("user_message", {"message": f"Note {number}"})
    when_new = cost_of_a_reply("new")

    url = page.url
    page.goto("about:blank")
    while run.get()["last_seq"] < 10_000:
        run.update("user_message", {"message": "One more note"})
    page.goto(url)
    expect_status(page, "Waiting for a message")
    loaded = page.evaluate("performance.now()")
    page.locator("body").evaluate(WATCH)
    when_long = cost_of_a_reply("long")
    print(f"drawn in {loaded:.0f} ms; a reply costs {when_new:.0f} ms new, {when_long:.0f} ms long")
    assert 0 < page.evaluate("added") < 60 * 10, "more than the reply was drawn for each word"

    shown = page.locator(".said").count()
    button(page, "Show earlier messages").click()
    assert shown < page.locator(".said").count() < 100
