"""The model classifies a message as a response to the question or list that came before it."""

from enum import StrEnum

from highway_engine.llm import Model
from highway_engine.small_models.guided.prompts import MultipleChoice


class DialogueAct(StrEnum):
    ANSWER = "give answer"
    CONFIRMATION = "confirm"
    CORRECTION = "correct detail"
    SELECTION = "select option"
    INQUIRY = "question about options"
    REQUEST = "new request"
    END = "end conversation"


GO_AHEAD = "Shall I go ahead?"
WHAT_INSTEAD = "What should I change?"

_LISTING = "Assistant: Here are the options. Which one would you like?\nUser: "
AFTER_LISTING = MultipleChoice(
    "intent",
    "Classify the user's reply.",
    [
        (_LISTING + reply, act)
        for reply, act in [
            ("the quietest one pls", DialogueAct.SELECTION),
            ("How long does the second one run?", DialogueAct.INQUIRY),
            ("Wait, I meant York", DialogueAct.REQUEST),
            ("No thanks, maybe another time", DialogueAct.END),
            ("K12", DialogueAct.SELECTION),
            ("Which of them is cheapest?", DialogueAct.INQUIRY),
            ("cheapest", DialogueAct.SELECTION),
            ("The Volvo sounds good", DialogueAct.SELECTION),
            ("Got anything under 300?", DialogueAct.REQUEST),
            ("Give me the cheapest", DialogueAct.SELECTION),
            ("ok, thanks", DialogueAct.END),
            ("show me dentists instead", DialogueAct.REQUEST),
            ("Which colour is the last one?", DialogueAct.INQUIRY),
            ("I'd like two of the best rated", DialogueAct.SELECTION),
            ("the second is no good", DialogueAct.END),
            ("Fine, reserve that", DialogueAct.SELECTION),
            ("make it the 5th", DialogueAct.REQUEST),
            ("which one starts earliest?", DialogueAct.INQUIRY),
            ("whichever starts first, from Monday", DialogueAct.SELECTION),
        ]
    ],
)
AFTER_QUESTION = MultipleChoice(
    "intent",
    "Classify the user's reply.",
    [
        (f"Assistant: {asked}\nUser: {reply}", act)
        for asked, reply, act in [
            ("What is the night?", "June 4", DialogueAct.ANSWER),
            ("What is the payee?", "Hold on, how much is in my savings?", DialogueAct.REQUEST),
            ("What is the day?", "sorry, make it 60", DialogueAct.CORRECTION),
            ("What is the card number?", "Forget it, I found it", DialogueAct.END),
            ("What is the fault?", "the shower has no hot water", DialogueAct.ANSWER),
            ("What is the town?", "What time is check-out?", DialogueAct.REQUEST),
            ("What is the night?", "York, not Leeds", DialogueAct.CORRECTION),
            (GO_AHEAD, "ok, do it", DialogueAct.CONFIRMATION),
            ("What is the payee and the amount?", "Omar", DialogueAct.ANSWER),
            ("What is the fault?", "never mind, it's fine now", DialogueAct.END),
            (GO_AHEAD, "make that 3", DialogueAct.CORRECTION),
            ("What is the driver?", "ah, there are 3 of us now", DialogueAct.CORRECTION),
            (GO_AHEAD, "no", DialogueAct.END),
            (GO_AHEAD, "yes", DialogueAct.CONFIRMATION),
            ("What is the pickup?", "I'm at the station", DialogueAct.ANSWER),
        ]
    ],
)


async def act_after_listing(model: Model, message: str, *, about_list: bool = False) -> DialogueAct:
    options = [DialogueAct.SELECTION, DialogueAct.INQUIRY, DialogueAct.END]
    options += [] if about_list else [DialogueAct.REQUEST]
    return DialogueAct(await AFTER_LISTING.ask(model, _LISTING + message, options))


async def act_after_question(model: Model, question: str, message: str) -> DialogueAct:
    expected = DialogueAct.CONFIRMATION if question == GO_AHEAD else DialogueAct.ANSWER
    options = [expected, DialogueAct.CORRECTION, DialogueAct.REQUEST, DialogueAct.END]
    return DialogueAct(
        await AFTER_QUESTION.ask(model, f"Assistant: {question}\nUser: {message}", options)
    )


def asking_for(names: list[str]) -> str:
    return f"What is the {' and the '.join(names).replace('_', ' ')}?"
