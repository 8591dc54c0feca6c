"""`reflexive`: generate, verify, and generate again with the verifier's feedback."""

from contextlib import suppress

import msgspec

from highway_engine.core.errors import OutcomeUnknown, StepFailed
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CallSpec, CompileContext
from highway_engine.definitions.interpret.execution import call_within
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.operators.calls import compile_call
from highway_engine.language.errors import TaskError
from highway_engine.language.operations import as_text, is_true

_CORRECTION = (
    "{{original_prompt}}\n\nYour last answer was:\n{{output}}\n\n"
    "It was rejected for this reason:\n{{feedback}}\n\nWrite a corrected answer."
)
_PROVIDED = ("original_prompt", "output", "feedback", "correction_prompt", "turn")
_RUN_THE_OUTPUT = "tools.code.exec", {"code": "{{output}}"}
_VERIFIER_ERRORS = ("tool_error", "sandbox_error", "exception")
"""The codes of errors that the verifier's own code raises. They count as rejections."""
_VERDICT_KEYS = ("passed", "valid", "success", "ok")
_FEEDBACK_KEYS = ("feedback", "error", "reason", "message", "stderr")


class ReflexiveAction(Action):
    calls_tools = True

    def __init__(self, spec: document.ReflexiveOperator, context: CompileContext) -> None:
        self._turns, prompt = spec.max_turns, spec.generator_kwargs.get("prompt")
        self._generate = _compile("generator", spec.generator, spec.generator_kwargs, context)
        verifier, kwargs = spec.verifier, spec.verifier_kwargs
        if verifier in ("tools.python.run", "tools.code.exec") and not kwargs:
            verifier, kwargs = _RUN_THE_OUTPUT
        self._verify = _compile("verifier", verifier, kwargs, context)
        self._needs_verdict = (verifier, kwargs) != _RUN_THE_OUTPUT
        self._prompt = context.template("generator_kwargs.prompt", prompt)
        correction = spec.correction_prompt_template or _CORRECTION
        self._correction = context.template("correction_prompt_template", correction)
        self._correct = self._generate
        if "prompt" in spec.generator_kwargs:
            corrected = spec.generator_kwargs | {"prompt": "{{correction_prompt}}"}
            self._correct = _compile("generator", spec.generator, corrected, context)
        context.symbols.written.update(_PROVIDED)
        if not any("output" in as_text(value) for value in kwargs.values()):
            context.warn(
                "verifier_kwargs", "The verifier never sees what it judges. Use {{output}}."
            )

    async def run(self, task: TaskContext) -> JsonObject:
        extra: JsonObject = {"output": "", "feedback": "", "correction_prompt": ""}
        extra["original_prompt"] = task.value(self._prompt) or ""
        for turn in range(1, self._turns + 1):
            extra["turn"] = turn
            generate = self._generate if turn == 1 else self._correct
            output = extra["output"] = _output_of(await call_within(task, generate, **extra))
            try:
                reply = await call_within(task, self._verify, **extra)
                passed, feedback = _verdict(task, reply) if self._needs_verdict else (True, "")
            except StepFailed as error:
                if isinstance(error, OutcomeUnknown) or error.code not in _VERIFIER_ERRORS:
                    raise
                passed, feedback = False, str(error)
            if passed:
                return {"success": True, "output": output, "response": output, "turns": turn}
            extra["feedback"] = feedback
            correction = self._correction.evaluate(task.scope.with_names(**extra))
            extra["correction_prompt"] = as_text(correction)
        raise TaskError(
            f"The verifier rejected all {self._turns} answers. It last said: {feedback:.500}",
            "not_verified",
        )


def _compile(role: str, function: str, kwargs: JsonObject, context: CompileContext) -> Action:
    return compile_call(CallSpec(function, [], kwargs, role, f"{role}_kwargs"), context)


def _output_of(result: Json) -> Json:
    """A tool's text, without the rest of its result."""
    keys = [k for k in ("response", "stdout") if isinstance(result, dict) and k in result]
    return result[keys[0]] if keys else result


def _verdict(task: TaskContext, result: Json) -> tuple[bool, str]:
    """Whether the verifier accepts, and its feedback. An unreadable verdict is a rejection."""
    reply = _output_of(result)
    if isinstance(reply, str):
        with suppress(msgspec.DecodeError, RecursionError):
            reply = decode(reply)
    for answer in (reply, result):
        if isinstance(answer, dict) and (keys := [k for k in _VERDICT_KEYS if k in answer]):
            reasons = (answer[key] for key in _FEEDBACK_KEYS if answer.get(key))
            return _accepts(task, answer[keys[0]]), as_text(next(reasons, reply))
    if reply == "" and isinstance(result, dict) and result.get("returncode") == 0:
        return True, ""
    return _begins_with_yes(as_text(reply)), as_text(reply)


def _accepts(task: TaskContext, verdict: Json) -> bool:
    """In older logs, any text but `false` accepted, even `no`."""
    is_refusal = isinstance(verdict, str) and verdict != "1" and not _begins_with_yes(verdict)
    return is_true(verdict) and not (is_refusal and task.run.applies("verdicts-in-words"))


def _begins_with_yes(text: str) -> bool:
    first_word = "".join(text.lower().split()[:1]).strip(".,:!*")
    return first_word in ("true", "pass", "passed", "ok", "yes", "valid")
