"""The rules for writing to the quota ledger: spending slots and money, and voiding a spend."""

from typing import Any

from loopx.errors import Refused
from loopx.kernel import ledger, ownership
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import HINTS
from loopx.model import layout
from loopx.model.goal import Goal
from loopx.model.run import Spend


def record(draft: Draft, goal: Goal, **values: Any) -> Spend:
    """Append a spend to the ledger without checking the allowance."""
    spend_id = draft.new_id("spend")
    values.setdefault("created_at", draft.tick())
    values.setdefault("agent_id", draft.actor.agent_id)
    return draft.add(Spend(goal_id=goal.goal_id, spend_id=spend_id, actor=draft.actor.name, **values))


def spend(
    draft: Draft,
    slots: int,
    tokens: int = 0,
    cost_usd: float = 0.0,
    todo_id: str | None = None,
    estimated: bool = False,
) -> Spend:
    """Record a turn's cost. Slots beyond the allowance are refused.

    Money and tokens are gone either way. So they are recorded without the slots, and the refusal is left
    in `draft.refusal`, to be raised after the commit.
    """
    goal, todo_id = draft.goal_of_todo(todo_id)
    if slots:
        draft.refusal = _refusal_of_slots(draft, goal, slots)
    if draft.refusal:
        if not cost_usd and not tokens:
            raise draft.refusal
        slots = 0
    draft.say(_subject(slots, cost_usd), goal.goal_id)
    return record(
        draft, goal, todo_id=todo_id, slots=slots, tokens=tokens, cost_usd=cost_usd, estimated=estimated
    )


def _subject(slots: int, cost_usd: float) -> str:
    subject = f"Spend {slots} slots"
    if slots == 1:
        subject = "Spend 1 slot"
    if cost_usd >= 0.01:
        subject += f" and ${cost_usd:,.2f}"
    elif cost_usd:
        subject += f" and ${cost_usd:,.4f}"
    return subject


def _refusal_of_slots(draft: Draft, goal: Goal, slots: int) -> Refused | None:
    """Why the actor may not spend this many slots, or None if it may."""
    refusal = ownership.turn_refusal(draft, goal.goal_id)
    if refusal:
        return refusal
    for path, _, _ in draft.state.folder_stats(goal.goal_id)["unreadable"]:
        if layout.section_of(path) in (layout.RESERVATIONS, layout.SUBMISSIONS, layout.SPEND):
            message = f"{path} is unreadable, so what is left of the quota is unknown."
            return Refused("blocked_health", message, HINTS["blocked_health"])
    used = ledger.usage(draft.state, goal, draft.now)
    free = max(ledger.free_slots(used), 0)
    if slots <= free:
        return None
    message = f"{slots} more would pass the allowance: {free} of {used['allowed_slots']} slots are left."
    return Refused("quota_exhausted", message, HINTS["throttled"])


def void(draft: Draft, spend_id: str | None = None, reason: str | None = None) -> Spend:
    """Take back the slots of a spend, named by a prefix of its id, or else of the actor's latest.

    Its money stays on record. If the spend was dated ahead, that money counts from now.
    """
    goal = draft.goal_holding(spend_id, layout.SPEND)
    entry = _entry_to_void(draft, goal, spend_id)
    if not _is_own(draft, goal, entry):
        draft.require_operator("void another's spend")
    draft.say(f"Void {entry.spend_id}", goal.goal_id)
    if entry.time <= draft.time:
        return record(draft, goal, voids=entry.spend_id, reason=reason)
    # The void is filed under the spend's own date, so that it is read for as long as the spend is.
    return record(
        draft, goal, voids=entry.spend_id, reason=reason, created_at=entry.time, counts_from=draft.time
    )


def _entry_to_void(draft: Draft, goal: Goal, prefix: str | None) -> ledger.Entry:
    """The newest entry that a void would change. An agent that names none gets only its own."""
    only_own = draft.actor.agent_id and not prefix
    for entry in reversed(ledger.in_window(draft.state, goal, draft.now)):
        if not entry.spend_id.startswith(prefix or ""):
            continue
        has_cost_dated_ahead = entry.time > draft.time and (entry.tokens or entry.cost_usd)
        if not entry.slots and not has_cost_dated_ahead:
            continue
        if not only_own or _is_own(draft, goal, entry):
            return entry
    message = "No such spend has slots that count in the current window."
    raise Refused("spend_not_found", message, "See `loopx log` for the spends.")


def _is_own(draft: Draft, goal: Goal, entry: ledger.Entry) -> bool:
    """Whether the acting agent made this spend."""
    usual_path = layout.spend_path(goal.goal_id, entry.spend_id, entry.time)
    path = dict(draft.state.misplaced(goal.goal_id)).get(entry.spend_id, usual_path)
    stored = draft.state.get(path, Spend)
    return bool(stored and stored.agent_id and stored.agent_id == draft.actor.agent_id)
