"""What a goal did and spent in a time range."""

from itertools import takewhile

from loopx.attention import inbox_rows as rows
from loopx.attention.inbox_rows import Brief, Focus
from loopx.kernel import closings, ledger
from loopx.kernel.context import Context
from loopx.kernel.next_change import NEVER, later
from loopx.model import times
from loopx.model.todo import Todo
from loopx.model.values import clip


def past_brief(context: Context, focus: Focus) -> tuple[Brief, str]:
    """The brief of the scope's goal, and when the oldest thing in it leaves the time range."""
    state, goal_id, span = context.state, str(context.goal_id), times.span(focus.time_range)
    start = times.stamp(context.now - span)
    runs = list(takewhile(lambda run: run.created_at > start, state.runs(goal_id)))
    closed = takewhile(lambda closing: closing[0] > start, closings.latest_first(state, goal_id))
    done = [closing for closing in closed if closing[2] == "done"]
    spent = ledger.since(state, goal_id, start)
    brief, most = rows.empty(), focus.limit or None
    events = [
        (run.created_at, run.run_id, run.classification, run.agent_id, run.summary or run.next_action or "")
        for run in runs[:most]
    ]
    for at, path, _, claimer in done[:most]:
        if todo := state.get(path, Todo):
            events.append((at, todo.todo_id, "todo_done", claimer, todo.title))
    brief["progress"] = [
        rows.ProgressRow(
            project=focus.project,
            goal_id=goal_id,
            event_id=event_id,
            kind=kind,
            at=at,
            agent_id=agent,
            summary=clip(" ".join(words.split()), 160),
        )
        for at, event_id, kind, agent, words in sorted(events, key=lambda e: e[0], reverse=True)[:most]
    ]
    brief["counts"].update(
        runs=len(runs),
        done=len(done),
        advanced_goals=int(bool(runs or done)),
        slots=sum(entry[2] for entry in spent),
        tokens=sum(entry[3] for entry in spent),
        cost_usd=sum(entry[4] for entry in spent),
    )
    oldest = [*(run.created_at for run in runs[-1:]), *(c[0] for c in done[-1:]), *(e[0] for e in spent[:1])]
    return brief, later(min(oldest), span) if oldest else NEVER
