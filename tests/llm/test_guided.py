"""What the engine does with the calls that a guided model proposes, the bad ones above all."""

import pytest

from highway_engine.agents.plans import schema_of
from highway_engine.agents.spec import FINISH, HAND_BACK
from highway_engine.agents.window import with_turn_notes
from highway_engine.llm import ChatMessage, Draft, ToolSchema, call_llm
from highway_engine.llm.markers import HANDED_OVER
from highway_engine.llm.schemas import object_of
from tests.rig.guided import DAY, K12, SEARCH, TEXT, TRACK, TRAINS, TRIP, called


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
    assert called(await chat.result({HANDED_OVER: "Go on."})) == [("Track", {"ticket_id": "T7"})]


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


async def test_every_request_has_the_agents_extra_fields(chat):
    chat.calls = [("Search", TRIP)]
    await call_llm("I want to go to York", tools=[SEARCH], guided=True, extra_body={"seed": 7})
    assert [request.body["seed"] for request in chat.model.requests] == [7, 7, 7]


COUNT, SIZE = {"type": "integer"}, {"enum": ["small", "large"]}
MOMENT, TAGS = TEXT | {"format": "date-time"}, {"type": "array", "items": TEXT}
PAIR = {"type": "array", "minItems": 2}
FRIDAY_AT_NINE = "2027-01-08T09:00:00+09:00"


