"""What tokens cost. Nothing here uses the network."""

from collections.abc import Mapping
from typing import NamedTuple


class Tokens(NamedTuple):
    """No token is in two of these counts."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Price(NamedTuple):
    """US dollars for a million tokens. Cached tokens cost as much as input, unless their price is given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def of(self, tokens: Tokens) -> float:
        total = 0.0
        for count, rate in zip(tokens, self, strict=True):
            if rate is None:
                rate = self.input
            total += count * rate
        return total / 1_000_000


# For a model that nobody has a price for. It is high on purpose: a budget must not be passed unseen.
UNKNOWN_MODEL = Price(input=15, output=75, cache_read=1.5, cache_write=18.75)


def _names(model: str) -> list[str]:
    """A host may put the provider before a model's name, and a variant after it: `acme/big[1m]`."""
    return [model, model.rpartition("/")[2].partition("[")[0]]


def given_price(prices: Mapping[str, Price], model: str) -> Price | None:
    """The user's price for a model."""
    for name in (*_names(model), "*"):
        if name in prices:
            return prices[name]
    return None


def listed_cost(model: str, tokens: Tokens) -> float | None:
    """The cost of one request at the model's list price, if it has one above 0."""
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    provider, _, rest = model.partition("/")
    for name, provider_id in ((rest, provider), (_names(model)[1], None)):
        if not name:
            continue
        try:
            listed = float(calc_price(usage, name, provider_id=provider_id).total_price)
        except (LookupError, ValueError):
            continue
        if listed:
            return listed
    return None
