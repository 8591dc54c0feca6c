"""What the user reads. The engine writes what it can, and checks what the model writes."""

from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from highway_engine.core.errors import Interrupted
from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ChatMessage, Model, ModelRequest, Reply, ToolSchema
from highway_engine.llm.model import ignore
from highway_engine.small_models.guided.language import ENGLISH, FROM_ENGLISH, Language
from highway_engine.small_models.guided.prompts import FewShotPrompt
from highway_engine.small_models.guided.proposal import parameters_of, without_null
from highway_engine.small_models.guided.results import (
    Outcome,
    clipped,
    outline,
    rows_in,
)
from highway_engine.small_models.guided.state import DialogueState
from highway_engine.small_models.guided.truth import Facts, write_truthfully
from highway_engine.small_models.words import words_of

_MAX_REPLY_TOKENS = 200
_MAX_QUESTIONS = 4
_NOT_DONE = "All right, I have not done that. What would you like instead?"
_NO_ACTION = "I have taken no action on that. What else can I do for you?"
_ANSWER = "(Reply in one short English sentence.)"
_REPORT = "(Tell me what this result says, in one short English sentence.)"
_WHY = "(Tell me why it failed, in one short English sentence.)"
_UNSURE = (Interrupted.code, "not_repeated", "client_timeout")

ASK = FewShotPrompt(
    "Ask the user, in one short friendly question, for what is needed and nothing else.",
    [
        (
            "Task: Send a parcel\nNeeded: who gets it; the town to send it to; the day of pick-up",
            "Sure. Who is the parcel for, where is it going, and on what date?",
        ),
        (
            "Task: See a doctor\nNeeded: which clinic (eyes, teeth, skin)",
            "Which clinic do you need: eyes, teeth or skin?",
        ),
        (
            "Task: Rent a bike\nNot possible: 90 is greater than the maximum of 14\n"
            "Needed: how many days",
            "Sorry, 14 is the most I can do. How many days would you like?",
        ),
    ],
)


