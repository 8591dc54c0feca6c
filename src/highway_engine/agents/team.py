"""An agent with those that it can hand its chat to, and what one agent passes on to another."""

from msgspec.structs import replace

from highway_engine.agents.hooks import HOOKS, hooks_as_json
from highway_engine.agents.spec import HAND_BACK, TRANSFER, AgentSpec, parse_agent
from highway_engine.core.registry import Registry
from highway_engine.core.values import JsonObject

_MODEL_FIELDS = (
    *("provider", "model", "fallback_models", "guided", "context_tokens"),
    *("thinking", "effort", "headers", "extra_body", "outage_seconds"),
)
_LIMITS = ("max_turn_tokens", "max_chat_tokens", "approval_timeout_seconds")


class Team:
    """An agent is known by the names of the hand-offs that lead to it from the first."""

    def __init__(self, first: AgentSpec, registry: Registry) -> None:
        self._registry = registry
        self._specs: dict[tuple[str, ...], AgentSpec] = {(): first}

    def agent_at(self, path: tuple[str, ...]) -> AgentSpec:
        if path not in self._specs:
            self._specs[path] = self._handed_to(self.agent_at(path[:-1]), path[-1])
        return self._specs[path]

    def _handed_to(self, giver: AgentSpec, name: str) -> AgentSpec:
        fields = next((each.agent for each in giver.handoffs if each.name == name), None)
        if fields is None:  # a deploy has removed it
            return giver
        spec = parse_agent(inherit(giver, fields), self._registry, in_python=True)
        caps = {name: _lowest(getattr(giver, name), getattr(spec, name)) for name in _LIMITS}
        return replace(
            spec,
            handoffs=spec.handoffs if spec.tool(HAND_BACK.name) else [*spec.handoffs, HAND_BACK],
            talks_to_user=giver.talks_to_user,
            output=giver.output,
            timezone=giver.timezone,
            **caps,
        )


def path_after(path: tuple[str, ...], tool: str) -> tuple[str, ...]:
    """Who has the chat once the agent at `path` has called this hand-off's tool."""
    return path[:-1] if tool == HAND_BACK.name else (*path, tool.removeprefix(TRANSFER))


def inherit(parent: AgentSpec, fields: JsonObject) -> JsonObject:
    """An agent's fields, with its parent's hooks and, unless it names one, its parent's model."""
    if not (fields.get("model") or fields.get("provider")):
        fields = {name: getattr(parent, name) for name in _MODEL_FIELDS} | fields
    for name in HOOKS:
        if hooks := getattr(parent, name):
            own = fields.get(name) or []
            own = own if isinstance(own, list) else [own]
            fields = fields | {name: own + [h for h in hooks_as_json(hooks) if h not in own]}
    return fields


def has_more_hooks(receiver: AgentSpec, giver: AgentSpec) -> bool:
    """Whether some hook on what a model reads is the receiver's own, and not inherited."""
    return any(
        len(getattr(receiver, name)) > len(getattr(giver, name))
        for name in ("check_input", "on_tool_error")
    )


def _lowest(*limits: float | None) -> float | None:
    return min(filter(None, limits), default=None)
