"""`tools.email.send`, through the SMTP server that the operator names."""

from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr

import aiosmtplib
import httpx2

from highway_engine.core.errors import Interrupted, InvalidInput
from highway_engine.core.steps import current_step
from highway_engine.core.values import JsonObject
from highway_engine.outbound import Unreachable
from highway_engine.settings import current_settings
from highway_engine.tools.spec import ToolError

MAX_RECIPIENTS = 50

_TIMEOUT = 30
_PORTS = {"smtp": 587, "smtps": 465}


async def send_email(to: str | list[str], subject: str, body: str) -> JsonObject:
    """Send an email in plain text."""
    settings = current_settings().tools
    if not (settings.smtp_url and settings.smtp_from):
        raise ToolError(
            "This server cannot send email until its operator sets HWE_SMTP_URL "
            "(smtp://user:password@host:587) and HWE_SMTP_FROM."
        )
    server = _client(settings.smtp_url)
    message = _compose(settings.smtp_from, [to] if isinstance(to, str) else to, subject, body)
    try:
        try:
            await server.connect()
        except (aiosmtplib.SMTPException, OSError) as error:
            raise Unreachable(f"Could not connect to the mail server: {error}") from None
        refused, _ = await server.send_message(message)
    except OSError as error:  # the library's time-outs and disconnections too
        raise Interrupted(f"The mail server went silent ({error}). It may have sent it.") from None
    except aiosmtplib.SMTPException as error:
        raise ToolError(f"The mail server refused the message: {error}") from None
    finally:
        server.close()
    return {"success": True, "message_id": str(message["Message-ID"]), "refused": list(refused)}


def _client(url: httpx2.URL) -> aiosmtplib.SMTP:
    return aiosmtplib.SMTP(
        hostname=url.host,
        port=url.port or _PORTS[url.scheme],
        username=url.username or None,
        password=url.password or None,
        use_tls=url.scheme == "smtps",
        # None uses TLS if it is offered. A password is never sent without it.
        start_tls=True if url.password and url.scheme == "smtp" else None,
        timeout=_TIMEOUT,
    )


def _compose(sender: str, to: list[str], subject: str, body: str) -> EmailMessage:
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    try:
        message["To"] = ", ".join(to)
        addresses = () if message["To"].defects else message["To"].addresses
    except (ValueError, IndexError):
        addresses = ()
    if not 0 < len(addresses) <= MAX_RECIPIENTS:
        raise InvalidInput(f"`to` must be 1 to {MAX_RECIPIENTS} email addresses, not {to!r:.200}.")
    message["From"] = sender
    message["Subject"] = " ".join(subject.split())
    message["Date"] = formatdate(usegmt=True)
    domain = parseaddr(sender)[1].rpartition("@")[2]
    message["Message-ID"] = f"<{current_step().idempotency_key}@{domain}>"
    message.set_content(body)
    return message
