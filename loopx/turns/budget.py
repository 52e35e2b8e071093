"""A turn's money: its cap, what it reserves, and what is booked when it ends."""

import os
from itertools import islice
from typing import NamedTuple

from loopx.git import Repo
from loopx.kernel import costs, ledger, ownership, reservations, spending
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.model.goal import Goal
from loopx.model.reservation import Reservation
from loopx.model.run import Turn
from loopx.turns import activity, hosts, journal
from loopx.turns.hosts import events
from loopx.turns.journal import Journal
from loopx.turns.options import DEFAULT_CAP_USD

LEAST_SHARE_USD = 1.5  # with less, ordinary turns would be stopped at their cap
REFUSED_START_SECONDS = 3  # too short to start, be answered by a model, and then be turned away
WHOLE_RESERVATION_SECONDS = 60  # less than a real agent needs to spend it, so that the estimate is high
UNWATCHED_SECONDS = 4  # more than a host needs to exit once its driver has died


class Purse(NamedTuple):
    """What limits a turn's money, apart from the goal's quota."""

    run_usd: float | None = None  # what is left of the run's --max-usd
    lost_usd: float = 0.0  # owed for attempts that a crash cut short, and not yet in the ledger


class Allowance(NamedTuple):
    cap_usd: float  # where the host is stopped; 0 for a free turn, which is never stopped
    reserved_usd: float  # more than the cap if hosts have been passing theirs


class Short(NamedTuple):
    """Why the money does not cover a turn."""

    state: str  # `throttled` by the goal's quota, or by the run's `max_usd`
    reason: str


def allow(context: Context, goal: Goal, given_cap: float | None, purse: Purse) -> Allowance | Short:
    """The money for the acting agent's next turn.

    A cap that the user gave has to fit whole. The default one shrinks to what is left, as long as that
    covers what turns have been costing.
    """
    if given_cap == 0:
        return Allowance(0.0, 0.0)
    agent = context.actor.agent_id
    likely = costs.likely_turn_usd(context.state, goal, agent, only_over_cap=given_cap is not None)
    needed = max(given_cap or 0.0, likely)
    cap = given_cap or DEFAULT_CAP_USD

    used = ledger.usage(context.state, goal, context.now)
    used["spent_usd"] += purse.lost_usd
    shortfall = costs.shortfall(used, needed)
    if shortfall:
        advice = "wait for the window to move on, or raise `loopx goal configure --quota-usd`"
        return Short("throttled", f"{shortfall}; {advice}")
    free = ledger.free_usd(used)
    if free is not None:
        cap = min(cap, free)
    if purse.run_usd is not None:
        free = round(purse.run_usd - purse.lost_usd, 6)
        if free <= 0 or free < needed:
            return Short("max_usd", "the rest of the run's money does not cover its turn")
        cap = min(cap, free)
    return Allowance(cap, max(cap, likely))


def share(context: Context, goal: Goal, usd: float, agent_count: int) -> float:
    """One turn's part of a run's money. If the first turn reserved all of it, the other agents would idle."""
    facts = Eligibility(context, goal)
    unheld = (todo for todo in facts.unordered if not facts.work_hold(todo))
    todo_count = len(list(islice(unheld, agent_count)))
    least = max(LEAST_SHARE_USD, 2 * costs.likely_turn_usd(context.state, goal, context.actor.agent_id))
    parts = max(1, min(todo_count, int(usd // least)))
    return round(usd / parts, 6)


def cost_if_killed(repo: Repo, turn: Journal | Reservation, reserved_usd: float) -> float:
    """What to book for an attempt whose driver was killed.

    The allowance for requests in flight counts twice. Nobody read the host's last output, so in the moments
    before it was ended it may have finished those requests and sent the next.
    """
    spent = hosts.spent_so_far(journal.path(repo, turn.turn_id, "log"))
    if spent is None:
        return reserved_usd
    cost_usd = round(spent.cost_usd + 2 * spent.unreported_usd, 6)
    if spent.lags or _ran_unwatched(repo, turn):
        return max(cost_usd, reserved_usd)
    return cost_usd


def _ran_unwatched(repo: Repo, turn: Journal | Reservation) -> bool:
    """Whether the host went on after its driver last looked, as when a run is suspended and then killed."""
    try:
        watched_until = os.path.getmtime(activity.events_path(journal.path(repo, turn.turn_id, "log")))
        ended_at = os.path.getmtime(journal.lane_path(repo, turn.goal_id, turn.agent_id, "lock"))
    except FileNotFoundError:
        return True
    return ended_at - watched_until > UNWATCHED_SECONDS


def owed_usd(repo: Repo, unfinished: Journal) -> float:
    """What a turn that crashed has cost so far."""
    if unfinished.step != "started":
        return facts(unfinished)["cost_usd"]
    return round(unfinished.lost_usd + cost_if_killed(repo, unfinished, unfinished.held_usd), 6)


def charge_abandoned(draft: Draft, goal: Goal, repo: Repo) -> None:
    """Charge the agent's own turn if its host ran, and no journal is left to book it.

    Its events are of its last attempt alone, and only its reservation covers any earlier ones.
    """
    for reservation in draft.state.reservations(goal.goal_id):
        if not reservation.usd or not ownership.is_own_turn(draft, reservation):
            continue
        host_ran = os.path.exists(journal.path(repo, reservation.turn_id, "log"))
        if host_ran and journal.pending(repo, goal.goal_id, reservation.agent_id) is None:
            last_usd = cost_if_killed(repo, reservation, reservation.usd)
            reservations.expire(draft, reservation, max(last_usd, reservation.usd))


def cost_if_turned_away(repo: Repo, turn: Journal) -> float | None:
    """What to book for a host that gave no cost and failed before it changed a file. None for any other."""
    if turn.changed:
        return None
    if turn.host != "command":
        failed_by_itself = turn.answer.error_signature is not None
        if failed_by_itself and not events.read(journal.path(repo, turn.turn_id, "log")):
            return 0.0
        return None
    # A command shows nothing as it works, so only its error and its time can tell what it used.
    if turn.answer.excuse in (None, "interrupted"):
        return None
    if turn.answer.seconds < REFUSED_START_SECONDS:
        return 0.0
    share = min(1.0, turn.answer.seconds / WHOLE_RESERVATION_SECONDS)
    return round(turn.held_usd * share, 6)


def facts(turn: Journal) -> Turn:
    """What a turn cost, its lost attempts included. An unknown cost counts as what was reserved."""
    cost_usd, estimated = _last_attempt(turn)
    made = Turn(turn_id=turn.turn_id, host=turn.host, cost_usd=round(turn.lost_usd + cost_usd, 6))
    if estimated or turn.lost_usd:
        made["cost_known"] = False
    if turn.answer.tokens:
        made["tokens"] = turn.answer.tokens
    return made


def estimated_usd(turn: Journal) -> float:
    """The part of a turn's cost that no host reported."""
    cost_usd, estimated = _last_attempt(turn)
    if estimated:
        return round(turn.lost_usd + cost_usd, 6)
    return turn.lost_usd


def _last_attempt(turn: Journal) -> tuple[float, bool]:
    """Its cost, and whether that is estimated."""
    if turn.answer.cost_usd is None:
        return turn.held_usd, turn.held_usd > 0
    return turn.answer.cost_usd, turn.answer.cost_estimated


def book(draft: Draft, goal: Goal, turn: Journal, was_charged: bool) -> None:
    """Spend a turn's money. That replaces any charge for its expired reservation, even if it is $0."""
    whose = {"todo_id": turn.todo_id, "turn_id": turn.turn_id, "clone": draft.actor.clone}
    if turn.lost_usd:
        spending.record(draft, goal, cost_usd=turn.lost_usd, estimated=True, **whose)
    cost_usd, estimated = _last_attempt(turn)
    tokens = turn.answer.tokens
    if cost_usd or tokens or was_charged:
        over_cap = cost_usd > turn.cap_usd > 0
        spending.record(
            draft, goal, cost_usd=cost_usd, tokens=tokens, estimated=estimated, over_cap=over_cap, **whose
        )