def or_null(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def act(**properties):
    return ToolSchema("Act", "Do it.", object_of(properties))


@pytest.mark.parametrize(
    ("name", "schema", "text", "written", "value"),
    [
        ("guests", COUNT, "six of us at 7pm", 6, 6),
        ("guests", COUNT, "come at 7pm", 7, None),
        ("guests", COUNT | {"maximum": 4}, "six of us", 6, None),
        ("time", TEXT, "at 7.30pm", "07:30", "19:30"),
        ("time", TEXT, "dinner, 8 o'clock", "08:00", "20:00"),
        ("time", TEXT, "for dinner", "19:00", None),
        ("start", MOMENT, "Friday at 9am", "2027-01-12T09:00:00Z", FRIDAY_AT_NINE),
        ("until", or_null(DAY), "in two weeks", "2027-01-21", "2027-01-20"),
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
        ("order_ids", TAGS, "A-17 and the other", ["A-17", "A-18"], ["A-17"]),
        ("order_id", TEXT, "注文A-17を", "A-17", "A-17"),
        ("born", DAY, "3 May 1985", "1985-05-03", "1985-05-03"),
        ("start", or_null(MOMENT), "Friday at 9am", "2027-01-12T09:00Z", FRIDAY_AT_NINE),
        ("version", {"const": "v2"}, "go", "v2", "v2"),
        ("at", PAIR | {"prefixItems": [COUNT, COUNT], "items": False}, "3 by 4", [3, 4], [3, 4]),
    ],
)
async def test_each_kind_of_parameter_is_grounded(chat, name, schema, text, written, value):
    chat.tools = [act(**{name: schema})]
    reply = await chat.say(text, ("Act", {name: written}))
    assert called(reply) == ([("Act", {name: value})] if value else [])


@pytest.mark.parametrize(("answer", "calls"), [("large", 1), ("small", 0), ("not said", 0)])
async def test_an_implied_value_needs_the_model_to_say_it_twice(chat, answer, calls):
    chat.tools = [act(size=SIZE)]
    reply = await chat.say("a huge coffee", ("Act", {"size": "large"}), answer=answer)
    assert len(reply.tool_calls) == calls


async def test_without_grounding_any_text_passes(chat):
    chat.grounding = False
    assert called(await chat.say("To York tomorrow", ("Search", TRIP))) == [("Search", TRIP)]


@pytest.mark.parametrize(
    ("parameters", "written", "arguments"),
    [
        (object_of({"note": or_null(TEXT)}), {"note": None}, {"note": None}),
        (object_of({"note": {"type": ["string", "null"]}}), {"note": "made up"}, {"note": None}),
        ({"$ref": "#/$defs/A", "$defs": {"A": object_of({"note": TEXT})}}, {"note": None}, None),
        (
            object_of({"at": PAIR | {"items": [COUNT, COUNT]}})
            | {"$schema": "http://json-schema.org/draft-07/schema#"},
            {"at": [3, 4]},
            {"at": [3, 4]},
        ),
    ],
)
async def test_schemas_as_libraries_write_them(chat, parameters, written, arguments):
    chat.tools = [ToolSchema("Act", "Do it.", parameters)]
    reply = await chat.say("3 by 4", ("Act", written))
    assert called(reply) == ([("Act", arguments)] if arguments else [])


async def test_a_value_may_be_corrected_back_to_its_default(chat):
    parameters = {"properties": {"size": SIZE | {"default": "small"}, "day": DAY}}
    chat.tools = [ToolSchema("Act", "Do it.", parameters | {"required": ["day"]})]
    await chat.say("A large one", ("Act", {"size": "large", "day": None}))
    wanted = {"size": "small", "day": "2027-01-07"}
    assert called(await chat.say("No, small. Tomorrow", ("Act", wanted))) == [("Act", wanted)]


@pytest.mark.parametrize("answer", ["IT", "Leeds"])
async def test_a_bare_answer_counts_though_it_is_a_common_word_or_the_tools_own(chat, answer):
    chat.tools = [ToolSchema("Act", "Call a desk, such as Leeds.", object_of({"desk": TEXT}))]
    await chat.say("Call", ("Act", {"desk": None}))
    assert called(await chat.say(answer, ("Act", {"desk": answer}))) == [("Act", {"desk": answer})]


@pytest.mark.parametrize(
    ("schema", "old", "text", "new"),
    [
        (COUNT, 50, "Order two of K12", 2),
        (DAY, "2027-01-07", "Move K12 to Friday", "2027-01-08"),
        (TEXT, "Kim", "Put K12 under Robin", "Robin"),
    ],
)
async def test_what_the_user_asks_for_is_not_replaced_by_the_row(searched, schema, old, text, new):
    searched.tools.append(act(train_id=TEXT, it=schema))
    await searched.result([{"train_id": "K12", "it": old}])
    call = "Act", {"train_id": "K12", "it": new}
    assert called(await searched.say(text, call)) == [call]


async def test_a_day_and_a_time_may_be_picked_from_a_list(searched):
    slot = {"on": "2027-02-03", "at": "10:30"}
    searched.tools.append(act(on=DAY, at=TEXT))
    await searched.result([slot])
    assert called(await searched.say("The first", ("Act", slot))) == [("Act", slot)]


async def test_the_offset_of_an_earlier_time_is_no_time(chat):
    chat.tools = [act(start=MOMENT)]
    await chat.say("Friday at 2:30pm", ("Act", {"start": "2027-01-08T14:30"}))
    await chat.result({"status": "taken"})
    assert not (await chat.say("Later", ("Act", {"start": "2027-01-08T15:15+09:00"}))).tool_calls


@pytest.mark.parametrize(("id", "answer", "calls"), [(71, "not said", 1), (99, "the first", 0)])
async def test_an_id_that_is_a_number_must_be_in_the_conversation(searched, id, answer, calls):
    searched.tools.append(act(seat_id=COUNT))
    await searched.result([{"id": 71, "price": 71}])
    reply = await searched.say("The window seat", ("Act", {"seat_id": id}), answer=answer)
    assert len(reply.tool_calls) == calls


@pytest.mark.parametrize(
    ("text", "change"), [("For 3 instead", {"guests": 3}), ("On Friday", {"day": "2027-01-08"})]
)
async def test_a_new_number_or_day_does_not_name_a_row_that_has_it(chat, text, change):
    chat.tools, first = [act(guests=COUNT, day=DAY)], {"guests": 2, "day": "2027-01-07"}
    await chat.say("For 2, tomorrow", ("Act", first))
    await chat.result([{"stars": 3, "until": "2027-01-08"}, {"stars": 4, "until": "2027-01-09"}])
    assert called(await chat.say(text, ("Act", first | change))) == [("Act", first | change)]


async def test_a_question_is_asked_again_once_a_later_call_may_have_changed_its_answer(chat):
    chat.tools, ask = [ToolSchema("GetBalance"), ToolSchema("Pay")], ("GetBalance", {})
    for call, result in [(ask, {"balance": 90}), (("Pay", {}), {"status": "paid"})]:
        await chat.say("Go", call)
        await chat.result(result)
    assert called(await chat.say("What is my balance?", ask)) == [ask]


async def test_a_tool_that_is_only_named_like_a_hand_off_has_its_result_told(chat):
    chat.tools = [ToolSchema("transfer_to_savings")]
    await chat.say("Save it all", ("transfer_to_savings", {}))
    assert (await chat.result({"status": "moved"}, text="It is 5.")).text == "status: moved"


async def test_a_user_may_have_a_name(chat):
    chat.calls = [("Track", {"ticket_id": "T7"})]
    assert called(await chat.add(ChatMessage("user", "Find my T7", name="kim"))) == chat.calls
