"""The operators. An action's constructor compiles its task, and its `run` performs it."""

from collections.abc import Callable
from typing import Any

from highway_engine.core.limits import check_name
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.compile.policies import compile_policies
from highway_engine.definitions.interpret.tree import Action, Node
from highway_engine.definitions.operators import (
    activities,
    agent,
    calls,
    children,
    events,
    forks,
    loops,
    reflexive,
    routing,
)

_ACTIONS: dict[type[document.Operator], Callable[[Any, CompileContext], Action]] = {
    document.TaskOperator: calls.compile_task_call,
    document.ActivityOperator: calls.compile_task_call,
    document.ConditionOperator: routing.ConditionAction,
    document.SwitchOperator: routing.SwitchAction,
    document.ParallelOperator: forks.ParallelAction,
    document.MultiChoiceOperator: forks.MultiChoiceAction,
    document.JoinOperator: forks.JoinAction,
    document.WhileOperator: loops.WhileAction,
    document.ForeachOperator: loops.ForeachAction,
    document.WaitOperator: events.WaitAction,
    document.EmitEventOperator: events.EmitEventAction,
    document.WaitForEventOperator: events.WaitForEventAction,
    document.ReflexiveOperator: reflexive.ReflexiveAction,
    document.ChildWorkflowOperator: children.ChildWorkflowAction,
    document.TerminateOperator: routing.TerminateAction,
    document.AgentOperator: agent.AgentAction,
}
OPERATORS = {str(struct.__struct_config__.tag): struct for struct in _ACTIONS}
_TOLERANT_RULES = ("all_done", "one_success", "one_done")


def compile_node(spec: document.Operator, context: CompileContext) -> Node:
    if spec.result_key:
        context.symbols.written.add(spec.result_key)
        with context.checking("result_key"):
            check_name("A result's key", spec.result_key)
    action = _ACTIONS[type(spec)](spec, context)
    policies = compile_policies(spec, action, context)
    if isinstance(spec, document.TaskOperator) and spec.function == "tools.approval.request":
        context.symbols.approvals.update(policies.result_names)
    rule = spec.trigger_rule
    is_tolerant = rule in _TOLERANT_RULES or isinstance(spec, document.JoinOperator)
    node = Node(context.task_id, context.field, action, policies, rule, context.reads, is_tolerant)
    is_activity = isinstance(spec, document.ActivityOperator)
    return activities.in_background(node, context) if is_activity else node
