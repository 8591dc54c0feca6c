"""What the engine does with a guided model's answers, the bad ones above all."""

import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.agents.plans import schema_of
from highway_engine.agents.spec import FINISH, HAND_BACK
from highway_engine.agents.window import with_turn_notes
from highway_engine.llm import ChatMessage, Draft, ToolSchema, call_llm
from highway_engine.llm.schemas import object_of
from highway_engine.small_models.guided.results import outline
from highway_engine.small_models.guided.truth import Facts

TODAY = date(2027, 1, 6)
TEXT, DAY = {"type": "string"}, {"type": "string", "format": "date"}
SEARCH = ToolSchema(
    "Search", "Search for trains.", object_of({"origin": TEXT, "destination": TEXT, "day": DAY})
)
BOOK = ToolSchema("Book", "Book one.", object_of({"train_id": TEXT, "price": {"type": "number"}}))
TRACK = ToolSchema("Track", "Find a ticket.", object_of({"ticket_id": TEXT}))
TRAINS = [
    {"train_id": "K12", "line": "Coast Express", "price": 120},
    {"train_id": "B70", "line": "Night Owl", "price": 95},
    {"train_id": "C33", "line": "Valley Local", "price": 101},
]
TRIP = {"origin": "Leeds", "destination": "York", "day": "2027-01-07"}
K12 = {"train_id": "K12", "price": 120}
CHAT = ("just_reply", {})


class Chat:
    """Its model proposes the first of `calls` that is on offer, and answers by `answers`."""

    def __init__(self, model):
        self.model, self.tools, self.messages = model, [SEARCH, BOOK, TRACK], []
        self.calls, self.answers, self.grounding = [], {}, True
        model.respond = self._respond

    def _respond(self, request):
        if not (schema := request.body.get("format")):
            return self.answers.get("text", "Some words.")
        if schema["type"] == "object":
            answers = {"answer": "not said", "language": "English", "user": "stays"} | self.answers
            return json.dumps({name: answers[name] for name in schema["properties"]})
        offered = [option["properties"]["name"]["const"] for option in schema["items"]["anyOf"]]
        proposals = [each if isinstance(each, list) else [each] for each in (*self.calls, CHAT)]
        calls = next(calls for calls in proposals if calls[0][0] in offered)
        return json.dumps([{"name": name, "arguments": given} for name, given in calls])

    async def say(self, text, /, *calls, **answers):
        self.calls, self.answers = calls, answers
        return await self.add(ChatMessage("user", text))

    async def result(self, value, failed=False, **answers):
        self.answers, call = answers, self.messages[-1].tool_calls[0]
        return await self.add(
            ChatMessage("tool", json.dumps(value), [], call.id, call.name, failed)
        )

    async def add(self, message):
        self.messages.append(message)
        self.streamed, self.ever_streamed = [], []

        def on_delta(_, text):
            self.streamed.append(text)
            self.ever_streamed.append(text)

        reply = await call_llm(
            messages=self.messages,
            tools=self.tools,
            guided=True,
            grounding=self.grounding,
            today=TODAY,
            timezone="Asia/Tokyo",
            on_delta=on_delta,
            on_discard=self.streamed.clear,
        )
        assert "".join(self.streamed) == reply.text
        self.messages.append(reply.message)
        return reply


@pytest.fixture
def chat(model):
    return Chat(model)


@pytest.fixture
async def searched(chat):
    await chat.say("From Leeds to York tomorrow", ("Search", TRIP))
    return chat


@pytest.fixture
async def listed(searched):
    await searched.result({"trains": TRAINS})
    return searched


@pytest.fixture
async def booking(listed):
    await listed.say("The first", ("Book", K12))
    return listed


def called(reply):
    return [(call.name, call.arguments) for call in reply.tool_calls]


async def test_values_that_nobody_said_are_asked_for(chat):
    reply = await chat.say("I want a train to York", ("Search", TRIP), text="From where, and when?")
    assert (reply.text, reply.tool_calls) == ("From where, and when?", [])
    assert reply.draft == Draft("Search", {"destination": "York"}, ["origin", "day"])


async def test_arguments_gather_over_turns_and_take_corrections(chat):
    await chat.say("A train to Hull on Friday", ("Search", TRIP | {"destination": "Hull"}))
    await chat.say("Is it far?")
    await chat.say("No, to York", ("Search", TRIP | {"origin": None}))
    reply = await chat.say("Leeds", ("Search", TRIP | {"destination": None}))
    assert called(reply) == [("Search", TRIP | {"day": "2027-01-08"})]


