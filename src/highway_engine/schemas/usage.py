"""Model usage."""

from datetime import date

import msgspec


class ModelUsage(msgspec.Struct, omit_defaults=True):
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    day: date | None = None
