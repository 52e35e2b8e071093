"""How one run divides its agents and its limits among goals, by their compute weights."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Demand(NamedTuple):
    """What a goal has had of a run. Its running turns count, with the money that they reserve."""

    goal_id: str
    weight: float
    served: float  # its turns over its weight; the goal with the least is next
    turns: int
    usd: float
    has_work: bool


def in_order(demands: Sequence[Demand], max_turns: int | None, max_usd: float | None) -> list[str]:
    """The goals that may start a turn, the one with the best claim first.

    A goal that has used its share of a limit waits while another has work and some of its own share left.
    """
    within = [demand for demand in demands if _is_within_share(demand, demands, max_turns, max_usd)]
    if not any(demand.has_work for demand in within):
        within = list(demands)
    within.sort(key=lambda demand: (round(demand.served, 9), -demand.weight))
    return [demand.goal_id for demand in within]


def _is_within_share(
    own: Demand, demands: Sequence[Demand], max_turns: int | None, max_usd: float | None
) -> bool:
    if max_turns is not None and own.turns >= _share(own, demands, max_turns, lambda demand: demand.turns):
        return False
    return max_usd is None or own.usd < _share(own, demands, max_usd, lambda demand: demand.usd)


def _share(own: Demand, demands: Sequence[Demand], limit: float, used: Callable[[Demand], float]) -> float:
    """Goals with no work keep what they have used, and the others divide the rest."""
    weights = 0.0
    for demand in demands:
        if demand.has_work or demand is own:
            weights += demand.weight
        else:
            limit -= used(demand)
    if not weights:
        return 0.0
    return round(limit * own.weight / weights, 6)
