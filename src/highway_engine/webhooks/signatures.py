"""The symmetric signatures of Standard Webhooks."""

import hmac
import re
import secrets
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress

from highway_engine.core.errors import InvalidInput, Unauthenticated

TOLERANCE_SECONDS = 300

_PREFIX = "whsec_"
_HEADERS = ("webhook-id", "webhook-timestamp", "webhook-signature")


def new_secret() -> str:
    return _PREFIX + b64encode(secrets.token_bytes(32)).decode()


def key_of(secret: str) -> bytes:
    with suppress(ValueError):
        key = b64decode(secret.strip().removeprefix(_PREFIX), validate=True)
        if 24 <= len(key) <= 64:
            return key
    raise InvalidInput(
        f"A webhook's secret is '{_PREFIX}' and then 24 to 64 bytes in base64. "
        "Leave it out to have one made."
    )


def sign(keys: list[str], message_id: str, body: bytes) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signatures = " ".join(_signature(key, message_id, timestamp, body) for key in keys)
    return dict(zip(_HEADERS, (message_id, timestamp, signatures), strict=True))


def verify(keys: list[str], headers: Mapping[str, str], body: bytes) -> str:
    """The message's id, if it was signed recently with any of the secrets."""
    message_id, timestamp, signatures = values = [headers.get(name, "") for name in _HEADERS]
    if not all(values):
        raise Unauthenticated(f"A webhook needs the headers {', '.join(_HEADERS)}.")
    is_time = re.fullmatch("[0-9]{1,12}", timestamp)
    if not is_time or abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
        raise Unauthenticated(
            f"webhook-timestamp must be the Unix time in seconds, to within {TOLERANCE_SECONDS} s."
        )
    expected = [_signature(key, message_id, timestamp, body).encode() for key in keys]
    offered = signatures.encode().split()
    if not any(hmac.compare_digest(ours, theirs) for ours in expected for theirs in offered):
        raise Unauthenticated("The signature does not match. Check the secret, and the exact body.")
    return message_id


def _signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(key_of(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{b64encode(digest).decode()}"
