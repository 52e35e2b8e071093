"""Adding up what a turn uses."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from loopx.turns.answers import amount
from loopx.turns.hosts.events import Spent
from loopx.turns.hosts.prices import UNKNOWN_MODEL, Price, Tokens, given_price, listed_cost


class Charge(NamedTuple):
    cost_usd: float
    tokens: int
    estimated: bool


class Meter:
    def __init__(self, prices: Mapping[str, Price], free: bool) -> None:
        self.prices = prices
        self.free = free
        self.charges: dict[Hashable, Charge] = {}
        self.dearest_usd = 0.0
        self.guessed = False  # some model had no known price

    def add(
        self, model: str, tokens: Tokens, reported_usd: float | None = None, key: Hashable = None
    ) -> None:
        """Count one request to a model. A later report with the same `key` replaces the earlier one."""
        if key is None:
            key = object()
        charge = self.charge(model, tokens, reported_usd)
        self.charges[key] = charge
        self.dearest_usd = max(self.dearest_usd, charge.cost_usd)

    def add_unreported(self) -> None:
        """Count a request that is known to have been made, as if it were like the dearest."""
        self.charges[object()] = Charge(self.dearest_usd, 0, estimated=bool(self.dearest_usd))

    def replace_all(self, totals: list[Charge]) -> None:
        """Take a host's own totals in place of all that was counted."""
        self.charges = {object(): charge for charge in totals}

    def total(self, in_flight: int = 0) -> Spent:
        """Each of the requests `in_flight` is taken to be like the dearest so far."""
        charges = self.charges.values()
        return Spent(
            cost_usd=round(sum((charge.cost_usd for charge in charges), 0.0), 6),
            tokens=sum(charge.tokens for charge in charges),
            estimated=any(charge.estimated for charge in charges),
            unreported_usd=round(in_flight * self.dearest_usd, 6),
        )

    def charge(self, model: str, tokens: Tokens, reported_usd: float | None) -> Charge:
        """The user's price comes first, then the host's figure, then the list price."""
        count = sum(tokens)
        reported_usd = amount(reported_usd)
        if self.free:
            return Charge(0.0, count, estimated=False)
        price = given_price(self.prices, model)
        if price and count:
            return Charge(price.of(tokens), count, estimated=True)
        # Hosts report 0 for a model that they have no price for, so 0 is believed only of no tokens.
        if reported_usd or not count:
            return Charge(reported_usd or 0.0, count, estimated=False)
        cost_usd = listed_cost(model, tokens)
        if cost_usd is None:
            self.guessed = True
            cost_usd = UNKNOWN_MODEL.of(tokens)
        return Charge(cost_usd, count, estimated=True)
