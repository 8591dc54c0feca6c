"""The console as a support desk uses it: the first page, conversations, lists and sign-in."""

from uuid import uuid4

import pytest
from playwright.sync_api import expect

from highway_engine.core.access import Permission
from tests.rig.api import Run, data
from tests.web.browser import PHONE, accessibility_faults, button, confirm
from tests.web.stage import CASHIER
from tests.web.test_console import ask_to_pay

pytestmark = pytest.mark.slow


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def search(page, text):
    page.get_by_role("searchbox", name="Search by").fill(text)
    page.keyboard.press("Enter")


def chat_about(stage, api, text, user_id):
    stage.model.script("How can I help?")
    body = {"workflow_definition": CASHIER, "user_id": user_id}
    chat = Run(api, data(api.post("/workflows", json=body))["workflow_run_id"])
    chat.update("user_message", {"message": text})
    return chat


def sign_in_with(stage, api, page, *permissions, roles=()):
    token = stage.cluster.new_token(data(api.get("/me"))["tenant_id"], permissions, roles=roles)
    button(page, "Sign out").click()
    page.get_by_label("API token").fill(token)
    button(page, "Sign in").click()


def test_the_first_page_shows_what_needs_a_person_and_leads_to_it(stage, api, open_console):
    page = open_console()
    expect(page.get_by_text("Nothing needs a person")).to_be_visible()
    in_doubt, waiting = api.start("in_doubt"), ask_to_pay(stage, api)
    api.start("misspelt")
    assert chat_about(stage, api, "Hello", "ada").get()["title"]
    data(
        api.post(
            "/schedules",
            json={"job_name": "nightly", "schedule_cron": "* * * * *", "workflow_name": "declined"},
        )
    )
    for statement in (
        "update approvals set created_at = now() - interval '1 hour' where tenant_id = $1",
        "update schedules set next_run_at = date_trunc('minute', now()) where tenant_id = $1",
    ):
        stage.cluster.sql(statement, data(api.get("/me"))["tenant_id"])
    for group, text in {
        "Unknown outcomes": "Cut off in wire",
        "Parked runs": "ecko",
        "Failed runs": "the card was declined",
        "Old approvals": waiting.id[:8],
        "Failing schedules": "nightly",
    }.items():
        expect(page.get_by_role("region", name=group)).to_contain_text(text)
    data(api.delete("/schedules/nightly"))
    button(page, "Hour").click()
    expect(page.get_by_role("figure", name="First reply")).to_contain_text("Latest: median")
    expect(page.get_by_role("figure", name="Runs failed")).not_to_contain_text("0 in all")
    expect(page.get_by_role("region", name="Queues")).to_contain_text("default")
    assert accessibility_faults(page) == []

    link(page, "1 Unknown outcomes").click()
    expect(page.locator("td .status")).to_have_text(["outcome unknown"])
    expect(link(page, in_doubt.id[:8])).to_be_visible()


def test_the_queues_show_who_has_no_worker_and_who_waits_at_a_limit(api, open_console):
    tasks = {"wait": {"task_id": "wait", "operator_type": "wait_for_event", "event_name": "go"}}
    limited = {"name": "export", "tasks": tasks, "concurrency": {"count": 1, "key": "customer"}}
    for _ in range(3):
        api.start(limited, customer="<ada>")
    api.start({"name": "render", "tasks": tasks, "queue": "gpu"})
    page = open_console("console/#/queues")
    for name, cells in {
        "gpu": ["None", "0", "1"],
        "export": ["1 at once, for each customer", "1", "2"],
        "customer = <ada>": ["1", "2"],
    }.items():
        expect(page.get_by_role("row", name=name).get_by_role("cell")).to_contain_text(cells)
    link(page, "export").click()
    expect(page.get_by_role("cell", name="Waits for a slot")).to_have_count(2)


def test_a_run_is_found_by_a_word_part_of_a_name_or_its_short_id(stage, api, open_console):
    chat_about(stage, api, "My kettle leaks", "ada")
    api.start("many_steps", count=0)
    packing = api.start("pack", item="a hat")
    page = open_console("console/#/runs")
    for text, name in {"kettle": "cashier", "STEP": "many_steps", packing.id[:8]: "pack"}.items():
        search(page, text)
        expect(page.locator("td .name")).to_have_text([name])


