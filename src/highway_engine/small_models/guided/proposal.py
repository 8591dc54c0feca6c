"""The model proposes the calls that a message needs.

Left free, a small model often writes that it has done a thing in place of doing it. So a grammar
lets it write nothing but calls, and chatting and declining are tools too.
"""

from collections.abc import Sequence

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ChatMessage, Model, ToolSchema
from highway_engine.llm.schemas import inline_references, object_of
from highway_engine.small_models.guided.prompts import FewShotPrompt, as_json, ask_for_json
from highway_engine.small_models.guided.results import ParsedMessage

CHAT = ToolSchema(
    "just_reply",
    "Answer greetings, thanks, goodbyes, remarks, and questions about results already shown.",
)
DECLINE = ToolSchema("not_possible", "The user asks for an action that no other function does.")
STAYS_OR_LEAVES = FewShotPrompt(
    "Say whether the user stays with the job, or leaves it for good or for something else.",
    [
        (f"Job: Rent a car.\nMessage: {message}", as_json({"user": verdict}))
        for message, verdict in [
            ("Is the second one electric?", "stays"),
            ("Never mind, I'll take the train", "leaves"),
            ("hmm, let me think", "stays"),
            ("Tell me about the museums in Ghent", "leaves"),
        ]
    ],
)

_MAX_CALLS = 8
# The wording that small models are trained on.
_HOW_TO_CALL = """### Tools

You may call one or more functions to assist with the user query.
You are provided with function signatures within <tools></tools> XML tags:

<tools>
{}
</tools>

Return a JSON list of function calls. If the user asks for two things, make two calls:
[{{"name": <function-name>, "arguments": <args-json-object>}}, ...]
Use null for an argument that the user has not given."""
_GRAMMAR_KEYWORDS = ("type", "enum", "const", "properties", "required")
_WITH_SUBSCHEMAS = ("items", "prefixItems", "anyOf")


def offered_with(tools: Sequence[ToolSchema]) -> list[ToolSchema]:
    """An agent that can hand the chat back does so, where another would decline."""
    return [*tools, CHAT, *([] if any(tool.hands_back for tool in tools) else [DECLINE])]


async def is_leaving(model: Model, tools: Sequence[ToolSchema], text: str) -> bool:
    """A small model would rather chat on than hand the conversation back, so it is asked."""
    work = [tool for tool in tools if not (tool.hands_back or tool is CHAT)]
    job = " ".join(tool.description.partition(". ")[0] for tool in work)
    question = STAYS_OR_LEAVES.messages(f"Job: {job}\nMessage: {text}")
    answer = await ask_for_json(model, question, object_of({"user": {"enum": ["stays", "leaves"]}}))
    return bool(answer["user"] == "leaves")


async def propose(
    model: Model, prompt: list[ChatMessage], tools: Sequence[ToolSchema]
) -> list[tuple[ToolSchema, JsonObject]]:
    """The arguments are unchecked: forced to call, a model invents those that it lacks."""
    options = [object_of({"name": {"const": t.name}, "arguments": _arguments(t)}) for t in tools]
    schema = {"type": "array", "items": {"anyOf": options}, "minItems": 1, "maxItems": _MAX_CALLS}
    written = await ask_for_json(model, prompt, schema)
    named = {tool.name: tool for tool in tools}
    return [(named[call["name"]], call["arguments"]) for call in written]


def prompt_for(parsed: list[ParsedMessage], tools: Sequence[ToolSchema]) -> list[ChatMessage]:
    """The conversation as plain chat. It grows only at its end, so a server's cache serves it."""
    signatures = [
        {"name": tool.name, "description": tool.description, "parameters": _untitled(tool)}
        for tool in tools
    ]
    system = [message.content for message, _ in parsed if message.role == "system"]
    system.append(_HOW_TO_CALL.format("\n".join(map(as_json, signatures))))
    chat = as_plain_chat([each for each in parsed if each.message.role != "system"])
    return [ChatMessage("system", "\n\n".join(system)), *chat]


def as_plain_chat(parsed: list[ParsedMessage]) -> list[ChatMessage]:
    """The messages for a model whose template has no place for calls and results."""
    chat = []
    for message, outcome in parsed:
        role, text = message.role, message.content
        if role == "tool":
            role, text = "user", str(outcome)
        elif calls := message.tool_calls:
            text = as_json([{"name": call.name, "arguments": call.arguments} for call in calls])
        if text or message.attachments:
            chat.append(ChatMessage(role, text, attachments=message.attachments))
    return chat


def parameters_of(tool: ToolSchema) -> dict[str, JsonObject]:
    declared = inline_references(tool.parameters).get("properties", {})
    return {name: each if isinstance(each, dict) else {} for name, each in declared.items()}


def required_of(tool: ToolSchema) -> list[str]:
    return list(inline_references(tool.parameters).get("required", ()))


def without_null(schema: JsonObject) -> JsonObject:
    """The schema of an optional value when it is given. Any other schema is returned equal."""
    members, kinds = schema.get("anyOf", []), schema.get("type")
    if isinstance(kinds, list):
        return schema | {"type": [kind for kind in kinds if kind != "null"]}
    match [member for member in members if member != {"type": "null"}]:
        case [dict(only)] if len(members) > 1:
            return only | {key: value for key, value in schema.items() if key != "anyOf"}
    return schema


def _untitled(tool: ToolSchema) -> JsonObject:
    properties = {
        name: {key: value for key, value in schema.items() if key != "title"}
        for name, schema in parameters_of(tool).items()
    }
    return {"type": "object", "properties": properties, "required": required_of(tool)}


def _arguments(tool: ToolSchema) -> JsonObject:
    declared = parameters_of(tool).items()
    nullable = {name: {"anyOf": [_loose(schema), {"type": "null"}]} for name, schema in declared}
    required = required_of(tool)
    return object_of(nullable) | {"required": [name for name in nullable if name in required]}


def _loose(schema: Json) -> Json:
    """Only the shape. Under a maximum of 12, a grammar would turn 15 guests into 1."""
    if isinstance(schema, list):
        return [_loose(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: schema[key] for key in _GRAMMAR_KEYWORDS if key in schema}
    if "properties" in kept:
        kept["properties"] = {name: _loose(each) for name, each in kept["properties"].items()}
    kept |= {key: _loose(schema[key]) for key in _WITH_SUBSCHEMAS if key in schema}
    if isinstance(kept.get("items"), list):  # a tuple, as drafts before 2020 write it
        kept["prefixItems"] = kept["items"]
    if "prefixItems" in kept:
        kept.pop("items", None)
    return kept
