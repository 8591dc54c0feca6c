"""A conversation with a scripted model under guidance, and the tools that it has."""

import json
from datetime import date

from highway_engine.llm import ChatMessage, ToolSchema, call_llm
from highway_engine.llm.schemas import object_of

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


def called(reply):
    return [(call.name, call.arguments) for call in reply.tool_calls]
