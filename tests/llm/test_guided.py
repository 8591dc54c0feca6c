"""What the engine does with a guided model's decisions, the bad ones above all."""

import json
from datetime import date

import pytest

from highway_engine.agents.plans import schema_of
from highway_engine.agents.spec import FINISH
from highway_engine.agents.window import with_turn_notes
from highway_engine.llm import ChatMessage, Draft, ToolSchema, call_llm
from highway_engine.llm.schemas import object_of

TODAY = date(2027, 1, 6)
TEXT, DAY = {"type": "string"}, {"type": "string", "format": "date"}
SEARCH = ToolSchema(
    "SearchRooms", "Search for rooms.", object_of({"town": TEXT, "hotel": TEXT, "day": DAY})
)
BOOK = ToolSchema(
    "BookRoom", "Book one.", object_of({"room_id": TEXT, "price": {"type": "number"}})
)
ROOMS = [
    {"room_id": "K12", "view": "Garden", "opens": "15:00", "price": 120},
    {"room_id": "B70", "view": "Harbour", "opens": "14:00", "price": 95},
    {"room_id": "C33", "view": "Street", "opens": "09:30", "price": 101},
]
ANSWER, SELECT, CORRECT = "give answer", "select option", "correct detail"
FOUND = {"town": "Leeds", "hotel": "Astra", "day": "2027-01-07"}


class Chat:
    """Its model answers each question from `answers`, by the property's name.

    Of a list of answers it gives the first that is on offer. Left to itself, it sees a new request
    and takes any value that it is offered.
    """

    def __init__(self, model):
        self.model, self.tools, self.messages, self.answers = model, [SEARCH, BOOK], [], {}
        self.grounding = True
        model.respond = self._respond

    def _respond(self, request):
        if schema := request.body.get("format"):
            asked = schema["properties"].items()
            return json.dumps({name: self._answer(name, shape) for name, shape in asked})
        return "Some words."

    def _answer(self, name, shape):
        if (options := shape.get("enum")) is None:
            return self.answers.get(name)
        wanted = self.answers.get(name, options)
        liked = [*(wanted if isinstance(wanted, list) else [wanted]), *reversed(options)]
        return next(answer for answer in liked if answer in options)

    async def say(self, text, **answers):
        self.answers = {
            "tool": "None",
            "intent": "new request",
            "category": "unspecified",
        } | answers
        return await self._add(ChatMessage("user", text))

    async def result(self, value, failed=False):
        call = self.messages[-1].tool_calls[0]
        return await self._add(
            ChatMessage("tool", json.dumps(value), [], call.id, call.name, failed)
        )

    async def _add(self, message):
        self.messages.append(message)
        self.streamed = []
        reply = await call_llm(
            messages=self.messages,
            tools=self.tools,
            guided=True,
            grounding=self.grounding,
            today=TODAY,
            timezone="Asia/Tokyo",
            on_delta=lambda _, text: self.streamed.append(text),
        )
        self.messages.append(reply.message)
        return reply


@pytest.fixture
def chat(model):
    return Chat(model)


@pytest.fixture
async def shown(chat):
    """A chat in which rooms are on offer."""
    await chat.say("The Astra in Leeds, tomorrow", tool="SearchRooms", town="Leeds", hotel="Astra")
    await chat.result({"rooms": ROOMS})
    return chat


def called(reply):
    return [(call.name, call.arguments) for call in reply.tool_calls]


async def test_values_that_nobody_said_are_asked_for(chat):
    reply = await chat.say("I need a room", tool="SearchRooms", town="Paris", hotel="a room")

    assert reply.draft == Draft("SearchRooms", {}, ["town", "hotel", "day"])
    assert chat.model.requests[-1].last["content"].endswith("Needed: town; hotel; day")
    assert (reply.tool_calls, chat.streamed) == ([], ["Some ", "words."])


async def test_arguments_gather_over_turns_and_take_corrections(chat):
    await chat.say("A room in Leds on March 3", tool="SearchRooms", town="Leeds")
    aside = await chat.say("Are you a robot?", hotel="robot")
    await chat.say("Sorry, I meant York, on the 5th", tool="SearchRooms", town="York")
    reply = await chat.say("Astra", intent=ANSWER, town="London", hotel="Astra")

    assert aside.draft.arguments == {"town": "Leeds", "day": "2027-03-03"}
    assert called(reply) == [
        ("SearchRooms", {"town": "York", "hotel": "Astra", "day": "2027-03-05"})
    ]


