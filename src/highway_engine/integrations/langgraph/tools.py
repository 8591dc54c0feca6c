"""Makes each call to a LangChain tool a step, whether a `ToolNode` or a node's code makes it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Command, interrupt
from pydantic_core import to_jsonable_python

from highway_engine.agents import ToolOutput
from highway_engine.core.errors import Failure, InvalidInput
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.integrations.bridge.turn import Scope, current_scope, is_edited
from highway_engine.integrations.langgraph.scope import GraphTurn, current_graph
from highway_engine.llm import ToolCall

_run, _arun = BaseTool.run, BaseTool.arun


class _Call:
    def __init__(
        self,
        graph: GraphTurn,
        tool: BaseTool,
        run: Callable[..., Any],
        tool_input: Any,
        *args: Any,
        **options: Any,
    ) -> None:
        self._graph, self._tool, self._input = graph, tool, tool_input
        self._bind: Callable[[Any], Callable[[], Any]] = lambda given: partial(
            run, tool, given, *args, **options
        )
        self._id: str | None = options.get("tool_call_id")
        shown = (
            tool._filter_injected_args(tool_input)
            if isinstance(tool_input, dict)
            else {"input": tool_input}
        )
        self._arguments: JsonObject = to_jsonable_python(shown, fallback=str)
        self._live: list[Any] = []

    async def result(self) -> Any:
        tool = self._tool
        output = await self._graph.turn.call_tool(
            ToolCall(self._id or "", tool.name, self._arguments),
            self._run,
            lambda: convert_to_openai_tool(tool)["function"]["parameters"],
        )
        if not output.raw and (output.error or not self._live):
            if self._id is None:
                return output.for_model
            status = "error" if output.error else "success"
            return ToolMessage(
                output.for_model, tool_call_id=self._id, name=tool.name, status=status
            )
        if output.deferred and not self._live:
            await self._interrupt_again(output.raw)
        result = self._live[0] if self._live else self._graph.history.load(output.raw["result"])
        if isinstance(result, GraphInterrupt):
            raise result
        if (output.raw or {}).get("is_raised"):
            raise ParentCommand(result)
        if is_edited(output) and isinstance(result, ToolMessage):
            result.content = output.for_model
        return result

    async def _run(self, approved: JsonObject) -> ToolOutput:
        scope, is_raised = current_scope.get(), False
        assert scope
        try:
            result = await current_step().invoke(self._bind(self._with(approved)))
        except GraphInterrupt as paused:
            self._live = [paused]
            has_graph = any(place.startswith(scope.key) for place in self._graph.task_ids)
            return ToolOutput(raw={"scope": has_graph and scope.key}, deferred=True)
        except ParentCommand as command:
            result, is_raised = command.args[0], True
        self._live = [result]
        output = _as_output(result)
        with suppress(TypeError):  # after a crash, the model then gets what the transcript shows
            output.raw = {"result": self._graph.history.dump(result), "is_raised": is_raised}
        return output

    def _with(self, approved: JsonObject) -> Any:
        if approved == self._arguments:
            return self._input
        given = self._input if isinstance(self._input, dict) else {}
        return approved | {key: value for key, value in given.items() if key not in self._arguments}

    async def _interrupt_again(self, raw: JsonObject) -> NoReturn:
        """After a crash, bring LangGraph back to where it had paused. The log has the answer."""
        if raw["scope"]:  # the tool's own graph must get there, by its recorded nodes and calls
            current_scope.set(Scope(self._graph.turn, raw["scope"], self._id or ""))
            await current_step().invoke(self._bind(self._input))
        while True:
            interrupt(None)


def _as_output(result: Any) -> ToolOutput:
    if isinstance(result, Command) and isinstance(result.update, dict):
        told = [m for m in result.update.get("messages", ()) if isinstance(m, ToolMessage)]
        result = told[-1] if told else ""
    if not isinstance(result, ToolMessage):
        return ToolOutput(to_jsonable_python(result, bytes_mode="base64", fallback=str))
    if result.status == "error":
        return ToolOutput.failed(
            Failure(code="tool_error", type="ToolError", message=str(result.text))
        )
    return ToolOutput(_parsed(str(result.text)))


def _parsed(text: str) -> Json:
    """LangChain has turned a tool's dict or list into JSON text."""
    with suppress(ValueError):
        if text.startswith(("{", "[")):
            return decode(text)
    return text


def _run_in_step(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    if (graph := current_graph()) and graph.can_block():
        return graph.block_on(_Call(graph, tool, _run, tool_input, *args, **options).result())
    if graph and graph.turn.is_guarded(tool.name):
        raise InvalidInput(f"Here '{tool.name}' cannot wait for its step. Await its `ainvoke`.")
    return _run(tool, tool_input, *args, **options)


async def _arun_in_step(tool: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
    if graph := current_graph():
        return await graph.turn.on_worker(
            _Call(graph, tool, _arun, tool_input, *args, **options).result()
        )
    return await _arun(tool, tool_input, *args, **options)


BaseTool.run = _run_in_step  # type: ignore[method-assign,assignment]
BaseTool.arun = _arun_in_step  # type: ignore[method-assign,assignment]
