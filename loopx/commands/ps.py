"""`ps`: what each agent is doing, and the landing queue."""

from collections.abc import Iterator

from loopx.kernel import ledger
from loopx.kernel.operation import Listing, runs
from loopx.model.values import clip
from loopx.session import Session
from loopx.text import Result, ago, count, elapsed, paint, renders, table
from loopx.turns import activity, snapshot

COLOURS = {
    "working": "green",
    "resting": "yellow",
    "idle": "dim",
    "stopped": "dim",
    "validating": "green",
    "held": "yellow",
}


@runs("ps", "read")
def ps(session: Session, request: Listing) -> snapshot.Snapshot:
    """Show what each agent is doing, the landing queue, and whether a run is alive."""
    return snapshot.take(session, request)


def doing(agent: Result) -> str:
    """The agent's latest action, or why it has none."""
    if agent["until"]:
        return f"back {ago(agent['until'])}: {agent['reason']}"
    return str(agent["reason"] or agent["activity"] or "")


def done_of(goal: Result) -> tuple[int, int]:
    """How many of the goal's todos are done, and how many it has that are not cancelled."""
    counts = goal["todo_counts"]
    return counts["done"], sum(counts.values()) - counts["cancelled"]


@renders("ps")
def render_ps(result: Result) -> Iterator[str]:
    if not result["goals"]:
        yield 'No goal is in use. Start one: loopx plan "WHAT YOU WANT"'
    for goal in result["goals"]:
        done, total = done_of(goal)
        run = "no run is alive in this clone"
        if goal["run_alive"]:
            run = paint("a run is alive", "green")
        spent = ledger.describe(goal["quota"])
        yield f"{paint(goal['goal_id'], 'bold')}: {run}; {done:,} of {count(total, 'todo')} done; {spent}"
        agents = [agent for agent in result["agents"] if agent["goal_id"] == goal["goal_id"]]
        yield from table(map(_agent_row, agents), "  ")
    if result["queue"]:
        yield paint(f"Queue ({result['matched_count']:,})", "bold")
        yield from table(map(_queue_row, result["queue"]), "  ")
    if result["questions"]:
        yield paint(f"Questions ({result['question_count']:,})", "bold")
        rows = (
            (paint(asked["gate_id"], "cyan"), clip(asked["question"], 100)) for asked in result["questions"]
        )
        yield from table(rows, "  ")


def _agent_row(agent: Result) -> list[str]:
    return [
        agent["agent_id"],
        paint(agent["state"], COLOURS[agent["state"]]),
        elapsed(agent["since"]),
        activity.price(agent["cost_usd"], agent["cost_estimated"]),
        paint(agent["todo_id"] or "", "cyan"),
        clip(agent["title"] or "", 40),
        paint(clip(doing(agent), 100), "dim"),
    ]


def _queue_row(work: Result) -> list[str]:
    return [
        work["agent_id"],
        paint(work["status"], COLOURS.get(work["status"], "blue")),
        elapsed(work["since"]),
        paint(work["todo_id"], "cyan"),
        clip(work["title"] or "", 40),
        paint(clip(work["reason"] or "", 100), "dim"),
    ]
