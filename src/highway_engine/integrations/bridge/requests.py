"""What a framework's turn asks of its workflow. Logs store these, so their names are pinned."""

import msgspec

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ChatMessage, ToolCall


class Request(msgspec.Struct, omit_defaults=True, tag_field="kind"):
    key: str
    """Its place in the turn, which is the same when the turn is run again."""
    digest: str = ""
    """Tells it from other calls of its kind that the same code makes at the same time."""
    overlaps: bool = False
    """One of those was under way when it was made."""
    within: str | None = None
    """The id of the tool call whose code makes it."""


class CallModel(Request, tag="model"):
    model: str = ""
    aside: bool = False
    held: bool = False
    """It is made aside, and shown only if it turns out not to be the final answer."""
    tools: list[str] = []
    """Those of the model's tools that may need an approval."""


class CallTool(Request, tag="tool", kw_only=True):
    call: ToolCall
    confirm: bool = False
    unrepeatable: bool = False
    in_client: bool = False
    parameters: JsonObject | None = None


class AddResult(Request, tag="result", kw_only=True):
    """The framework has answered a call by itself, as it does a hand-off."""

    call: ToolCall
    text: str
    is_error: bool = False


class RequestApproval(Request, tag="approval", kw_only=True):
    title: str
    arguments: JsonObject
    parameters: JsonObject | None = None


class Say(Request, tag="reply", kw_only=True):
    text: str


class RunStep(Request, tag="step", kw_only=True):
    name: str


AnyRequest = CallModel | CallTool | AddResult | RequestApproval | Say | RunStep


class Ending(msgspec.Struct, omit_defaults=True):
    history: list[tuple[int, int] | ChatMessage]
    """The conversation as the framework now has it. A pair is a slice of what it was given."""
    output: Json = None


def not_run(call: ToolCall) -> ChatMessage:
    text = "This call was not run."
    return ChatMessage("tool", text, tool_call_id=call.id, name=call.name, is_error=True)


class Progress(msgspec.Struct, omit_defaults=True):
    """What a framework's turn has done since the workflow last heard from it."""

    requests: list[AnyRequest] = []
    records: JsonObject = {}
    """The results of finished work that is no step, such as a graph's node, by key."""
    state: JsonObject = {}
    """The values of the turn's state that have changed."""
    appended: dict[str, list[Json]] = {}
    """For those that are lists and have only grown, the new items."""
    ending: Ending | None = None
