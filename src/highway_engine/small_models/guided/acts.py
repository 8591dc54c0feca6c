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

_GIVES_UP, _GOES_ON = "give up", "continue"
STAYS_ON_TASK = MultipleChoice(
    "user wants to",
    "Say whether the user gives up the task altogether, or continues with it.",
    [
        (f"Task: {task}\nUser: {reply}", verdict)
        for task, reply, verdict in [
            ("Find hotel rooms", "Leeds, on June 4", _GOES_ON),
            ("Find hotel rooms", "Forget the hotel, I'll stay with friends", _GIVES_UP),
            ("Find hotel rooms", "the second is no good", _GOES_ON),
            ("Order a taxi", "never mind", _GIVES_UP),
            ("Order a taxi", "no, make it tomorrow instead", _GOES_ON),
            ("Order a taxi", "I don't need a taxi any more. Where can I eat?", _GIVES_UP),
            ("Pay a bill", "How long will it take?", _GOES_ON),
            ("Pay a bill", "Take me back to the receptionist", _GIVES_UP),
            ("Reserve a table", "that's too expensive", _GOES_ON),
            ("Reserve a table", "Let's skip dinner and talk about something else", _GIVES_UP),
            ("Reserve a table", "ok, thanks", _GOES_ON),
            ("Rent a bike", "Actually, cancel that, I've changed my mind", _GIVES_UP),
            ("Rent a bike", "not that one", _GOES_ON),
        ]
    ],
)


async def gives_up(model: Model, task: str, message: str) -> bool:
    question = f"Task: {task.rstrip('.')}\nUser: {message}"
    return await STAYS_ON_TASK.ask(model, question, [_GOES_ON, _GIVES_UP]) == _GIVES_UP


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
