"""Finds out why a model's server turned a request down, by trying smaller ones.

Servers word an overflow or a flagged message in too many ways to list. What they accept tells the
causes apart, so that no conversation stays stuck, and none is cut short for a wrong setting.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from enum import Enum, auto
from typing import NoReturn, TypeAlias

from msgspec.structs import replace

from highway_engine.agents.window import clip_to_fit, find_cut, latest_turn, split
from highway_engine.chat.protocol import TurnResult
from highway_engine.core.errors import EngineError
from highway_engine.core.steps import current_step
from highway_engine.llm import (
    MODEL_RETRY,
    BadReply,
    ChatMessage,
    ContextOverflow,
    FilesUnsupported,
    ModelError,
    ModelRefused,
    ModelUnavailable,
    RequestRejected,
    estimate_tokens,
)
from highway_engine.llm.errors import OutOfTokens
from highway_engine.llm.model import OnDelta, ignore

logger = logging.getLogger(__name__)

PROBE = ChatMessage("user", "This is a test of the connection. Answer with one word.")

FAULTS_OF_THE_INPUT = (ModelRefused.code, FilesUnsupported.code, ContextOverflow.code)
"""After a turn has failed with one of these, the model no longer sees its latest input."""

SMALLEST_TRIAL = 100
"""Tokens. If a server rejects even this much, the cause is not the size."""
_ATTEMPTS_BEFORE_DOUBT = 5
_CONFIRMATIONS = 3

Send: TypeAlias = Callable[[list[ChatMessage], OnDelta], Awaitable[object]]


class Cause(Enum):
    SUMMARY = auto()
    EARLIER_TURNS = auto()
    """They are too long, or one of them is flagged."""


def can_retry(turn: TurnResult) -> bool:
    """Whether the turn failed, and might not if it were tried again."""
    return turn.error is not None and turn.error["code"] not in FAULTS_OF_THE_INPUT


def may_be_about_the_messages(error: ModelError) -> bool:
    """An HTTP 500 passes for an outage at first, but some servers say everything with it."""
    if isinstance(error, ModelUnavailable):
        return error.may_be_the_request and current_step().attempt % _ATTEMPTS_BEFORE_DOUBT == 0
    return isinstance(error, RequestRejected)


def needs_diagnosis(error: ModelError, messages: Sequence[ChatMessage]) -> bool:
    """A refused or unusable reply is put down to its own turn, unless the one before failed too."""
    if isinstance(error, ModelRefused | BadReply) and not isinstance(error, OutOfTokens):
        is_final = MODEL_RETRY.pause_after(current_step().attempt, error) is None
        return is_final and follows_failed_turn(messages)
    return may_be_about_the_messages(error)


def follows_failed_turn(messages: Sequence[ChatMessage]) -> bool:
    start = latest_turn(messages)
    return start > 0 and messages[start - 1].cut_short == "failed"


class Diagnosis:
    def __init__(self, send: Send, error: ModelError) -> None:
        self._send, self._error = send, error
        # Only a rejection is sure to come before a reply's first token.
        self._on_delta = _stop_reading if isinstance(error, RequestRejected) else ignore

    async def find_cause(
        self, system: ChatMessage, without_summary: ChatMessage, messages: list[ChatMessage]
    ) -> Cause | int:
        """A cause that can be removed, or how many tokens the latest turn may have.

        If there is neither, this raises the error that ends the turn.
        """
        cause = await self._find_cause(system, without_summary, messages)
        logger.warning("A request was turned down, so the model is sent less. %s", self._error)
        return cause

    async def _find_cause(
        self, system: ChatMessage, without_summary: ChatMessage, messages: list[ChatMessage]
    ) -> Cause | int:
        error = self._error
        if not await self._accepts(system, PROBE):
            has_summary = system != without_summary and not isinstance(error, ModelUnavailable)
            if has_summary and await self._accepts(without_summary, PROBE):
                return Cause.SUMMARY
            raise error
        for _ in range(_CONFIRMATIONS if isinstance(error, ModelUnavailable) else 0):
            if await self._accepts(system, *messages) or not await self._accepts(system, PROBE):
                raise error  # the server fails now and then, whatever it is sent

        turn = messages[latest_turn(messages) :]
        if turn != messages and await self._accepts(system, *turn):
            return Cause.EARLIER_TURNS
        if isinstance(error, ModelRefused | BadReply):
            raise error
        if any(message.attachments for message in turn):
            turn = [replace(message, attachments=[]) for message in turn]
            if await self._accepts(system, *turn):
                raise FilesUnsupported(f"The model does not take a file that was sent. {error}")
        elif budget := await self._largest_budget(system, turn):
            return budget
        if isinstance(error, ModelUnavailable):
            raise ModelRefused(
                f"The model's server keeps failing on the latest message or result, though it "
                f"answers others. {error}"
            )
        raise ModelRefused(f"The model's server declined the latest message or result. {error}")

    async def _largest_budget(self, system: ChatMessage, turn: list[ChatMessage]) -> int | None:
        budget, rejected = estimate_tokens(turn), turn
        while (budget := budget // 2) >= SMALLEST_TRIAL:
            shorter = clip_to_fit(split(turn, find_cut(turn, budget))[1], budget)
            if shorter != rejected and await self._accepts(system, *shorter):
                return budget
            rejected = shorter
        return None

    async def _accepts(self, *messages: ChatMessage) -> bool:
        try:
            await self._send([*messages], self._on_delta)
        except _Accepted:
            pass
        except BadReply:
            return not isinstance(self._error, BadReply)
        except (RequestRejected, ModelRefused, ContextOverflow):
            return False
        except ModelUnavailable as error:
            if not (error.may_be_the_request and isinstance(self._error, ModelUnavailable)):
                raise
            return False
        return True


class _Accepted(EngineError):
    """Ends a trial at its first token, since its reply is not wanted."""


def _stop_reading(*_: object) -> NoReturn:
    raise _Accepted("The request was accepted.")