@pytest.mark.parametrize(
    "text", ["tomorrow", "Leeds, on Friday", "the cheapest", "book K12", "yes"]
)
@pytest.mark.parametrize("stage", ["opening", "asked", "offered"])
async def test_no_wording_acts_against_the_models_answers(chat, text, stage):
    if stage != "opening":
        day = "tomorrow" if stage == "offered" else None
        await chat.say(
            "Astra, York, tomorrow", tool="SearchRooms", town="York", hotel="Astra", day=day
        )
    if stage == "offered":
        await chat.result({"rooms": ROOMS})
    before = chat.messages[-1].draft if chat.messages else None

    reply = await chat.say(text, intent="end conversation", town="Leeds")

    assert (reply.tool_calls, reply.draft) == ([], before)


async def test_a_request_is_not_its_own_value(chat):
    chat.tools = [ToolSchema("OpenTicket", "", object_of({"problem": TEXT}))]
    text = "I need to put in a ticket"
    assert (await chat.say(text, tool="OpenTicket", problem=text)).draft.missing == ["problem"]


async def test_there_may_point_to_the_message_before(chat):
    await chat.say("Does it rain in Leeds?")
    reply = await chat.say("I need a room there", tool="SearchRooms", town="Leeds")
    assert reply.draft.arguments == {"town": "Leeds"}


async def test_an_unfinished_call_goes_on_after_another(chat):
    chat.tools = [SEARCH, ToolSchema("Hours")]
    await chat.say("The Astra in Leeds", tool="SearchRooms", town="Leeds", hotel="Astra")
    await chat.say("When do you open?", tool="Hours")
    await chat.result({"opens": "09:00"})
    assert called(await chat.say("Tomorrow, then", tool="Hours")) == [("SearchRooms", FOUND)]


async def test_a_date_is_left_out_if_the_model_says_so(chat):
    reply = await chat.say("My call yesterday was about a room", tool="SearchRooms", day=None)
    assert reply.draft.arguments == {}


@pytest.mark.parametrize(
    ("written", "role", "arguments"),
    [
        (["savings", "savings"], "target", {"target": "savings"}),
        (["savings", None], "target", {"target": "savings"}),
        (["gold", "savings"], "source", {"source": "savings"}),
        (["cash", "savings"], "source", {"source": "cash", "target": "savings"}),
    ],
)
async def test_the_model_is_asked_where_a_lone_value_goes(chat, written, role, arguments):
    chat.tools = [ToolSchema("Move", "", object_of({"source": TEXT, "target": TEXT, "day": DAY}))]
    answers = {"tool": "Move", "source": written[0], "target": written[1], "is": role}
    assert (await chat.say("cash, savings", **answers)).draft.arguments == arguments


async def test_a_choice_may_be_paraphrased_but_not_conjured(chat):
    reason = {"enum": ["damaged", "too big"]}
    chat.tools = [ToolSchema("Refund", "", object_of({"order_id": TEXT, "reason": reason}))]
    await chat.say("I want a refund", tool="Refund", category="damaged")
    waiting = await chat.say("A-17", intent=ANSWER, category="damaged")
    reply = await chat.say("It broke", intent=ANSWER, category="damaged")
    assert waiting.draft.missing == ["reason"]
    assert called(reply) == [("Refund", {"order_id": "A-17", "reason": "damaged"})]


async def test_a_tool_that_needs_an_unknown_id_gives_way_to_its_search(chat):
    reply = await chat.say("I want to book a room", tool="BookRoom")
    assert reply.draft.tool == "SearchRooms"


async def test_what_was_said_before_the_search_holds_for_the_chosen_row(chat):
    tag = TEXT | {"description": "The chosen bike"}
    chat.tools = [
        ToolSchema("ListBikes"),
        ToolSchema("RentBike", "", object_of({"tag": tag, "until": DAY})),
    ]
    await chat.say("I want a racer until Friday", tool="RentBike", tag="racer")
    await chat.result([{"tag": "B-17", "make": "BiciMax"}, {"tag": "B-29", "make": "Velo"}])
    reply = await chat.say("the BiciMax", intent=SELECT)
    assert called(reply) == [("RentBike", {"tag": "B-17", "until": "2027-01-08"})]


@pytest.mark.parametrize(
    ("text", "item", "row"),
    [
        ("whichever costs least overall", "cheapest", 1),
        ("the earliest", "earliest", 2),
        ("the least expensive", "cheapest", 1),
        ("option 1", "first", 0),
        ("number three", "first", 2),
        ("not the first, the last", "last", 2),
        ("c33", "first", 2),
        ("the harbour view", "first", 1),
        ("the one at 3pm", "last", 0),
        ("the $101 room", "first", 2),
    ],
)
async def test_a_row_brings_its_own_values(shown, text, item, row):
    reply = await shown.say(text, intent=SELECT, item=item, price=1)
    assert called(reply) == [("BookRoom", {k: ROOMS[row][k] for k in ("room_id", "price")})]


