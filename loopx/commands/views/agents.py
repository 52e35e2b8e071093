"""`dashboard agents`: what `ps` says of each agent, with its claims, its cost and what holds it."""

from typing_extensions import TypedDict

from loopx import local
from loopx.kernel import costs, ledger
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing, runs
from loopx.kernel.summaries import LeaseSummary, TodoSummary, lease_summary, todo_summary
from loopx.kernel.verdict import verdict
from loopx.model.agent import AgentSettings
from loopx.model.todo import Todo
from loopx.session import Session
from loopx.turns import paths, snapshot

SHOWN_CLAIMS = 8


class Claim(TypedDict):
    todo: TodoSummary
    lease: LeaseSummary | None
    stale: bool


class Agent(snapshot.AgentRow):
    host: str | None  # and its model; null if none is stored
    in_a_run: bool
    turn_record: str | None  # the path of its turn's reservation
    hold: str | None  # why should-run would have it wait
    lacks: str | None  # money, slots or an answer
    next_todo: TodoSummary | None
    claims: list[Claim]
    claim_count: int
    cost: costs.Cost  # in the goal's window


class Agents(Counted):
    """`matched_count` and `truncated` are about the queue."""

    revision: str | None
    run_alive: bool
    agents: list[Agent]
    queue: list[snapshot.QueueRow]


@runs("dashboard agents", "read")
def agents(session: Session, request: Listing) -> Agents:
    """Each agent of a goal: what it is doing, what it holds, and what it has cost. Also the queue."""
    context = session.context()
    goal = context.goal()
    facts = Eligibility(context, goal)
    taken = snapshot.take(session.child(goal_id=goal.goal_id), request)
    rows = [row for row in taken["agents"] if row["agent_id"] in goal.agents]
    spent = costs.by_agent(context.state, goal, goal.agents, context.now)
    return {
        "revision": context.state.revision,
        "run_alive": taken["run_alive"],
        "agents": [_agent(session, facts, row, spent[row["agent_id"]]) for row in rows],
        "queue": taken["queue"],
        **request.counted(taken["matched_count"]),
    }


def _agent(session: Session, facts: Eligibility, row: snapshot.AgentRow, cost: costs.Cost) -> Agent:
    name = row["agent_id"]
    judged = verdict(facts, name)
    claimed = [todo for todo in facts.lane(name) if todo.claimed_by]
    records = {turn.turn_id: turn.path for turn in facts.state.reservations(row["goal_id"])}
    run_lock = paths.lane_path(session.repo, row["goal_id"], name, "run")
    agent: Agent = {
        **row,
        "host": _host(facts.goal.settings_of(name)),
        "in_a_run": not session.call.at and local.is_locked(run_lock),
        "turn_record": records.get(row["turn_id"] or ""),
        "hold": None,
        "lacks": None,
        "next_todo": judged.selected and todo_summary(judged.selected),
        "claims": [_claim(facts, todo) for todo in claimed[:SHOWN_CLAIMS]],
        "claim_count": len(claimed),
        "cost": cost,
    }
    if not judged.should_run:
        agent["hold"] = judged.reason
    if judged.state == "operator_gate":
        agent["lacks"] = "answer"
    elif judged.state == "throttled" and ledger.free_slots(facts.usage) > 0:
        agent["lacks"] = "money"
    elif judged.state == "throttled":
        agent["lacks"] = "slots"
    return agent


def _host(settings: AgentSettings) -> str | None:
    if not (settings.get("host") or settings.get("host_command")):
        return None
    return f"{settings.get('host', 'command')} {settings.get('model', '')}".strip()


def _claim(facts: Eligibility, todo: Todo) -> Claim:
    claim: Claim = {"todo": todo_summary(todo), "lease": None, "stale": facts.stale_claim(todo)}
    lease = facts.leases.get(todo.todo_id)
    if lease and not lease.released:
        claim["lease"] = lease_summary(lease, facts.context.lease_time)
    return claim
