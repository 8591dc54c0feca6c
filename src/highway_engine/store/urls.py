"""A database's URL as providers and libpq write it, in a form that asyncpg reads the same way."""

import re

from highway_engine.core.errors import InvalidInput

# asyncpg would send these to the server as settings, and the server would hang up.
_TUNING = re.compile(
    r"(connect_timeout|keepalives\w*|tcp_user_timeout|fallback_application_name|sslcompression"
    r"|sslsni|load_balance_hosts|pgbouncer)=.*|(channel_binding|gssencmode)=(prefer|disable)"
)
_UNSUPPORTED = re.compile(r"(channel_binding|gssencmode)=require|sslrootcert=system")
_HOST = r"(\[[^]]*\]|[^:@,/?#]*)(:[0-9]*)?"
_SHAPE = re.compile(rf"postgres(ql)?://([^@/?#]*@)?{_HOST}(,{_HOST})*(/[^@?#]*)?(\?[^#]*)?")


def usable_url(url: str) -> str:
    """No message quotes the URL, as a driver's would: any part of a bad one may be the password."""
    if not _SHAPE.fullmatch(url):
        raise InvalidInput(
            "HWE_DATABASE_URL must look like postgresql://user:password@host:5432/database. "
            "In a password, write @ as %40, / as %2F, ? as %3F and # as %23."
        )
    address, _, query = url.partition("?")
    options = query.split("&")
    for option in filter(_UNSUPPORTED.fullmatch, options):
        raise InvalidInput(
            f"The driver cannot honour {option} in HWE_DATABASE_URL. Remove it, and have the "
            "server verified with sslmode=verify-full&sslrootcert=FILE."
        )
    query = "&".join(option for option in options if option and not _TUNING.fullmatch(option))
    return f"{address}?{query}" if query else address
