"""The `agent` operator."""

from msgspec.structs import replace

from highway_engine.agents import parse_agent, run_agent
from highway_engine.agents.history import INITIAL_MESSAGES
from highway_engine.chat.protocol import are_file_ids
from highway_engine.core.values import Json
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action


class AgentAction(Action):
    def __init__(self, spec: document.AgentOperator, context: CompileContext) -> None:
        with context.checking(""):
            self._spec = parse_agent(spec.agent, context.compilation.registry)
            if not isinstance(self._spec.instructions, str):
                context.error("instructions", "This must be text.")
            self._instructions = context.template("instructions", self._spec.instructions)

    async def run(self, task: TaskContext) -> Json:
        async def checkpoint(state: Json) -> None:
            task.progress.action_state = state
            await task.resumable(task.run.snapshot())

        message, timezone = (task.run.inputs.get(name) for name in ("message", "timezone"))
        is_unread = isinstance(message, str) and not task.run.state.message_taken
        attachments = task.run.inputs.get("attachments")  # which other tasks may use for their own
        has_files = are_file_ids(attachments) and not task.run.state.message_taken
        imported = None if task.run.state.message_taken else task.run.inputs.get(INITIAL_MESSAGES)
        task.run.state.message_taken = True
        frame = task.frame
        unfinished = {*frame.task_ids} - frame.state.outcomes.keys() - {task.id}
        return await run_agent(
            task.ctx,
            replace(self._spec, instructions=task.text(self._instructions)),
            name=task.id,
            message=message if is_unread else None,
            attachments=attachments if has_files else None,
            initial_messages=imported,
            timezone=timezone if isinstance(timezone, str) else None,
            restored=task.progress.action_state,
            checkpoint=checkpoint,
            ends_run=not (frame.outer or frame.forks or unfinished),
        )
