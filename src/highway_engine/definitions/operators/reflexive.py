"""`reflexive`: generate, verify, and generate again with the verifier's feedback."""

from contextlib import suppress

import msgspec

from highway_engine.core.errors import OutcomeUnknown, StepFailed
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.language.operations import as_text, is_true
from highway_engine.definitions.operators.calls import Call, compile_call

_CORRECTION = (
    "{{original_prompt}}\n\nYour last answer was:\n{{output}}\n\n"
    "It was rejected for this reason:\n{{feedback}}\n\nWrite a corrected answer."
)
_RUN_THE_OUTPUT = Call.of("verifier", "tools.code.exec", {"code": "{{output}}"})
_REJECTIONS = ("tool_error", "sandbox_error", "exception")
"""Errors that come from the verifier's own code, and not from the way to it."""
_VERDICT_KEYS = ("passed", "valid", "success", "ok")
_FEEDBACK_KEYS = ("feedback", "error", "reason", "message", "stderr")


class Reflexive(Action):
    calls_tools = True

    def __init__(self, spec: model.Reflexive, site: Site) -> None:
        self._turns = spec.max_turns
        self._generate = compile_call(
            Call.of("generator", spec.generator, spec.generator_kwargs), site
        )
        verifier = Call.of("verifier", spec.verifier, spec.verifier_kwargs)
        if spec.verifier in ("tools.python.run", "tools.code.exec") and not spec.verifier_kwargs:
            verifier = _RUN_THE_OUTPUT
        self._verify = compile_call(verifier, site)
        self._needs_verdict = verifier != _RUN_THE_OUTPUT
        self._prompt = site.template("generator_kwargs.prompt", spec.generator_kwargs.get("prompt"))
        self._correction = site.template(
            "correction_prompt_template", spec.correction_prompt_template or _CORRECTION
        )
        self._correct = self._generate
        if "prompt" in spec.generator_kwargs:
            corrected = spec.generator_kwargs | {"prompt": "{{correction_prompt}}"}
            self._correct = compile_call(Call.of("generator", spec.generator, corrected), site)
        site.unit.written |= {"original_prompt", "output", "feedback", "correction_prompt", "turn"}
        if not any("output" in as_text(value) for value in verifier.kwargs.values()):
            site.warn("verifier_kwargs", "The verifier never sees what it judges. Use {{output}}.")

    async def run(self, task: Task) -> JsonObject:
        given: JsonObject = {"output": "", "feedback": "", "correction_prompt": ""}
        given["original_prompt"] = task.value(self._prompt) or ""
        for turn in range(1, self._turns + 1):
            given["turn"] = turn
            result = await task.call(self._generate if turn == 1 else self._correct, **given)
            output = given["output"] = _essence(result)
            try:
                said = await task.call(self._verify, **given)
                passed, feedback = _verdict(task, said) if self._needs_verdict else (True, "")
            except StepFailed as error:
                if isinstance(error, OutcomeUnknown) or error.code not in _REJECTIONS:
                    raise
                passed, feedback = False, str(error)
            if passed:
                return {"success": True, "output": output, "response": output, "turns": turn}
            given["feedback"] = feedback
            given["correction_prompt"] = as_text(
                self._correction.evaluate(task.scope.having(**given))
            )
        raise TaskError(
            f"The verifier rejected all {self._turns} answers. It last said: {feedback:.500}",
            "not_verified",
        )


def _essence(result: Json) -> Json:
    """What a tool produced, without what it says about the call."""
    keys = [k for k in ("response", "stdout") if isinstance(result, dict) and k in result]
    return result[keys[0]] if keys else result


def _verdict(task: Task, result: Json) -> tuple[bool, str]:
    """A verdict that cannot be read is a rejection."""
    said = _essence(result)
    if isinstance(said, str):
        with suppress(msgspec.DecodeError, RecursionError):
            said = decode(said)
    for answer in (said, result):
        if isinstance(answer, dict) and (keys := [k for k in _VERDICT_KEYS if k in answer]):
            reasons = (answer[key] for key in _FEEDBACK_KEYS if answer.get(key))
            return _accepts(task, answer[keys[0]]), as_text(next(reasons, said))
    if said == "" and isinstance(result, dict) and result.get("returncode") == 0:
        return True, ""
    return _begins_with_yes(as_text(said)), as_text(said)


def _accepts(task: Task, verdict: Json) -> bool:
    """In older logs, any text but `false` accepted, even `no`."""
    is_refusal = isinstance(verdict, str) and verdict != "1" and not _begins_with_yes(verdict)
    return is_true(verdict) and not (is_refusal and task.run.applies("verdicts-in-words"))


def _begins_with_yes(text: str) -> bool:
    first_word = "".join(text.lower().split()[:1]).strip(".,:!*")
    return first_word in ("true", "pass", "passed", "ok", "yes", "valid")
