"""The step that calls a built-in tool: secrets, the time limit and the circuit breaker."""

import asyncio
from functools import reduce
from operator import getitem

import msgspec

from highway_engine.core.breakers import BreakerRules
from highway_engine.core.steps import current_step, timeout_error
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.language.operations import SecretRef
from highway_engine.language.templates import SecretSlot
from highway_engine.tools.builtin import run_builtin
from highway_engine.tools.sandbox import SandboxError
from highway_engine.tools.secrets import TemplateSecrets
from highway_engine.tools.spec import ToolError

_left_running: set[asyncio.Task[Json]] = set()


class BuiltinCall(msgspec.Struct):
    name: str
    arguments: JsonObject
    slots: list[SecretSlot]
    repeatable: bool
    timeout: float | None
    kill_on_timeout: bool
    breaker: BreakerRules | None
    breaker_key: str


async def run_call(call: BuiltinCall) -> Json:
    try:
        return await _with_breaker(call)
    except (ToolError, SandboxError) as error:
        error.retryable = True  # an agent leaves these to its model, but a task has its policy
        raise


async def _with_breaker(call: BuiltinCall) -> Json:
    if call.breaker is None:
        return await _with_timeout(call)
    services = current_step().services
    await services.check_breaker(call.breaker_key)
    try:
        result = await _with_timeout(call)
    except Exception as error:
        if call.breaker.counts(error):
            await services.report_to_breaker(call.breaker_key, call.breaker, succeeded=False)
        raise
    await services.report_to_breaker(call.breaker_key, call.breaker, succeeded=True)
    return result


async def _with_timeout(call: BuiltinCall) -> Json:
    """The time-out is enforced here and not by the runtime, so that the breaker counts it."""
    try:
        async with asyncio.timeout(call.timeout) as limit:
            if call.kill_on_timeout:
                return await _with_secrets(call)
            work = asyncio.create_task(_with_secrets(call))
            _left_running.add(work)
            work.add_done_callback(_left_running.discard)
            return await asyncio.shield(work)
    except TimeoutError:
        if call.timeout is None or not limit.expired():
            raise
        raise timeout_error(call.name, call.timeout, call.repeatable) from None


async def _with_secrets(call: BuiltinCall) -> Json:
    arguments = decode(encode(call.arguments))  # a copy, since the workflow holds the original
    if not call.slots:
        return await run_builtin(call.name, arguments)
    names = [part.name for slot in call.slots for part in slot.parts if isinstance(part, SecretRef)]
    secrets = await TemplateSecrets.load(names)
    for slot in call.slots:
        parts = (secrets.values[p.name] if isinstance(p, SecretRef) else p for p in slot.parts)
        reduce(getitem, slot.keys[:-1], arguments)[slot.keys[-1]] = "".join(parts)
    return secrets.redact(await run_builtin(call.name, arguments))
