"""`history`: a goal's runs, each with the reward that a person gave it."""

import sys
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice
from typing import Any

from loopx.attention.health import unreadable_warnings
from loopx.kernel.context import Context
from loopx.kernel.operation import Counted, Listing, option, reads, request
from loopx.kernel.summaries import RunSummary, run_summary
from loopx.model.run import ResumeContract, Reward, Run
from loopx.model.values import clip, map_text
from loopx.text import ago, block, paint, renders

LONGEST_TEXT = 500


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
    longest_text = LONGEST_TEXT
    if request.full:
        longest_text = sys.maxsize
    goal_ids = [goal.goal_id for goal in context.goals()]
    runs = merge(*map(context.state.runs, goal_ids), key=lambda run: run.created_at, reverse=True)
    shown = islice(rated_runs(runs), request.limit or None)
    rows = [run_row(run, reward, longest_text) for run, reward in shown]
    total = sum(context.state.folder_stats(goal_id)["counts"].get("runs", 0) for goal_id in goal_ids)
    return {"runs": rows, **request.counted(total), "warnings": unreadable_warnings(context)}


def rated_runs(newest_first: Iterable[Run]) -> Iterator[tuple[Run, Reward | None]]:
    """Each run with its latest reward. A reward is newer than its run, so it is known when that comes."""
    rewards: dict[str, Reward] = {}
    for run in newest_first:
        if run.reward:
            rewards.setdefault(run.reward["run_id"], run.reward)
        yield run, run.reward or rewards.get(run.run_id)


def run_row(run: Run, reward: Reward | None, longest_text: int) -> RunRow:
    not_details = {*RunRow.__annotations__, "reward", "resume_contract", "state_digest"}
    row: RunRow = {
        **run_summary(run, longest_text),
        "actor": run.actor,
        "human_reward": reward,
        "operator_gate_resume_contract": run.resume_contract,
        "details": {name: value for name, value in run.written().items() if name not in not_details},
    }
    shortened: RunRow = map_text(row, lambda text: clip(text, longest_text))
    return shortened


@renders("history")
def render_history(result: History) -> Iterator[str]:
    for run in result["runs"]:
        yield _heading(run)
        for paragraph in _paragraphs(run):
            yield from block(paragraph)
    if not result["runs"]:
        yield "No run yet."


def _heading(run: RunRow) -> str:
    about = run["goal_id"]
    if run["todo_id"]:
        about += f" {run['todo_id']}"
    if run["actor"]:
        about += f" by {run['actor']}"
    about = paint(f"{about}, {ago(run['created_at'])}", "dim")
    return f"{paint(run['run_id'], 'cyan')}  {paint(run['classification'], 'bold')}  {about}"


def _paragraphs(run: RunRow) -> Iterator[str]:
    contract = run["operator_gate_resume_contract"]
    if contract:
        yield f"{contract['question']} {contract.get('answer', '')}"
    if run["summary"]:
        yield run["summary"]
    turn = run["details"].get("turn", {})
    if "reason" in turn:
        yield f"Driver: {turn['reason']}"
    if "flagged" in turn:
        yield f"Edited tests or build files: {', '.join(turn['flagged'])}"
    if run["next_action"]:
        yield f"Next: {run['next_action']}"
    if run["human_reward"]:
        yield f"Reward: {run['human_reward']['reward']}"
