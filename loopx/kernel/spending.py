"""Writing to the quota ledger."""

from typing import Any

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.kernel import ledger, ownership
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import GUARDING_FOLDERS, HINTS
from loopx.kernel.operation import argument, option, request, writes
from loopx.model.goal import Goal
from loopx.model.run import Spend
from loopx.model.values import Amount, Count, Name, Text


class SpendSummary(TypedDict):
    spend_id: str
    todo_id: str | None
    slots: int
    tokens: int
    cost_usd: float
    voids: str | None


class Spent(TypedDict):
    spend: SpendSummary
    quota: ledger.Usage


def record(draft: Draft, goal: Goal, **values: Any) -> Spent:
    """Append to the ledger, whatever the allowance."""
    who: dict[str, Any] = {"actor": draft.actor.name, "agent_id": draft.actor.agent_id}
    ids: dict[str, Any] = {"goal_id": goal.goal_id, "spend_id": draft.new_id("spend")}
    values.setdefault("created_at", draft.tick())
    entry = draft.add(Spend(**ids, **who, **values))
    card = SpendSummary(
        spend_id=entry.spend_id,
        todo_id=entry.todo_id,
        slots=entry.slots,
        tokens=entry.tokens,
        cost_usd=entry.cost_usd,
        voids=entry.voids,
    )
    return {"spend": card, "quota": ledger.usage(draft.state, goal, draft.now)}


@request
class SpendSlot:
    todo_id: Name | None = option("The todo that it was spent on.", default=None)
    slots: Count = option("How many slots.", default=1)
    tokens: Count = option("Model tokens used.", default=0)
    cost_usd: Amount = option("Money used, in US dollars.", default=0.0)


@writes("quota spend-slot", one_winner=True)
def spend(draft: Draft, request: SpendSlot) -> Spent:
    """Record a turn's cost. Slots past the allowance are refused; money is always recorded."""
    todo = draft.todo(request.todo_id) if request.todo_id else None
    goal = draft.goal(todo.goal_id if todo else None)
    draft.refusal = _no_room(draft, goal, request.slots) if request.slots else None
    if draft.refusal and not (request.cost_usd or request.tokens):
        raise draft.refusal
    slots = 0 if draft.refusal else request.slots
    cost = f" and ${request.cost_usd:,.{2 if request.cost_usd >= 0.01 else 4}f}" if request.cost_usd else ""
    draft.say(f"Spend {slots} slot{'s' * (slots != 1)}{cost}", goal.goal_id)
    return record(
        draft,
        goal,
        todo_id=todo and todo.todo_id,
        slots=slots,
        tokens=request.tokens,
        cost_usd=request.cost_usd,
    )


def _no_room(draft: Draft, goal: Goal, slots: int) -> Refused | None:
    for lease in draft.state.leases(goal.goal_id).values():
        if refusal := ownership.turn_refusal(draft, lease):
            return refusal
    for path, _, _ in draft.state.folder_stats(goal.goal_id)["unreadable"]:
        if path.split("/")[2] in GUARDING_FOLDERS[1:]:
            message = f"{path} is unreadable, so what is left of the quota is unknown."
            return Refused("blocked_health", message, HINTS["blocked_health"])
    used = ledger.usage(draft.state, goal, draft.now)
    free = max(ledger.free_slots(used), 0)
    if slots <= free:
        return None
    message = f"{slots} more would pass the allowance: {free} of {used['allowed_slots']} slots are left."
    return Refused("quota_exhausted", message, HINTS["throttled"])


@request
class Void:
    spend_id: Name | None = argument("The spend; your latest unless given.", default=None, label="ID")
    reason: Text | None = option("Why.", default=None)


@writes("quota void-slot", one_winner=True)
def void(draft: Draft, request: Void) -> Spent:
    """Take back the slots of a spend. Its money stays on record, from now if it was dated ahead."""
    goal = draft.goal_holding(request.spend_id, "spend")
    for time, spend_id, slots, tokens, usd, _ in reversed(ledger.in_window(draft.state, goal, draft.now)):
        ahead = time > draft.time
        if not spend_id.startswith(request.spend_id or "") or not (slots or (ahead and (tokens or usd))):
            continue
        home = Spend(goal_id=goal.goal_id, spend_id=spend_id, created_at=time).path
        found = draft.state.get(dict(draft.state.strays(goal.goal_id)).get(spend_id, home), Spend)
        if not (found and found.agent_id and found.agent_id == draft.actor.agent_id):
            if draft.actor.agent_id and not request.spend_id:
                continue
            draft.require_operator("void another's spend")
        draft.say(f"Void {spend_id}", goal.goal_id)
        values = {"voids": spend_id, "reason": request.reason}
        if ahead:
            # Filed under the spend's own date, the void is read for as long as the spend is.
            values.update(created_at=time, counts_from=draft.time)
        return record(draft, goal, **values)
    message = "No such spend has slots that count in the current window."
    raise Refused("spend_not_found", message, "See `loopx log` for the spends.")