@pytest.mark.parametrize("text", ["Book one", "Book Z99 for $77", "I'll take 2 of them"])
async def test_no_row_is_chosen_for_the_user(shown, text):
    reply = await shown.say(text, intent=SELECT, tool="BookRoom", item="first")
    assert (reply.tool_calls, reply.draft.missing) == ([], ["room_id", "price"])


async def test_a_question_about_a_row_books_nothing_but_may_be_followed_up(shown):
    answer = await shown.say("Which is cheapest?", intent="question about options")
    facts = shown.model.requests[-1].last["content"]
    reply = await shown.say("I'll take it", intent=SELECT)
    assert answer.tool_calls == []
    assert facts.startswith("cheapest: room_id: B70,")
    assert "K12" not in facts
    assert called(reply) == [("BookRoom", {"room_id": "B70", "price": 95})]


async def test_turning_a_list_down_may_come_with_a_new_request(shown):
    shown.tools.append(ToolSchema("Complain", "", object_of({"about": TEXT})))
    answers = {"intent": "end conversation", "tool": "Complain", "about": "noisy lift"}
    reply = await shown.say("No thanks. Also, report the noisy lift", **answers)
    assert called(reply) == [("Complain", {"about": "noisy lift"})]


@pytest.mark.parametrize(("verdict", "calls"), [("give up", [("finish", {})]), ("continue", [])])
async def test_a_user_who_gives_up_is_handed_back(shown, verdict, calls):
    shown.tools.append(schema_of(FINISH))
    assert called(await shown.say("Forget the room", **{"user wants to": verdict})) == calls


async def test_a_typed_yes_proposes_the_same_call_again(shown):
    first = await shown.say("K12", intent=SELECT)
    await shown.result({"error": "Not run.", "code": "superseded"}, failed=True)
    assert called(await shown.say("yes", intent="confirm")) == called(first) != []


def cut_short(chat, *messages, how="stopped"):
    messages[-1].cut_short = how
    chat.messages += with_turn_notes(messages)


@pytest.mark.parametrize("how", ["stopped", "failed"])
async def test_a_request_whose_turn_was_cut_short_is_not_read_again(chat, how):
    cut_short(chat, ChatMessage("user", "The Astra in Leeds, tomorrow"), how=how)
    reply = await chat.say("Hello", tool="SearchRooms", town="Leeds", hotel="Astra")
    assert (reply.tool_calls, reply.draft.arguments) == ([], {})


async def test_a_stopped_choice_or_call_is_not_proposed_again(shown):
    cut_short(shown, ChatMessage("user", "K12"))
    assert (await shown.say("Hello", intent=SELECT)).tool_calls == []

    (call,) = (await shown.say("K12", intent=SELECT)).tool_calls
    cut_short(shown, ChatMessage("tool", '{"code":"cancelled"}', [], call.id, call.name, True))
    assert (await shown.say("Good day", intent=SELECT, tool="BookRoom")).tool_calls == []


async def test_a_booking_that_a_stop_came_too_late_for_is_still_told(shown):
    (call,) = (await shown.say("K12", intent=SELECT)).tool_calls
    cut_short(shown, ChatMessage("tool", '{"code":"X4"}', [], call.id, call.name))
    await shown.say("Hello")
    assert shown.model.requests[-1].last["content"] == "BookRoom returned:\ncode: X4"


async def test_a_change_after_a_proposal_searches_again_and_forgets_the_old_row(shown):
    await shown.say("K12", intent=SELECT)
    await shown.result({"error": "Not run.", "code": "superseded"}, failed=True)

    reply = await shown.say("Make it Friday", intent=CORRECT)
    await shown.result({"rooms": ROOMS[1:]})

    assert called(reply) == [("SearchRooms", FOUND | {"day": "2027-01-08"})]
    assert (await shown.say("Book it", intent=SELECT)).draft.arguments == {}


async def test_a_finished_call_is_not_repeated_unasked(shown):
    await shown.say("K12", intent=SELECT)
    await shown.result({"status": "booked", **ROOMS[0]})
    reply = await shown.say("I want to book again", tool="BookRoom")
    assert (reply.tool_calls, reply.draft.arguments) == ([], {})


async def test_a_value_that_the_tool_blames_is_dropped(chat):
    await chat.say("The Astra in Xyz, tomorrow", tool="SearchRooms", town="Xyz", hotel="Astra")
    await chat.result({"error": "There is no town 'Xyz'."}, failed=True)
    reply = await chat.say("Leeds", tool="SearchRooms", town="Leeds")
    assert called(reply) == [("SearchRooms", FOUND)]


