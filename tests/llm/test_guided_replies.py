"""What the user reads of a guided model's replies, and what they do not."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.agents.history import notice
from highway_engine.llm import ChatMessage, ToolCall, ToolSchema, call_llm
from highway_engine.small_models.guided.results import outline
from highway_engine.small_models.guided.truth import Facts
from tests.rig.guided import K12, SEARCH, TRAINS, TRIP, called
from tests.rig.model import Say, proposal


async def test_a_notice_is_passed_on_and_not_acted_on(listed):
    listed.calls = [("Book", K12)]
    reply = await listed.add(ChatMessage("user", "Book for K12 succeeded", name="notice"))
    assert (reply.text, reply.tool_calls) == ("Some words.", [])


async def test_the_engine_writes_a_list_unless_the_client_shows_it(searched):
    asked = len(searched.model.requests)
    assert (await searched.result({"trains": TRAINS[:2]})).text == (
        "I found 2 trains.\n\n"
        "1. train id: K12, line: Coast Express, price: 120\n"
        "2. train id: B70, line: Night Owl, price: 95"
    )
    searched.messages[-2:] = []
    searched.tools[0] = ToolSchema("Search", parameters=SEARCH.parameters, shown=True)
    assert (await searched.result({"trains": TRAINS})).text == "I found 3 trains."
    assert len(searched.model.requests) == asked


def test_a_model_is_shown_the_extremes():
    assert outline(TRAINS).splitlines()[1:3] == [
        "1 | K12 | Coast Express | 120 (highest)",
        "2 | B70 | Night Owl | 95 (lowest)",
    ]


TICKET = {"status": "booked", "train_id": "K12", "to": "York", "day": "2027-01-07", "at": "21:00"}


@pytest.mark.parametrize(
    "true",
    ["The Coast Express to York is booked for Thursday, January 7 at 9 PM.", "It costs 120."],
)
async def test_a_report_that_the_result_bears_out_is_kept(booking, true):
    assert (await booking.result(TICKET, text=true)).text == true


@pytest.mark.parametrize(
    ("false", "word"),
    [
        ("You go to Leeds on the day.", "Leeds"),
        ("It costs 95 in all.", "95"),
        ("It costs €120 in all.", "€"),
        ("It leaves on Friday at night.", "Friday"),
        ("The ticket has been emailed to you.", "emailed"),
    ],
)
async def test_a_false_sentence_is_dropped_and_its_false_word_never_shown(booking, false, word):
    reply = await booking.result(TICKET, text=f"It is booked. {false} Enjoy!")
    assert reply.text == "It is booked. Enjoy!"
    assert word not in "".join(booking.ever_streamed)


async def test_a_call_in_place_of_words_is_not_shown(chat):
    reply = await chat.say("Hello", text='[{"name": "Say", "arguments": {"it": "Hi. Bye."}}]')
    assert reply.text.startswith("I have taken no action")


async def test_with_no_true_sentence_the_result_is_given_as_it_is(booking):
    reply = await booking.result({"status": "held", "until": "noon"}, text="It is booked.")
    assert reply.text == "- status: held\n- until: noon"


@pytest.mark.parametrize(
    ("code", "written", "said"),
    [
        ("tool_error", "The train is full.", "That did not work.\n\nThe train is full."),
        ("tool_error", "I have booked it.", "That did not work."),
        ("outcome_unknown", "It failed.", "I cannot tell whether that worked."),
    ],
)
async def test_a_failure_is_told_as_one_without_its_own_text(booking, code, written, said):
    error = {"error": "Full, says db7.internal", "code": code}
    assert (await booking.result(error, True, text=written)).text == said


async def test_a_list_within_an_outcome_does_not_hide_it(booking):
    reply = await booking.result({"status": "held", "seats": [{"seat": "4A"}]})
    assert reply.text == "status: held\nseats:\n1. seat: 4A"


async def test_a_question_typed_over_an_approval_is_answered(booking):
    (call,) = booking.messages[-1].tool_calls
    withdrawn = json.dumps({"error": "Not run.", "code": "superseded"})
    booking.messages.append(ChatMessage("tool", withdrawn, [], call.id, call.name, True))
    reply = await booking.say("Which is cheapest?", text="It is booked. B70 is cheapest.")
    assert reply.text == "B70 is cheapest."


async def test_the_model_has_no_say_about_a_rejected_call(booking):
    reply = await booking.result({"error": "No.", "code": "rejected"}, True, text="Enjoy it.")
    assert reply.text.startswith("All right, I have not done that.")


@pytest.mark.parametrize(
    "claim",
    ["I will email it.", "I've cancelled it.", "You'll get a text.", "Booking your seat."],
)
async def test_small_talk_neither_claims_nor_promises(listed, claim):
    assert (await listed.say("Thanks", text=f"Gladly. {claim}")).text == "Gladly."


@given(st.text(), st.text(), st.sampled_from(["report", "chat", "translation"]))
def test_no_number_gets_through_that_the_facts_lack(before, after, use):
    assert "4711" not in Facts("code: 12", use).filter(f"{before} 4711 {after}")


async def test_another_language_is_read_and_answered_through_english(chat):
    french = {"language": "French", "english": "From Leeds to York the day after tomorrow"}
    reply = await chat.say("De Leeds à York après-demain", ("Search", TRIP), **french)
    assert called(reply) == [("Search", TRIP | {"day": "2027-01-08"})]
    for translation in ("Voici 3 trains.", "Bien. Voici 4 trains.", "Voici 3 trains en euros."):
        said = translation if translation == "Voici 3 trains." else "I found 3 trains."
        reply = await chat.result({"trains": TRAINS}, text=translation, **french)
        assert reply.text.startswith(f"{said}\n\n1. train id: K12")
        chat.messages[-2:] = []


@pytest.mark.parametrize(
    ("facts", "sentence"),
    [
        ("balance: €1840.25", "You have €1,840.25."),
        ("balance: 615.8", "You have 615.80 left."),
        ("total: 1,200", "It is 1200."),
        ("leaves: 2027-01-07T21:00", "It leaves at 9 PM."),
        ("at: 19:30", "Come at 7.30 p.m. on the day."),
        ("guests: 2", "It is for two."),
        ("price: 80", "It is priced at 80, and is indeed <80 a night."),
        ("status: not delivered", "It has not been delivered."),
        ("next: We email you", "We will email you."),
        ("Needed: the day", "I'll need the day."),
    ],
)
def test_a_true_sentence_is_kept_however_it_is_written(facts, sentence):
    assert Facts(facts, "report").filter(sentence) == sentence


@pytest.mark.parametrize(
    ("facts", "sentence"),
    [
        ("id: K12, price: 95", "It costs 95.12."),
        ("balance: 1840.25", "You have 1840."),
        ("guests: 2", "It is for three."),
        ("at: 21:00", "It leaves at 9 AM."),
        ("status: held", "I booked it."),
        ("status: held", "You're all booked."),
        ("status: booked", "You will receive an email."),
        ("status: booked", "It has not been booked."),
        ("status: not delivered", "It has been delivered."),
        ("refunded: false", "It was refunded."),
        ("to: York", "Destination: Leeds."),
        ("to: York", "You go to **Århus**."),
        ("doctor: Jones", "It is with Dr. Smith."),
    ],
)
def test_a_false_sentence_is_dropped_however_it_is_written(facts, sentence):
    assert Facts(facts, "report").filter(sentence) == ""


@pytest.mark.parametrize("amount", ["1,840.25", "1.840,25", "1 840,25", "1840,25"])
def test_a_translation_writes_numbers_in_its_own_way(amount):
    assert Facts("It is 1,840.25 at 19:30.", "translation").filter(f"{amount} um 19.30 Uhr.")


async def test_small_talk_may_say_what_is_needed(chat):
    assert (await chat.say("Hello", text="I need your name.")).text == "I need your name."


async def test_the_users_own_words_do_not_show_that_a_thing_was_done(listed):
    reply = await listed.say("Is it cancelled?", text="Yes, it is cancelled.")
    assert reply.text.startswith("I have taken no action")


async def test_a_row_is_not_named_by_a_part_of_another_id(searched):
    await searched.result([{"train_id": "K12", "price": 120}, {"train_id": "K1", "price": 5}])
    await searched.say("The first", ("Book", K12))
    assert (await searched.result({"train_id": "K12"}, text="It costs 5.")).text == "train id: K12"


def test_the_extremes_are_those_of_the_whole_list():
    assert "lowest" not in outline([{"price": price} for price in range(20, 0, -1)])


@pytest.mark.parametrize(
    ("result", "said"),
    [
        ({"trains": []}, "I found no trains."),
        ([], "I found no results."),
        ({"trip": {"status": "off", "legs": [{"to": "a"}]}}, "trip: status: off\nlegs:\n1. to: a"),
        ({"fare_usd": None}, "fare usd: null"),
    ],
)
async def test_a_result_of_any_shape_is_told_as_it_is(searched, result, said):
    assert (await searched.result(result, text="I found 3 trains.")).text == said


async def test_calls_that_are_rejected_together_get_one_answer(chat):
    calls = [ToolCall(id, "Book", K12) for id in "ab"]
    first, last = [ChatMessage("tool", '{"code":"rejected"}', [], id, "Book", True) for id in "ab"]
    chat.messages += [ChatMessage("user", "Book"), ChatMessage("assistant", "", calls), first]
    assert (await chat.add(last)).text.count("I have not done that") == 1


async def test_a_notice_is_given_without_what_only_the_model_is_told(chat):
    chat.answers = {"text": "It is 5."}
    assert (await chat.add(notice("The refund came."))).text == "The refund came."


async def test_the_correction_of_a_bad_answer_is_no_news_for_the_user(model):
    model.script("not JSON", proposal("just_reply"), "I have booked it.")
    reply = await call_llm("Hello", tools=[SEARCH], guided=True, temperature=0)
    assert reply.text.startswith("I have taken no action")


async def test_a_translation_that_is_cut_short_is_not_used(chat):
    cut = Say("Très bien. Que voulez", truncated=True)
    reply = await chat.say("Envoyez donc un fax", ("not_possible", {}), language="French", text=cut)
    assert reply.text == "Sorry, I cannot do that here."


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("明日、LeedsからYorkまで", "Japanese"),
        ("Ik wil morgen van Leeds naar York, is dat mogelijk?", "Dutch"),
    ],
)
async def test_a_language_is_noticed_without_spaces_or_with_an_english_word(chat, text, language):
    english = "From Leeds to York tomorrow"
    reply = await chat.say(text, ("Search", TRIP), language=language, english=english)
    assert called(reply) == [("Search", TRIP)]


@pytest.mark.parametrize("language", ["english", "English (US)", ""])
async def test_english_is_not_translated_into_english(chat, language):
    reply = await chat.say("send fax now", ("not_possible", {}), language=language)
    assert reply.text == "Sorry, I cannot do that here."
