"""The operator's own prices of models."""

from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from highway_engine.settings.parsing import WrongValue, pairs


class Price(NamedTuple):
    """US dollars for a million tokens."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal


def model_prices(text: str) -> dict[str, Price]:
    try:
        prices = {model: _price(numbers) for model, numbers in pairs(text).items()}
        if all("/" in model or model == "*" for model in prices):
            return prices
    except (WrongValue, ValueError, InvalidOperation):
        pass
    raise WrongValue(
        "look like PROVIDER/NAME=INPUT:OUTPUT[:CACHE_READ[:CACHE_WRITE]], in US dollars for a "
        "million tokens, such as openai/my-model=2.5:10:1.25,ollama/*=0:0"
    )


def _price(text: str) -> Price:
    """Cached tokens cost as much as others, unless they have a price."""
    numbers = [Decimal(number) for number in text.split(":")]
    if not (2 <= len(numbers) <= 4 and all(0 <= number < 10**9 for number in numbers)):
        raise ValueError(text)
    return Price(*numbers, *numbers[:1] * (4 - len(numbers)))
