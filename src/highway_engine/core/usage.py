"""The tokens that model calls took. The names of the fields are stored data."""

import msgspec

from highway_engine.core.errors import LimitExceeded


class BudgetExceeded(LimitExceeded):
    """The run's user has spent their budget."""

    code = "budget_exceeded"


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    # With a factory for a default, these two are written even when they are 0.
    input_tokens: int = msgspec.field(default_factory=int)
    """All that the model read, the cached tokens included."""
    output_tokens: int = msgspec.field(default_factory=int)
    """All that the model wrote, its thinking included."""
    cache_read_tokens: int = 0
    """The part of `input_tokens` that came from the provider's prompt cache."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` that the provider wrote to its prompt cache."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )
