"""What an agent remembers between turns. Snapshots store it, so the fields' names are pinned."""

from datetime import datetime
from hashlib import sha256

import msgspec
from msgspec import field

from highway_engine.agents.plans import CallPlan
from highway_engine.chat.client_tools import ClientTool
from highway_engine.chat.events import Usage
from highway_engine.chat.parts import Attachment, ToolCall
from highway_engine.chat.protocol import TurnResult
from highway_engine.core.events import StepResolved
from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ChatMessage
from highway_engine.tools.mcp import ListedTool


class ReceivedMessage(msgspec.Struct, frozen=True):
    """A message from the user."""

    text: str
    seq: int = 0
    """Its position in the chat's log; 0 for a message that came with the run's inputs."""
    wants_reply: bool = False
    id: str = ""
    """Its `message_id` in the transcript."""
    attachments: list[Attachment] = []

    def for_model(self) -> ChatMessage:
        return ChatMessage(
            "user", self.text, id=self.id, attachments=self.attachments, unchecked=True
        )


class UnknownOutcome(msgspec.Struct):
    """An unrepeatable tool call that was cut off, and may or may not have taken effect."""

    step_id: str
    call: ToolCall
    plan: CallPlan
    user_has_spoken: bool = False
    """The user has written since, so the model may ask to call the tool again."""
    resolution: StepResolved | None = None
    """What an operator found, until the model is told."""


class ApprovalTerms(msgspec.Struct, frozen=True):
    has_rules: bool
    after_unknown_outcome: bool
    is_editable: bool


class RoleRequest(msgspec.Struct, frozen=True):
    """An open approval that a role must decide."""

    role: str
    key: str
    expires_at: datetime | None


class DeferredCall(msgspec.Struct):
    """A call that waits for a role's approval while the chat goes on."""

    call: ToolCall
    plan: CallPlan
    terms: ApprovalTerms
    request: RoleRequest
    parameters: JsonObject | None = None
    """Those that a loop gave for its own function."""


class ApprovedCall(msgspec.Struct):
    """A deferred call that may run now, but only within a turn."""

    call: ToolCall
    plan: CallPlan


class DoneCall(msgspec.Struct, frozen=True):
    """A call that succeeded in a branch of the conversation that has been dropped."""

    digest: str
    result_id: str
    """The `message_id` of its result."""

    @staticmethod
    def digest_of(call: ToolCall) -> str:
        return sha256(msgspec.json.encode([call.name, call.arguments], order="sorted")).hexdigest()


class AgentState(msgspec.Struct):
    window: list[ChatMessage] = []
    summary: str = ""
    """Summarises the messages that have left the window."""
    unread: list[ReceivedMessage] = []
    """Messages that no model has seen yet."""
    unanswered: list[ReceivedMessage] = []
    """Messages that a model has seen, and whose senders still wait for a reply."""
    received_up_to: int | None = field(default=None, name="heard_up_to")
    """The position in the chat's log up to which the agent has taken the user's messages."""
    last_turn: TurnResult = field(default=TurnResult("answered"), name="last_answer")
    unknown_outcomes: list[UnknownOutcome] = field(default_factory=list, name="doubts")
    deferred: list[DeferredCall] = []
    late_agents: dict[str, str] = {}
    """The names of sub-agents that have answered and still have deferred calls, by run id."""
    notices: list[ChatMessage] = []
    """The outcomes of deferred calls that no model has seen yet."""
    approved: list[ApprovedCall] = []
    """The next turn makes these, and nobody is asked again."""
    usage: Usage = Usage()
    timezone: str | None = None
    results: list[JsonObject] = []
    """The results that some tool `reads`."""
    actions: list[JsonObject] = []
    """The results of a sub-agent's calls that may have had an effect. They are never trimmed."""
    mcp_tools: dict[str, list[ListedTool]] = {}
    """What each MCP server listed when the chat first needed it."""
    first_message_id: str | None = None
    """Where the window begins in the transcript, unless that is the start of the chat."""
    must_answer: bool = False
    """The window's last message needs an answer, although it is not new."""
    done: list[DoneCall] = []
    """After an edit, and until it is answered: the calls that must not run again."""
    handed_to: tuple[str, ...] = ()
    """The hand-offs that lead to the agent in charge."""
    staff: str | None = None
    """The name of the person who has taken the chat over."""
    loop_state: JsonObject = {}
    """`Turn.state`."""
    output: Json = None
    """What the loop last returned."""
    client_tools: list[ClientTool] = []
    """Those that came with the user's latest message."""
    takes_client_results: bool = False
    unanswered_results: list[int] = []
    """The updates that brought results from the client, and still wait for the turn's reply."""

    @property
    def tokens_used(self) -> int:
        return self.usage.input_tokens + self.usage.output_tokens
