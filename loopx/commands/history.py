"""A goal's runs, each with the reward that a person gave it."""

from heapq import merge
from itertools import islice
from typing import Any

from loopx.attention.health import unreadable_warnings
from loopx.kernel.context import Context
from loopx.kernel.operation import Counted, Listing, option, reads, request
from loopx.kernel.summaries import RunSummary, run_summary
from loopx.model.run import ResumeContract, Reward, Run
from loopx.model.values import clip, map_text


class RunRow(RunSummary):
    actor: str | None
    human_reward: Reward | None
    operator_gate_resume_contract: ResumeContract | None
    details: dict[str, Any]


class History(Counted):
    runs: list[RunRow]
    warnings: list[str]


@request
class HistoryFilter(Listing):
    full: bool = option("Do not shorten long reports.", default=False)


@reads("history")
def history(context: Context, request: HistoryFilter) -> History:
    """List runs, newest first."""
    goal_ids = [goal.goal_id for goal in context.goals()]
    runs = merge(*map(context.state.runs, goal_ids), key=lambda run: run.created_at, reverse=True)
    rewards: dict[str, Reward] = {}
    rows = []
    for run in islice(runs, request.limit or None):
        if run.reward:  # it is newer than the run that it judges, so it has come first
            rewards.setdefault(run.reward["run_id"], run.reward)
        rows.append(_row(run, run.reward or rewards.get(run.run_id), 1 << 30 if request.full else 500))
    total = sum(context.state.folder_stats(goal_id)["counts"].get("runs", 0) for goal_id in goal_ids)
    return {"runs": rows, **request.counted(total), "warnings": unreadable_warnings(context)}


def _row(run: Run, reward: Reward | None, most: int) -> RunRow:
    shown = {*RunRow.__annotations__, "reward", "resume_contract", "state_digest"}
    row: RunRow = {
        **run_summary(run, most),
        "actor": run.actor,
        "human_reward": reward,
        "operator_gate_resume_contract": run.resume_contract,
        "details": {name: value for name, value in run.written().items() if name not in shown},
    }
    shortened: RunRow = map_text(row, lambda text: clip(text, most))
    return shortened
