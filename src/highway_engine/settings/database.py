"""The check of a database's URL. `store/database/urls.py` adapts a valid one to the driver."""

import re

from highway_engine.settings.parsing import WrongValue

_HOST = r"(\[[^]]*\]|[^:@,/?#]*)(:[0-9]*)?"
_SHAPE = re.compile(rf"postgres(ql)?://([^@/?#]*@)?{_HOST}(,{_HOST})*(/[^@?#]*)?(\?[^#]*)?")
_UNSUPPORTED = re.compile(
    r"(require_auth|requirepeer|hostaddr|sslcertmode(?!=allow$)|gssencmode(?!=(prefer|disable)$))="
)


def database_url(text: str) -> str:
    """The driver's own error would quote a bad URL, any part of which may be the password."""
    if not _SHAPE.fullmatch(text):
        raise WrongValue(
            "look like postgresql://user:password@host:5432/database. "
            "In a password, write @ as %40, / as %2F, ? as %3F and # as %23"
        )
    for unsupported in filter(None, map(_UNSUPPORTED.match, text.partition("?")[2].split("&"))):
        raise WrongValue(
            f"not have the option {unsupported[1]}, which the driver cannot honour. Remove it, and "
            "have the server verified with sslmode=verify-full and sslrootcert"
        )
    return text
