"""Tokens and secrets."""

from datetime import datetime
from typing import Annotated

import msgspec

from highway_engine.core.access import Token
from highway_engine.core.values import JsonObject


class RunTokenRequest(msgspec.Struct, forbid_unknown_fields=True):
    ttl_seconds: Annotated[int, msgspec.Meta(ge=1, le=86400)] = 900
    permissions: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    """By default `read_conversation`, `write_conversation` and `confirm_tool_calls`."""


class RunToken(msgspec.Struct):
    token: str
    token_id: str
    """What it does is recorded under the name `run-token:TOKEN_ID`."""
    workflow_run_id: str
    permissions: list[str]
    expires_at: datetime


class UserTokenRequest(msgspec.Struct, forbid_unknown_fields=True):
    workflows: Annotated[list[str], msgspec.Meta(max_length=100)] = []
    """The names of the workflows and agents that it may start."""
    context: JsonObject | None = None
    """Given to each run that it starts. The token's holder cannot read it."""
    ttl_seconds: Annotated[int, msgspec.Meta(ge=1, le=30 * 86400)] = 3600


class UserToken(msgspec.Struct):
    token: str
    token_id: str
    user_id: str
    """What it does is recorded under the name `user:USER_ID`."""
    workflows: list[str]
    expires_at: datetime


class TokenList(msgspec.Struct):
    tokens: list[Token]


class SecretValue(msgspec.Struct):
    value: Annotated[str, msgspec.Meta(min_length=1, max_length=65536)]


class SecretNames(msgspec.Struct):
    secrets: list[str]