async def test_a_sub_agents_action_is_told_as_an_outcome_and_not_as_a_list(shown):
    await shown.say("K12", intent=SELECT)
    await shown.result({"actions": [{"tool": "Pay", "result": '{"code": "X4"}'}]})
    asked = shown.model.requests[-1]
    assert asked.last["content"] == "Pay returned:\ncode: X4"
    assert asked.body["messages"][0]["content"].startswith("Tell the user the outcome")


@pytest.mark.parametrize(
    ("template", "task", "read"),
    [
        ("https://a.example/{town}", '{"town": "São Paulo/?"}', "S%C3%A3o%20Paulo%2F%3F"),
        ("https://a.example/{town}", '{"city": "Leeds"}', None),
        ("https://a.example/{town}", "Leeds", None),
        ("https://{town}/guide", '{"town": "Leeds"}', None),
    ],
)
async def test_a_page_that_the_instructions_name_is_read_for_the_task(chat, template, task, read):
    chat.tools = [ToolSchema("ReadPage", "Read a web page.", object_of({"url": TEXT}))]
    chat.messages = [ChatMessage("system", f"Read {template}, and report.")]
    reply = await chat.say(task, tool="ReadPage")
    assert called(reply) == ([("ReadPage", {"url": f"https://a.example/{read}"})] if read else [])


async def test_an_outcome_beside_a_list_is_told_too(chat):
    await chat.say("The Astra in Leeds, tomorrow", tool="SearchRooms", town="Leeds", hotel="Astra")
    await chat.result({"rooms": ROOMS})
    chat.messages.pop()  # the notice comes before the list is told
    reply = await chat._add(ChatMessage("user", "The lift is broken.", name="notice"))
    told, listed = (request.last["content"] for request in chat.model.requests[-2:])
    assert ("lift" in told, "K12" in told, "K12" in listed) == (True, False, True)
    assert reply.text == "".join(chat.streamed) == "Some words.\n\nSome words."


async def test_a_notice_is_passed_on_and_not_acted_on(shown):
    shown.answers = {"tool": "BookRoom"}
    reply = await shown._add(ChatMessage("user", "BookRoom for K12 succeeded", name="notice"))
    assert (reply.text, reply.tool_calls) == ("Some words.", [])


@pytest.mark.parametrize(
    ("name", "schema", "text", "written", "value"),
    [
        ("guests", {"type": "integer"}, "six of us at 7pm", 6, 6),
        ("guests", {"type": "integer", "maximum": 4}, "six of us", 6, None),
        ("time", TEXT, "at 7.30pm", "7.30pm", "19:30"),
        (
            "start",
            TEXT | {"format": "date-time"},
            "Friday at 9am",
            "friday 9am",
            "2027-01-08T09:00:00+09:00",
        ),
        ("until", {"anyOf": [DAY, {"type": "null"}]}, "in two weeks", "in two weeks", "2027-01-20"),
        ("email", TEXT, "it's ann.lee@example.com.", "ann.lee@example.com", "ann.lee@example.com"),
        ("order_id", TEXT, "order A-17, from May 30", "A-17", "A-17"),
        ("order_id", TEXT, "my order", "my order", None),
        ("name", TEXT, "I am Katrin", "Kathrin", None),
        ("name", TEXT, "We come on April 2", "April", None),
        ("name", TEXT, "A table for 2 under Kim", "A table for 2 under Kim", "Kim"),
        ("city", TEXT, "from SF", "San Francisco", "San Francisco"),
        ("size", {"enum": ["small", "large"]}, "a larger one", "large", "large"),
        (
            "tags",
            {"type": "array", "items": TEXT},
            "red and blue",
            ["red", "blue"],
            ["red", "blue"],
        ),
        ("tags", {"type": "array", "items": TEXT}, "red", ["red", "green"], None),
    ],
)
async def test_each_kind_of_parameter_is_grounded(chat, name, schema, text, written, value):
    chat.tools = [ToolSchema("Act", "Do it.", object_of({name: schema}))]
    reply = await chat.say(text, tool="Act", **{name: written})
    assert called(reply) == ([("Act", {name: value})] if value else [])


@pytest.mark.parametrize(("grounding", "hotel"), [(True, None), (False, "Astra")])
async def test_grounding_drops_text_that_the_user_did_not_say(model, grounding, hotel):
    chat = Chat(model)
    chat.grounding = grounding
    await chat.say("Rooms in Leeds", tool="SearchRooms", town="Leeds", hotel="Astra")
    assert chat.messages[-1].draft.arguments.get("hotel") == hotel
