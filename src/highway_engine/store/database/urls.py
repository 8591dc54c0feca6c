"""Rewrites a database URL from a provider or for libpq, so that asyncpg reads it as meant."""

import logging
import re
import ssl
from urllib.parse import quote

import certifi

logger = logging.getLogger(__name__)

# Options of other drivers. asyncpg would send them to the server, which would disconnect.
_TUNING = re.compile(
    r"(connect_timeout|keepalives\w*|tcp_user_timeout|fallback_application_name|sslcompression"
    r"|sslsni|load_balance_hosts|gssdelegation|(min|max)_protocol_version|channel_binding"
    r"|pgbouncer|supa|connection_limit|pool_timeout|uselibpqcompat)=.*"
    r"|gssencmode=(prefer|disable)|sslcertmode=allow|schema=public"
)
_NEON = re.compile(r"[^/]*//([^@/]*@)?[\w.-]+\.neon\.tech(:[0-9]*)?(/.*)?")


def usable_url(url: str) -> str:
    """For a URL that `Settings` has checked."""
    address, _, query = url.partition("?")
    given = query.split("&")
    kept = [option for option in given if option and not _TUNING.fullmatch(option)]
    options = {name: value for name, _, value in (option.partition("=") for option in kept)}
    if options.get("ssl") == "true":  # JDBC's spelling, which libpq takes too
        del options["ssl"]
        options.setdefault("sslmode", "require")
    if "channel_binding=require" in given:
        _replace_channel_binding(address, options)
    if options.get("sslrootcert") == "system":  # anybody can get a certificate, so check its name
        roots = ssl.get_default_verify_paths().cafile or certifi.where()
        options |= {"sslmode": "verify-full", "sslrootcert": quote(roots)}
    query = "&".join(f"{name}={value}" for name, value in options.items())
    return f"{address}?{query}" if query else address


def _replace_channel_binding(address: str, options: dict[str, str]) -> None:
    """asyncpg has no channel binding. A verified certificate also stops a man in the middle."""
    if options.get("sslmode") in (None, "allow", "prefer"):
        options["sslmode"] = "require"
    if _NEON.fullmatch(address):  # whose certificates come from a public authority
        options.setdefault("sslrootcert", "system")
    if "sslrootcert" not in options and not options["sslmode"].startswith("verify"):
        logger.warning(
            "The driver has no channel binding, so the database server's identity is not checked. "
            "Add sslrootcert=system, or sslrootcert=FILE, to HWE_DATABASE_URL."
        )