async def test_what_was_said_before_a_question_does_not_answer_it(chat):
    await chat.say("I want the seaside, from Leeds", ("Search", TRIP))
    reply = await chat.say("Tomorrow", ("Search", TRIP | {"destination": "seaside"}))
    assert reply.draft.missing == ["destination"]


async def test_the_other_way_round_searches_again(listed):
    back = TRIP | {"origin": "York", "destination": "Leeds"}
    assert called(await listed.say("The other way", ("Search", back))) == [("Search", back)]


async def test_one_place_does_not_fill_two_parameters(chat):
    reply = await chat.say("To York tomorrow", ("Search", TRIP | {"origin": "York"}))
    assert "origin" in reply.draft.missing


async def test_calls_run_together_and_once_each(chat):
    back = {"origin": "York", "destination": "Leeds", "day": "2027-05-11"}
    out = TRIP | {"day": "2027-05-04"}
    proposed = [("Search", out), ("Search", back | {"day": "2026-05-10"}), ("Search", out)]
    reply = await chat.say("Leeds to York on May 4, back on May 11", proposed)
    assert called(reply) == [("Search", out), ("Search", back)]


async def test_an_incomplete_call_beside_a_complete_one_is_asked_about_afterwards(chat):
    proposed = [("Search", TRIP), ("Track", {"ticket_id": None})]
    reply = await chat.say("Leeds to York tomorrow, and where is my ticket?", proposed)
    assert called(reply) == [("Search", TRIP)]
    reply = await chat.result({"trains": TRAINS}, text="Which ticket?")
    assert reply.text.endswith("price: 101\n\nWhich ticket?")


async def test_a_row_brings_its_own_values_even_from_an_earlier_list(listed):
    await listed.say("And on Friday?", ("Search", TRIP))
    await listed.result({"trains": [{"train_id": "Z1", "line": "Other", "price": 5}]})
    reply = await listed.say("The first of before", ("Book", K12 | {"price": 5}))
    assert called(reply) == [("Book", K12)]


async def test_an_invented_id_is_asked_for(listed):
    reply = await listed.say("Book it", ("Book", {"train_id": "K13", "price": 120}))
    assert (reply.tool_calls, reply.draft.missing) == ([], ["train_id"])


@pytest.mark.parametrize(
    "first",
    [
        ("Search", TRIP),
        ("Search", TRIP | {"destination": "Coast Express"}),
        ("Track", {"ticket_id": "T123"}),
        ("Track", {"ticket_id": "K12"}),
    ],
)
async def test_an_unlikely_proposal_gives_way_to_the_second_choice(listed, first):
    assert called(await listed.say("The Coast Express", first, ("Book", K12))) == [("Book", K12)]


async def test_a_finished_call_is_repeated_only_if_that_is_asked_for(booking):
    await booking.result({"status": "booked"})
    assert not (await booking.say("Cancel it now", ("Book", K12), ("Search", TRIP))).tool_calls
    assert called(await booking.say("And another", ("Book", K12))) == [("Book", K12)]


async def test_a_request_that_no_tool_serves_is_declined(chat):
    reply = await chat.say("Email it to me", ("not_possible", {}), text="I will email it.")
    assert reply.text == "Sorry, I cannot do that here."


@pytest.mark.parametrize(("user", "calls"), [("leaves", [("finish", {})]), ("stays", [])])
async def test_a_user_who_gives_up_is_handed_back(listed, user, calls):
    listed.tools.append(schema_of(FINISH))
    assert called(await listed.say("Forget it", user=user)) == calls


async def test_what_the_user_left_a_sub_agent_for_is_taken_up_by_another_tool(chat):
    chat.tools.append(ToolSchema("Agent"))
    await chat.say("Help me", ("Agent", {}))
    chat.calls = [("Agent", {}), ("Track", {"ticket_id": "T7"})]
    left = {"actions": [{"tool": "finish", "result": "{}"}], "user_said": ["Hi", "Find my T7"]}
    assert called(await chat.result(left)) == [("Track", {"ticket_id": "T7"})]


