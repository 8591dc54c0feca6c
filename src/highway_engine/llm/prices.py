"""What a model call costs in US dollars: by HWE_MODEL_PRICES, or else by `genai-prices`.

That package brings its prices with it, so nothing is fetched. Upgrade it to get newer ones.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from highway_engine.core.usage import Usage
from highway_engine.settings.prices import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_THEIR_PROVIDER_NAMES = {"grok": "x-ai"}


def cost_of(model: str, usage: Usage, own_prices: Mapping[str, Price]) -> Decimal | None:
    """None if the price of the model, which is named `PROVIDER/NAME`, is not known."""
    # A server's counts need not add up.
    read = max(min(usage.cache_read_tokens, usage.input_tokens), 0)
    written = max(min(usage.cache_write_tokens, usage.input_tokens - read), 0)
    fresh, output = max(usage.input_tokens - read - written, 0), max(usage.output_tokens, 0)
    if price := _own_price(model, own_prices):
        cached = read * price.cache_read + written * price.cache_write
        return (fresh * price.input + output * price.output + cached) / 10**6
    if listed := _listed(model):
        from genai_prices import Usage as Tokens

        tokens = Tokens(
            input_tokens=fresh + read + written,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        return listed.get_prices(datetime.now(UTC)).calc_price(tokens)["total_price"]
    return None


def has_price(model: str, own_prices: Mapping[str, Price]) -> bool:
    return bool(_own_price(model, own_prices) or _listed(model))


def _own_price(model: str, prices: Mapping[str, Price]) -> Price | None:
    matching = (price for pattern, price in prices.items() if fnmatchcase(model, pattern))
    return prices.get(model) or next(matching, None)


@lru_cache(maxsize=1024)
def _listed(model: str) -> "ModelInfo | None":
    provider, _, name = model.partition("/")
    if provider in ("ollama", "local"):  # no list has these, and the import takes 0.2 s
        return None
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    try:
        found = calc_price(
            Tokens(), name, provider_id=_THEIR_PROVIDER_NAMES.get(provider, provider)
        )
    except LookupError:
        return None
    return found.model
