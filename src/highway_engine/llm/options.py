"""Checks the headers and body fields that a workflow adds to a model's request."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias, get_args

from highway_engine.core.limits import is_header_name
from highway_engine.core.values import JsonObject

Effort: TypeAlias = Literal["minimal", "low", "medium", "high", "xhigh", "max"]

# With these, a request could take the operator's key to another site behind the same address.
_ROUTING_HEADER = re.compile(
    r"host|connection|upgrade|te|expect|forwarded|content-(length|encoding)|transfer-encoding"
    r"|(proxy|x-forwarded|x-original|x-rewrite|x-http-method)-.*",
    re.I,
)
# The operator may limit the choice of model, and usage is priced by it.
_ENGINES_FIELDS = ("model", "messages", "input", "contents", "stream")


def option_faults(
    effort: str | None, headers: Mapping[str, str], extra_body: JsonObject
) -> Iterator[tuple[str, str]]:
    """Each option that is wrong, and why. No message shows a header's value."""
    if effort is not None and effort not in get_args(Effort):
        yield "effort", f"It must be one of {', '.join(get_args(Effort))}."
    for name, value in headers.items():
        if not is_header_name(name) or _ROUTING_HEADER.fullmatch(name):
            yield "headers", f"A model's request cannot be given the header {name!r}."
        elif not (isinstance(value, str) and value.isascii() and value.isprintable()):
            yield "headers", f"The header {name!r} must be one line of ASCII text."
    for name in _ENGINES_FIELDS:
        if name in extra_body:
            yield "extra_body", f"The engine sets '{name}' itself."
