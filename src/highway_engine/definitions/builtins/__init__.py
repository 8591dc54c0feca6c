"""The built-in tools that control the run itself. Those that are one step are in `tools`."""

from highway_engine.definitions.builtins import goals, human_input, variables, workflows
from highway_engine.definitions.compile.context import CallCompiler

CONTROL_TOOLS: dict[str, CallCompiler] = {
    "tools.agent.init_goal": goals.init_goal,
    "tools.agent.reflexive_loop": goals.reflexive_loop,
    "tools.agent.run_goal": goals.pursue_goal,
    "tools.approval.request": human_input.request_approval,
    "tools.cron.durable_cron": workflows.durable_cron,
    "tools.simple_counter.increment_counter": variables.increment_counter,
    "tools.simple_counter.init_counter": variables.init_counter,
    "tools.update.handle": human_input.HandleUpdateAction,
    "tools.variables.append": variables.append_variable,
    "tools.variables.set": variables.set_variable,
    "tools.workflow.cancel_branch": workflows.cancel_branch,
    "tools.workflow.execute": workflows.execute_workflow,
    "tools.workflow.wait_for_branch": workflows.wait_for_branch,
    "tools.workflow.wait_for_parallel_branches": workflows.wait_for_branches,
}
