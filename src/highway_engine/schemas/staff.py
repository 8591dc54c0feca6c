"""A person's take-over of a chat."""

from typing import Annotated, TypeAlias

import msgspec

Name: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"^\S[^\n]*\Z", max_length=100)]


class TakeOver(msgspec.Struct, forbid_unknown_fields=True):
    name: Name | None = None
    """What the user and the agent call this person. The default is "Staff"."""


class StaffMessage(msgspec.Struct, forbid_unknown_fields=True):
    message: Annotated[str, msgspec.Meta(pattern=r"\S")]
    name: Name | None = None
    """The default is the name under which the chat was taken over."""


class StaffState(msgspec.Struct):
    workflow_run_id: str
    staff: str | None
    """Who has the chat, or null if the agent does."""
    message_id: str | None = None
    """The message that was written, if any."""
