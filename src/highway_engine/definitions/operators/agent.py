"""The `agent` operator."""

from msgspec.structs import replace

from highway_engine.agents import parse_agent, run_agent
from highway_engine.core.values import Json
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action


class Agent(Action):
    def __init__(self, spec: model.Agent, site: Site) -> None:
        with site.checking(""):
            self._spec = parse_agent(spec.agent, site.unit.registry)
            self._instructions = site.template("instructions", self._spec.instructions)

    async def run(self, task: Task) -> Json:
        async def checkpoint(state: Json) -> None:
            task.progress.notes = state
            await task.resting(task.run.snapshot())

        message, timezone = (task.run.inputs.get(name) for name in ("message", "timezone"))
        is_unread = isinstance(message, str) and not task.run.state.message_taken
        task.run.state.message_taken = True
        return await run_agent(
            task.ctx,
            replace(self._spec, instructions=task.text(self._instructions)),
            message=message if is_unread else None,
            timezone=timezone if isinstance(timezone, str) else None,
            restored=task.progress.notes,
            checkpoint=checkpoint,
            ends_run=_is_all_that_is_left(task),
        )


def _is_all_that_is_left(task: Task) -> bool:
    frame = task.frame
    others = frame.block.keys() - frame.state.outcomes.keys() - {task.id}
    return not (frame.outer or frame.forks or others)
