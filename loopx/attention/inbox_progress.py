"""Build the brief of what a goal did and spent in a time range."""

from itertools import takewhile

from loopx.attention import inbox_rows as rows
from loopx.attention.inbox_rows import Brief, Focus
from loopx.kernel import closings, ledger
from loopx.kernel.context import Context
from loopx.kernel.next_change import NEVER, later
from loopx.model import times
from loopx.model.todo import Todo
from loopx.model.values import clip


def progress_brief(context: Context, focus: Focus) -> tuple[Brief, str]:
    """Return the brief of the context's goal, and the first time at which the clock alone changes it."""
    state = context.state
    goal_id = str(context.goal_id)
    span = times.span(focus.time_range)
    start = times.stamp(context.now - span)
    limit = focus.limit or None

    def event(at: str, event_id: str, kind: str, agent: str | None, text: str) -> rows.ProgressRow:
        return {
            "project": focus.project,
            "goal_id": goal_id,
            "event_id": event_id,
            "kind": kind,
            "at": at,
            "agent_id": agent,
            "summary": clip(" ".join(text.split()), 160),
        }

    events = []
    runs = list(takewhile(lambda run: run.created_at > start, state.runs(goal_id)))
    for run in runs[:limit]:
        text = run.summary or run.next_action or ""
        events.append(event(run.created_at, run.run_id, run.classification, run.agent_id, text))
    entry_times = [run.created_at for run in runs]

    done = []
    for closed_at, path, status, claimer in closings.latest_first(state, goal_id):
        if closed_at <= start:
            break
        if status == "done":
            done.append((closed_at, path, claimer))
            entry_times.append(closed_at)
    for closed_at, path, claimer in done[:limit]:
        todo = state.get(path, Todo)
        if todo:
            events.append(event(closed_at, todo.todo_id, "todo_done", claimer, todo.title))

    brief = rows.empty()
    brief["progress"] = sorted(events, key=lambda row: row["at"], reverse=True)[:limit]
    spends = ledger.since(state, goal_id, start, context.time)
    running = [held for held in state.reservations(goal_id) if held.live(context.time)]
    brief["counts"].update(
        runs=len(runs),
        done=len(done),
        advanced_goals=int(bool(runs or done)),
        slots=sum(spend.slots for spend in spends),
        tokens=sum(spend.tokens for spend in spends),
        cost_usd=sum(spend.cost_usd for spend in spends),
        estimated_usd=sum(spend.cost_usd for spend in spends if spend.estimated),
        reserved_usd=sum(held.usd for held in running),
    )
    entry_times += [spent_at for spent_at, *_ in spends[:1]]
    changes = [held.expires_at for held in running]
    if entry_times:
        changes.append(later(min(entry_times), span))
    return brief, min(changes, default=NEVER)
