"""Who must approve a call: nobody, the user, or a role."""

from typing import TypeAlias

from highway_engine.core.context import Context
from highway_engine.core.errors import InvalidInput, StepFailed
from highway_engine.core.limits import check_name
from highway_engine.core.steps import current_step
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.language.expressions import Path
from highway_engine.language.meter import WorkMeter
from highway_engine.language.operations import is_true
from highway_engine.language.parser import parse_condition
from highway_engine.tools.context import ToolContext
from highway_engine.tools.functions import ToolFunction, callable_function, tool_function
from highway_engine.tools.rules import Approver, ConfirmRule, rules_of
from highway_engine.tools.spec import ToolError, ToolSpec

Asked: TypeAlias = bool | str
"""A role's name, True for the user, or False for nobody."""

_NAMES = ("arguments", "context", "user_id")
_MAX_RULES = 20


class _CallNames(JsonObject):
    """Implements `language.expressions.Resolver`."""

    def resolve(self, name: str, keys: list[Json]) -> tuple[Json, list[Json]]:
        return self[name], keys


def has_rules(tool: ToolSpec) -> bool:
    """In a step: whether the answer of `whom_to_ask` could be other than `tool.confirm`."""
    if not tool.confirm:
        return False
    target = tool_function(tool, current_step().engine.registry)
    return not (tool.confirm is True and (not target or isinstance(target.spec.confirm, bool)))


async def whom_to_ask(ctx: Context, tool: ToolSpec, arguments: JsonObject) -> Asked:
    """Apply the tool's rules, in a step. If they fail, the call is refused with a ToolError."""
    try:
        asked: Asked = await ctx.step(
            f"{tool.name}.confirm", _judge, tool, arguments, kind="internal", logged_input=arguments
        )
    except StepFailed as error:
        if error.failure["code"] == ToolError.code:
            raise
        # The step's own message may quote the context, which the model must not see.
        raise ToolError(
            f"The rule for approving this call failed ({error.failure['type']}), so it did not "
            "run. The run's log has the cause."
        ) from None
    return asked


def check_rules(tool: ToolSpec) -> None:
    if len(rules := rules_of(tool.confirm)) > _MAX_RULES:
        raise InvalidInput(f"A tool has at most {_MAX_RULES} rules.")
    for rule in rules:
        if rule.role is not None:
            check_name("A role", rule.role)
        if rule.when is None and rule is not rules[-1]:
            raise InvalidInput("A rule without `when` always applies, so it must be the last.")
        reads: list[Path] = []
        if rule.when is not None:
            parse_condition(rule.when, reads)
        for path in reads:
            _check_path(path, tool.parameters.get("properties"))


def _check_path(path: Path, parameters: JsonObject | None) -> None:
    name, key, *_ = *path.static_keys(), None
    if isinstance(path.start, str) and name not in _NAMES:
        raise InvalidInput(f"A rule reads only {', '.join(_NAMES)}, and not '{name}'.")
    if name == "arguments" and key and parameters and key not in parameters:
        raise InvalidInput(
            f"'{key}' is not one of the tool's parameters.{did_you_mean(key, parameters)}"
        )


async def _judge(tool: ToolSpec, arguments: JsonObject) -> Asked:
    """What a definition declares can add to a function's own `confirm`, and never relax it."""
    target = await callable_function(tool)
    own = rules_of(target.spec.confirm) if target else []
    inherited = {rule.function for rule in own if rule.function}
    declared = [rule for rule in rules_of(tool.confirm) if rule.function not in inherited]
    first, second = [await _apply(rules, tool, target, arguments) for rules in (own, declared)]
    return second if isinstance(second, str) and first is True else first or second


async def _apply(
    rules: list[ConfirmRule], tool: ToolSpec, target: ToolFunction | None, arguments: JsonObject
) -> Asked:
    schemas = tool.parameters.get("properties", {})
    defaults = {
        k: s["default"] for k, s in schemas.items() if isinstance(s, dict) and "default" in s
    }
    values, ctx = decode(encode(defaults | arguments)), ToolContext[object].current()
    for rule in rules:
        if rule.function:
            typed = target.signature.with_defaults(decode(encode(arguments))) if target else values
            return _asked_by(await rule.call(typed, ctx))
        names = _CallNames(arguments=values, context=ctx.context, user_id=ctx.user_id)
        with WorkMeter("The condition reads or makes too much.").running():
            if rule.when is None or is_true(parse_condition(rule.when, []).evaluate(names)):
                return rule.role or True
    return False


def _asked_by(returned: object) -> Asked:
    if isinstance(returned, Approver):
        return returned.role
    if isinstance(returned, bool):
        return returned
    raise InvalidInput(
        f"`confirm` must return True, False or an Approver, not a {type(returned).__name__}."
    )
