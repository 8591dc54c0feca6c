"""The window, snapshots and storage."""

import json
import random

from tests.agents.stage import is_summary, said
from tests.rig import eventually
from tests.rig.bookings import Answer
from tests.rig.model import TOO_LONG, Call


def prose(size, seed=0):
    return random.Random(seed).randbytes(size // 2).hex()


def logged_bytes(chat):
    return sum(len(json.dumps(payload)) for payload in chat.payloads())


def test_storage_grows_with_the_chat_and_no_faster(stage, model, search, searches):
    def respond(request):
        if is_summary(request):
            return "A summary."
        return "Done." if request.last["role"] == "tool" else Call("Search", {"city": "Oslo"})

    model.respond = respond
    searches.respond = lambda call: Answer({"page": prose(5000, searches.count)})
    chat = stage.chat(search, context_tokens=400_000)
    for seed in range(4):
        chat.say(f"Oslo {prose(200_000, seed)}")
    sizes = [logged_bytes(chat)]
    for _ in range(2):
        for _ in range(50):
            chat.say("Oslo")
        sizes.append(logged_bytes(chat))
    assert sizes[2] - sizes[0] < 2.3 * (sizes[1] - sizes[0])

    page = prose(3_000_000)
    searches.respond = lambda call: Answer({"page": page})
    assert chat.say("Oslo") == "Done."
    assert json.loads(chat.query("history")[-2]["content"]) == {"page": page}
    assert logged_bytes(chat) - sizes[2] < 4_000_000


def test_calls_stay_with_their_results_in_a_small_window(stage, model, search, searches):
    def respond(request):
        if is_summary(request):
            return "They looked at Oslo."
        return "Done." if len(model.requests) > 4 else [Call("Search", {"city": "Oslo"})] * 10

    model.respond = respond
    searches.respond = lambda call: Answer(prose(30_000 if call is searches.calls[0] else 900))
    chat = stage.chat(search, context_tokens=4096)
    assert chat.say("Look at Oslo") == "Done."

    turns = [request for request in model.requests if not is_summary(request)]
    for request in model.requests:
        assert request.body["options"]["num_ctx"] == 4096
        assert len(json.dumps(request.body["messages"])) < 4096 * 3
    for request in turns:
        assert said(request, "system")[0].startswith("You book flights.")
        assert said(request, "user") == ["Look at Oslo"]
    assert "They looked at Oslo." in said(turns[-1], "system")[0]
    assert chat.query("summary") == "They looked at Oslo."

    trims = chat.payloads("window_trimmed")
    assert any(trim["dropped_messages"] for trim in trims)
    assert any(trim["clipped_messages"] for trim in trims)
    results = [message["content"] for message in chat.messages("tool")]
    assert len(results) == searches.count
    assert max(map(len, results)) == 30_002


def test_a_message_larger_than_the_window_keeps_its_ends(stage, model):
    model.respond = lambda request: "Read."
    chat = stage.chat(context_tokens=1024)
    chat.say(f"Begin {prose(50_000)} end")
    (seen,) = said(model.requests[0], "user")
    assert (seen[:5], seen[-3:]) == ("Begin", "end")
    assert chat.say("And now?") == "Read."


def test_the_providers_count_of_tokens_wins(stage, model):
    def respond(request):
        return TOO_LONG if len(json.dumps(request.body)) > 6000 else "Read."

    model.respond = respond
    chat = stage.chat(context_tokens=8192)
    assert [chat.say(prose(2500, seed)) for seed in range(5)] == ["Read."] * 5


def test_messages_cross_snapshots_once_and_in_order(stage, model):
    model.respond = lambda request: "Noted."
    stage.worker.kill()
    chat = stage.chat()
    numbers = [str(number) for number in range(300)]
    for number in numbers[:10] + numbers[:50]:
        chat.tell(number, key=number)
    stage.start_worker()
    for number in numbers[50:]:
        chat.say(number) if int(number) % 2 else chat.tell(number)

    assert [message["content"] for message in chat.messages("user")] == numbers
    assert len(chat.replies(300)) == 300
    seen = [text for r in model.requests if not is_summary(r) for text in said(r, "user")]
    assert list(dict.fromkeys(seen)) == numbers
    assert chat.events("snapshot_taken")
    assert max(len(request.messages) for request in model.requests) < 220

    stage.kill_and_replace_worker()
    chat.say("Last")
    assert said(model.requests[-1], "user")[-2:] == ["299", "Last"]


def test_an_unknown_outcome_is_remembered_across_a_snapshot(stage, model, book, bookings):
    bookings.respond = lambda call: None
    model.script(Call("BookTicket", {"flight_id": "SK42"}))
    model.respond = lambda request: "Noted."
    chat = stage.chat(book)
    chat.say("Book SK42")
    chat.approve()
    step_id = chat.wait_event("step_failed")["step_id"]
    for _ in range(101):
        chat.say("Well?")
    assert chat.events("snapshot_taken")
    chat.do(f"steps/{step_id}/resolve", outcome="completed", output="T9")
    eventually(lambda: "T9" in model.requests[-1].last["content"])