async def test_an_agent_that_is_handed_the_chat_serves_the_message(chat):
    chat.tools = [ToolSchema("transfer_to_desk")]
    await chat.say("Find my T7", ("transfer_to_desk", {}))
    chat.tools, chat.calls = [TRACK, schema_of(HAND_BACK)], [("Track", {"ticket_id": "T7"})]
    assert called(await chat.result({})) == [("Track", {"ticket_id": "T7"})]


async def test_a_request_that_was_stopped_is_not_read_again(chat):
    stopped = ChatMessage("user", "From Leeds to York tomorrow", cut_short="stopped")
    chat.messages += with_turn_notes([stopped])
    reply = await chat.say("Hello", ("Search", TRIP))
    assert (reply.tool_calls, reply.draft.arguments) == ([], {})


async def test_a_booking_that_a_stop_came_too_late_for_is_still_told(booking):
    (call,) = booking.messages[-1].tool_calls
    late = ChatMessage("tool", '{"ticket":"X4"}', [], call.id, call.name, cut_short="stopped")
    booking.messages += with_turn_notes([late])
    assert (await booking.say("Hello", text="It is X5.")).text == "ticket: X4"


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


async def test_every_request_has_the_agents_extra_fields(chat):
    chat.calls = [("Search", TRIP)]
    await call_llm("I want to go to York", tools=[SEARCH], guided=True, extra_body={"seed": 7})
    assert [request.body["seed"] for request in chat.model.requests] == [7, 7, 7]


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


COUNT, SIZE = {"type": "integer"}, {"enum": ["small", "large"]}
MOMENT, TAGS = TEXT | {"format": "date-time"}, {"type": "array", "items": TEXT}


@pytest.mark.parametrize(
    ("name", "schema", "text", "written", "value"),
    [
        ("guests", COUNT, "six of us at 7pm", 6, 6),
        ("guests", COUNT, "come at 7pm", 7, None),
        ("guests", COUNT | {"maximum": 4}, "six of us", 6, None),
        ("time", TEXT, "at 7.30pm", "07:30", "19:30"),
        ("time", TEXT, "dinner, 8 o'clock", "08:00", "20:00"),
        ("time", TEXT, "for dinner", "19:00", None),
        ("start", MOMENT, "Friday at 9am", "2027-01-12T09:00:00Z", "2027-01-08T09:00:00+09:00"),
        ("until", {"anyOf": [DAY, {"type": "null"}]}, "in two weeks", "2027-01-21", "2027-01-20"),
        ("day", DAY, "not Friday but March 3", "3 Mar", "2027-03-03"),
        ("day", DAY, "soon", "2027-01-06", None),
        ("email", TEXT, "it's kim@example.com.", "kim@example.com", "kim@example.com"),
        ("email", TEXT, "it's kim", "kim@example.com", None),
        ("order_id", TEXT, "order A-17, from May 30", "A-17", "A-17"),
        ("order_id", TEXT, "order A-17", "A-71", None),
        ("order_id", TEXT, "my order", "my order", None),
        ("order_id", TEXT, "a parcel, 17 days ago", "A-17", None),
        ("phone", TEXT, "call 415-555-0142", "+14155550142", "+14155550142"),
        ("city", TEXT, "to barcelna", "Barcelona", "Barcelona"),
        ("query", TEXT, "I want something", "something", None),
        ("size", SIZE, "a larger one", "large", "large"),
        ("size", SIZE, "a coffee", "large", None),
        ("tags", TAGS, "red and blue", ["red", "blue"], ["red", "blue"]),
        ("tags", TAGS, "paint", ["red", "green"], None),
    ],
)
async def test_each_kind_of_parameter_is_grounded(chat, name, schema, text, written, value):
    chat.tools = [ToolSchema("Act", "Do it.", object_of({name: schema}))]
    reply = await chat.say(text, ("Act", {name: written}))
    assert called(reply) == ([("Act", {name: value})] if value else [])


@pytest.mark.parametrize(("answer", "calls"), [("large", 1), ("small", 0), ("not said", 0)])
async def test_an_implied_value_needs_the_model_to_say_it_twice(chat, answer, calls):
    chat.tools = [ToolSchema("Act", "Do it.", object_of({"size": SIZE}))]
    reply = await chat.say("a huge coffee", ("Act", {"size": "large"}), answer=answer)
    assert len(reply.tool_calls) == calls


async def test_without_grounding_any_text_passes(chat):
    chat.grounding = False
    assert called(await chat.say("To York tomorrow", ("Search", TRIP))) == [("Search", TRIP)]