def test_long_titles_and_users_push_no_column_out_of_sight(stage, api, open_console):
    chat_about(stage, api, "My kettle leaks all over the kitchen floor " * 3, "a" * 60)
    page = open_console()
    for section in ("Runs", "Conversations"):
        link(page, section).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(section)
        expect(page.locator("td[data-column=Cost]")).to_be_in_viewport(ratio=0.9)


def test_there_is_a_way_back_from_older_runs(api, open_console):
    runs = [api.start("many_steps", count=0).id[:8] for _ in range(101)][::-1]
    page = open_console("console/#/runs")
    for label, first in (
        ("Older", 50), ("Older", 100), ("Newer", 50), ("Older", 100), ("Newest", 0),
    ):  # fmt: skip
        link(page, f"{label} runs").click()
        expect(page.locator("td .id").first).to_have_text(runs[first])
    expect(link(page, "Newer runs")).to_have_count(0)


def test_staff_find_a_conversation_take_it_over_and_give_it_back(stage, api, open_console):
    chat = chat_about(stage, api, "My <b>kettle</b> leaks", "ada")
    chat_about(stage, api, "Where is my lamp?", "bob")
    api.start("pack", item="a kettle")
    page = open_console("console/#/conversations", **PHONE)
    expect(page.locator("td[data-column=User]")).to_have_text(["bob", "ada"])
    search(page, "kettles")
    expect(page.locator("td .name")).to_have_text(["My <b>kettle</b> leaks"])
    page.locator("td .name").click()
    button(page, "Take over").click()
    confirm(page, "Take the chat over", name="Sam")
    page.get_by_label("Reply as staff").fill("I will send <i>another</i>.")
    page.keyboard.press("Enter")
    messages = page.locator(".transcript > div")
    expect(messages.last).to_contain_text("Sam (staff)I will send <i>another</i>.")
    expect(page.get_by_label("Reply as staff")).to_have_value("")
    assert accessibility_faults(page) == []

    chat.update("user_message", {"message": "Thanks!"})
    expect(messages.last).to_contain_text("Thanks!")
    stage.model.script("You are welcome.")
    button(page, "Give back").click()
    confirm(page, "Give the chat back")
    expect(messages.last).to_contain_text("You are welcome.")
    expect(page.get_by_label("Reply as staff")).to_be_hidden()


def test_a_missing_conversation_says_so(api, open_console):
    page = open_console(f"console/#/conversations/{uuid4()}")
    expect(page.get_by_role("heading", level=1)).to_have_text("No such conversation")
    link(page, "All conversations").click()
    expect(page.get_by_text("No conversations")).to_be_visible()


def test_a_read_only_token_is_offered_no_action(stage, api, open_console):
    chat = ask_to_pay(stage, api)
    page = open_console()
    sign_in_with(stage, api, page, *(each for each in Permission if each.startswith("view_")))
    expect(page.locator(".identity")).to_contain_text("read-only")
    expect(page.locator(".identity")).to_contain_text(data(api.get("/me"))["email"])
    actions = page.get_by_role("main").locator(".actions button")
    for address, shown in {
        "approvals": ".approval",
        "definitions": ".table",
        "schedules": ".nothing",
        f"conversations/{chat.id}": ".thread",
        f"runs/{chat.id}": "hwe-timeline",
    }.items():
        page.goto(f"{page.url.partition('#')[0]}#/{address}")
        expect(page.locator(shown).first).to_be_visible()
        if chat.id in address:
            expect(page.locator(".approval")).to_be_visible()
        expect(actions).to_have_count(0)


def test_a_token_for_approvals_alone_opens_on_the_inbox(stage, api, open_console):
    run = api.start("sign_off", data={"amount": 5})
    page = open_console()
    approver = Permission.VIEW_APPROVALS, Permission.APPROVE_WORKFLOWS
    sign_in_with(stage, api, page, *approver, roles=["supervisor"])
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Approvals1", "API"])
    expect(page.locator(".identity")).to_contain_text("supervisor")
    expect(page.get_by_role("article").get_by_role("link")).to_have_count(0)
    button(page, "Approve").click()
    confirm(page, "Approve")
    assert run.output() is True
