"""Checks on replay that a step's logged result goes to the call that produced it.

Replay matches calls to the log by name and count. So new code, or code that is not deterministic,
can put one call in another's place, and only their inputs tell them apart.
"""

import msgspec

from highway_engine.core.errors import ReplayMismatch
from highway_engine.core.events import LogEvent
from highway_engine.core.steps import StepCall

SHOWN_CHARACTERS = 1000

_REMEDY = (
    "Deploy code that matches, guarding the change with ctx.patched(), and the run will continue. "
    "If the code is unchanged, it is not deterministic: look for a set, a clock or a random "
    "value outside a step."
)


class _LoggedInput(msgspec.Struct):
    input: msgspec.Raw
    attempt: int
    repeatable: bool = True
    fingerprint: str | None = None
    """None for the engine's own steps, and in logs of format 1."""


_decode = msgspec.json.Decoder(_LoggedInput).decode


class InputCheck:
    def __init__(self) -> None:
        # Ordinary steps whose input has changed, by their name and either input's fingerprint.
        self._by_old_input: dict[tuple[str, str | None], str] = {}
        self._by_new_input: dict[tuple[str, str | None], str] = {}

    @property
    def has_changes(self) -> bool:
        return bool(self._by_old_input)

    def compare(self, call: StepCall, started: LogEvent) -> None:
        logged = _decode(started.data)
        if logged.attempt != 1 or not (logged.fingerprint and call.fingerprint):
            return
        if logged.fingerprint == call.fingerprint:
            return
        change = _change(call, logged)
        if call.is_exact or not (call.repeatable and logged.repeatable):
            raise ReplayMismatch(
                f"{change} Its result cannot be used for a different call. {_REMEDY}"
            )
        old, new = (call.name, logged.fingerprint), (call.name, call.fingerprint)
        if other := self._by_old_input.get(new) or self._by_new_input.get(old):
            raise _moved(call, f"{other} {change}")
        self._by_old_input[old] = self._by_new_input[new] = change

    def admit(self, call: StepCall) -> None:
        """Check a call that the log does not have. Its result may have gone to an earlier one."""
        if change := self._by_old_input.get((call.name, call.fingerprint)):
            raise _moved(call, f"{change} The first input now goes to '{call.id}'.")


def _change(call: StepCall, logged: _LoggedInput) -> str:
    old, new = _shown(logged), _shown(_decode(call.started(1, "").data))
    if old == new:
        return f"Step '{call.id}' was made for {old} and values that the log omits, which differ."
    return f"Step '{call.id}' was made for {old}, but the code now gives it {new}."


def _shown(started: _LoggedInput) -> str:
    text = bytes(started.input).decode()
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}…"


def _moved(call: StepCall, evidence: str) -> ReplayMismatch:
    return ReplayMismatch(
        f"The calls named '{call.name}' have changed places. {evidence} {_REMEDY}"
    )
