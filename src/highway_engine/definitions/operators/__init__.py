"""One action for each operator."""

from collections.abc import Callable
from typing import Any

from highway_engine.core.limits import check_name
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.policies import compile_policies
from highway_engine.definitions.interpret.tree import Action, Node
from highway_engine.definitions.operators import (
    agent,
    children,
    events,
    forks,
    loops,
    reflexive,
    routing,
)
from highway_engine.definitions.operators.activities import in_background
from highway_engine.definitions.operators.calls import Call, compile_call


def _call(spec: model.Task, site: Site) -> Action:
    return compile_call(Call(spec.function, spec.args, spec.kwargs), site)


_ACTIONS: dict[type[model.Operator], Callable[[Any, Site], Action]] = {
    model.Task: _call,
    model.Activity: _call,
    model.Condition: routing.Condition,
    model.Switch: routing.Switch,
    model.Terminate: routing.Terminate,
    model.While: loops.While,
    model.Foreach: loops.Foreach,
    model.Parallel: forks.Parallel,
    model.MultiChoice: forks.MultiChoice,
    model.Join: forks.Join,
    model.Wait: events.Wait,
    model.EmitEvent: events.EmitEvent,
    model.WaitForEvent: events.WaitForEvent,
    model.ChildWorkflow: children.ChildWorkflow,
    model.Reflexive: reflexive.Reflexive,
    model.Agent: agent.Agent,
}
_FORGIVING_RULES = ("all_done", "one_success", "one_done")


def compile_node(spec: model.Operator, site: Site) -> Node:
    site.unit.task_ids.add(site.task_id)
    if spec.result_key:
        site.unit.written.add(spec.result_key)
        with site.checking("result_key"):
            check_name("A result's key", spec.result_key)
    action = _ACTIONS[type(spec)](spec, site)
    node = Node(
        site.task_id,
        site.field,
        action,
        compile_policies(spec, action, site),
        spec.result_key,
        spec.trigger_rule,
        site.reads,
        forgives=spec.trigger_rule in _FORGIVING_RULES or isinstance(spec, model.Join),
    )
    if isinstance(spec, model.Task) and spec.function == "tools.approval.request":
        site.unit.approvals.update(node.names)
    return in_background(node, site) if isinstance(spec, model.Activity) else node
