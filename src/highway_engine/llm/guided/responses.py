"""The model says how a message responds to what the agent has just asked or offered."""

from enum import StrEnum

from highway_engine.llm.guided.prompts import Question
from highway_engine.llm.request import Ask


class Response(StrEnum):
    ANSWER = "give answer"
    CONFIRMATION = "confirm"
    CORRECTION = "correct detail"
    SELECTION = "select option"
    INQUIRY = "question about options"
    REQUEST = "new request"
    END = "end conversation"


GO_AHEAD = "Shall I go ahead?"
WHAT_INSTEAD = "What should I change?"

_OFFER = "Assistant: Here are the options. Which one would you like?\nUser: "
TO_OFFER = Question(
    "intent",
    "Classify the user's reply.",
    [
        (_OFFER + reply, response)
        for reply, response in [
            ("the quietest one pls", Response.SELECTION),
            ("How long does the second one run?", Response.INQUIRY),
            ("Wait, I meant York", Response.REQUEST),
            ("No thanks, maybe another time", Response.END),
            ("K12", Response.SELECTION),
            ("Which of them is cheapest?", Response.INQUIRY),
            ("cheapest", Response.SELECTION),
            ("The Volvo sounds good", Response.SELECTION),
            ("Got anything under 300?", Response.REQUEST),
            ("Give me the cheapest", Response.SELECTION),
            ("ok, thanks", Response.END),
            ("show me dentists instead", Response.REQUEST),
            ("Which colour is the last one?", Response.INQUIRY),
            ("I'd like two of the best rated", Response.SELECTION),
            ("the second is no good", Response.END),
            ("Fine, reserve that", Response.SELECTION),
            ("make it the 5th", Response.REQUEST),
            ("which one starts earliest?", Response.INQUIRY),
            ("whichever starts first, from Monday", Response.SELECTION),
        ]
    ],
)
TO_QUESTION = Question(
    "intent",
    "Classify the user's reply.",
    [
        (f"Assistant: {asked}\nUser: {reply}", response)
        for asked, reply, response in [
            ("What is the night?", "June 4", Response.ANSWER),
            ("What is the payee?", "Hold on, how much is in my savings?", Response.REQUEST),
            ("What is the day?", "sorry, make it 60", Response.CORRECTION),
            ("What is the card number?", "Forget it, I found it", Response.END),
            ("What is the fault?", "the shower has no hot water", Response.ANSWER),
            ("What is the town?", "What time is check-out?", Response.REQUEST),
            ("What is the night?", "York, not Leeds", Response.CORRECTION),
            (GO_AHEAD, "ok, do it", Response.CONFIRMATION),
            ("What is the payee and the amount?", "Omar", Response.ANSWER),
            ("What is the fault?", "never mind, it's fine now", Response.END),
            (GO_AHEAD, "make that 3", Response.CORRECTION),
            ("What is the driver?", "ah, there are 3 of us now", Response.CORRECTION),
            (GO_AHEAD, "no", Response.END),
            (GO_AHEAD, "yes", Response.CONFIRMATION),
            ("What is the pickup?", "I'm at the station", Response.ANSWER),
        ]
    ],
)


async def response_to_offer(ask: Ask, message: str, *, about_list: bool = False) -> Response:
    options = [Response.SELECTION, Response.INQUIRY, Response.END]
    options += [] if about_list else [Response.REQUEST]
    return Response(await TO_OFFER.put(ask, _OFFER + message, options))


async def response_to_question(ask: Ask, question: str, message: str) -> Response:
    expected = Response.CONFIRMATION if question == GO_AHEAD else Response.ANSWER
    options = [expected, Response.CORRECTION, Response.REQUEST, Response.END]
    return Response(await TO_QUESTION.put(ask, f"Assistant: {question}\nUser: {message}", options))


def asking_for(names: list[str]) -> str:
    return f"What is the {' and the '.join(names).replace('_', ' ')}?"