class Replies:
    """Each reply is put together in English, and then translated if the user writes otherwise."""

    def __init__(
        self,
        model: Model,
        request: ModelRequest,
        state: DialogueState,
        prompt: list[ChatMessage],
        language: Language,
    ) -> None:
        """`prompt` is the one that calls are proposed for, which the server has cached."""
        self._model, self._request, self._state, self._prompt = model, request, state, prompt
        self._language, self._shown, self._paragraphs = language, "", list[str]()

    async def ask_for(self, tool: ToolSchema, missing: list[str], problems: list[str]) -> Reply:
        needs = "; ".join(_need(tool, name) for name in missing[:_MAX_QUESTIONS])
        lines = [f"Task: {tool.description.rstrip('.')}", *(f"Not possible: {p}" for p in problems)]
        question = "\n".join([*lines, f"Needed: {needs}"])
        await self._write(
            ASK.messages(question), Facts(question, "report"), f"Please tell me: {needs}."
        )
        return Reply(self._shown)

    async def report(self) -> Reply:
        shown = {tool.name for tool in self._request.tools if tool.shown}
        on_screen: dict[str, list[JsonObject]] = defaultdict(list)
        to_tell, failed = [], []
        dropped = [each for each in self._state.unreported if each.was_dropped or each.handed_back]
        for outcome in self._state.unreported:
            rows, report = rows_in(outcome.value), outcome.report
            if outcome in dropped:
                if outcome is dropped[0]:
                    await self._say(_NOT_DONE)
            elif outcome.failed:
                failed.append(outcome)
            elif outcome.tool in shown and (rows or report):
                on_screen[_noun(outcome)] += rows
            elif _as_list(outcome.value) == []:
                await self._say(_found([], _noun(outcome)))
            elif rows:
                await self._list(outcome, rows)
            elif report and report.response:
                self._add(report.response)
            else:
                to_tell.append(outcome)
        for noun, rows in on_screen.items():
            if rows:
                await self._say(_found(rows, noun))
        if to_tell:
            await self._tell(to_tell)
        if failed:
            await self._explain(failed)
        draft = self._state.draft
        for tool in self._request.tools:
            if draft and draft.missing and tool.name == draft.tool:
                await self.ask_for(tool, draft.missing, [])
        if not self._paragraphs:
            await self._say("What would you like to do next?")
        return Reply(self._shown)

    async def decline(self) -> Reply:
        await self._say("Sorry, I cannot do that here.")
        return Reply(self._shown)

    async def chat(self) -> Reply:
        text = "\n".join(message.content for message in self._prompt)
        # A user who asks "Is it cancelled?" has not shown that it is.
        record = "\n".join(
            str(outcome or message.content)
            for message, outcome in self._state.parsed
            if outcome or message.role != "user"
        )
        facts = Facts(text, "chat", record)
        await self._write(self._prompt_with(_ANSWER), facts, _NO_ACTION)
        return Reply(self._shown)

    async def _list(self, outcome: Outcome, rows: list[JsonObject]) -> None:
        """Beside other fields, such as an order's status, the rows may be no findings."""
        if _as_list(outcome.value) is None:
            self._add(clipped(outline(outcome.value, for_model=False)))
        else:
            await self._say(_found(rows, _noun(outcome)))
            self._add(clipped(outline(rows, for_model=False)))

    async def _tell(self, outcomes: list[Outcome]) -> None:
        told = "\n".join(outline(each.value, for_model=False) for each in outcomes)
        # The row that a result names, such as the product of an order, is among its facts.
        named = _spaced(told)
        rows = [r for r in self._state.rows if r and _spaced(next(iter(r.values()))) in named]
        facts = Facts(f"{told}\n{outline(rows)}", "report")
        lines = clipped(told).splitlines()
        plain = "\n".join(f"- {line}" for line in lines) if len(lines) > 1 else clipped(told)
        await self._write(self._prompt_with(_REPORT), facts, plain)

    async def _explain(self, failures: list[Outcome]) -> None:
        """An error's own text is for operators, so it is never given as it is."""
        if any(failure.code in _UNSURE for failure in failures):
            await self._say("I cannot tell whether that worked.")
        else:
            await self._say("That did not work.")
            facts = Facts("\n".join(map(str, failures)), "chat")
            await self._write(self._prompt_with(_WHY), facts, "")

    def _prompt_with(self, instruction: str) -> list[ChatMessage]:
        *earlier, last = self._prompt
        return [*earlier, replace(last, content=f"{last.content}\n\n{instruction}")]

    async def _write(self, prompt: list[ChatMessage], facts: Facts, otherwise: str) -> None:
        """Add the sentences of the model's that the facts bear out, or else `otherwise`."""
        is_english = await self._language.name() == ENGLISH
        text = await self._generate(prompt, facts, self._show if is_english else ignore)
        if text or otherwise:
            await self._say(text or otherwise)
        else:
            self._show("")

    async def _say(self, text: str) -> None:
        if (language := await self._language.name()) != ENGLISH:
            prompt = FROM_ENGLISH.messages(f"{text}\n(into {language})")
            text = await self._generate(prompt, Facts(text, "translation"), self._show) or text
        self._add(text)

    async def _generate(
        self, prompt: list[ChatMessage], facts: Facts, show: Callable[[str], None]
    ) -> str:
        limit = self._request.max_tokens or _MAX_REPLY_TOKENS
        request = ModelRequest(prompt, temperature=0, max_tokens=limit)
        return await write_truthfully(self._model, request, facts, show)

    def _add(self, paragraph: str) -> None:
        self._show(paragraph)
        self._paragraphs.append(paragraph)

    def _show(self, paragraph: str) -> None:
        """Stream the reply up to this paragraph, taking back what it no longer has."""
        text = "\n\n".join(filter(None, [*self._paragraphs, paragraph]))
        if not text.startswith(self._shown):
            self._request.on_discard()
            self._shown = ""
        if text != self._shown:
            self._request.on_delta("text", text.removeprefix(self._shown))
            self._shown = text


def _as_list(value: Json) -> list[Json] | None:
    """The list that is all of a result, under however many names."""
    while isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    return value if isinstance(value, list) else None


def _spaced(value: Json) -> str:
    """In this form, one text is within another only as whole words."""
    return f" {' '.join(words_of(outline(value)))} "


def _noun(outcome: Outcome) -> str:
    """What a result calls its list, if that is a plural."""
    fields = outcome.value.items() if isinstance(outcome.value, dict) else ()
    key = next((key for key, value in fields if rows_in(value) or value == []), "")
    return " ".join(words_of(key)) if key.endswith("s") else "results"


def _found(rows: list[JsonObject], noun: str) -> str:
    return "I found one." if len(rows) == 1 else f"I found {len(rows) or 'no'} {noun}."


def _need(tool: ToolSchema, name: str) -> str:
    schema = without_null(parameters_of(tool).get(name, {}))
    meaning = str(schema.get("description", "")).rstrip(".") or " ".join(words_of(name))
    options = f" ({', '.join(map(str, schema['enum']))})" if "enum" in schema else ""
    return meaning[:1].lower() + meaning[1:] + options
