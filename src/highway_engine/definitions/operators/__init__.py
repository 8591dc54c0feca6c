"""One action for each operator."""

from collections.abc import Callable
from typing import Any

from highway_engine.core.limits import check_name
from highway_engine.definitions import model
from highway_engine.definitions.operators import agent
from highway_engine.definitions.policies import compile_policies
from highway_engine.definitions.site import Site
from highway_engine.definitions.tree import Action, Node

_ACTIONS: dict[type[model.Operator], Callable[[Any, Site], Action]] = {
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
    return Node(
        site.task_id,
        site.field,
        action,
        compile_policies(spec, action, site),
        spec.result_key,
        spec.trigger_rule,
        forgives=spec.trigger_rule in _FORGIVING_RULES or isinstance(spec, model.Join),
    )
