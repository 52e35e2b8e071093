"""Build the risk inbox's rows from health problems, runs, the project list and rollback packets."""

from collections.abc import Iterable, Iterator
from itertools import islice

from loopx.attention.inbox_rows import Candidate, Finding, Focus
from loopx.attention.leaks import PastLeak
from loopx.attention.needs import Need
from loopx.attention.problem import Problem
from loopx.attention.stale_runs import stale_run
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import walk
from loopx.kernel.verdict import RECENT_RUNS
from loopx.model import layout
from loopx.model.rollback import Rollback
from loopx.model.run import FAILURES, Run
from loopx.model.todo import CLOSED
from loopx.model.values import clip

# The names of the sources, as the manager protocol spells them.
HEALTH_ERRORS = "status.contract.error_diagnostics"
HEALTH_WARNINGS = "status.contract.warning_diagnostics"
STALE_RUNS = "status.attention_queue.items.stale_latest_run_warning"
FAILED_RUNS = "history.runs"
PAST_LEAKS = "scan.state_history"
REGISTRY = "global_registry.findings"
ROLLBACKS = "rollback_packets"

LEAK = "public_boundary_violation"


def _finding(project: str, goal_id: str | None, source: str, index: int, kind: str, summary: str) -> Finding:
    finding: Finding = {
        "project": project,
        "goal_id": goal_id,
        "source": source,
        "index": index,
        "category": "failing_check",
        "kind": kind,
        "scope": "global",
        "severity": "high",
        "summary": clip(summary, 300),
        "next_safe_action": f"Inspect and resolve the {kind} check.",
        "command": None,
        "details": {},
    }
    if goal_id:
        finding["scope"] = "goal"
    if kind == LEAK:
        finding["category"] = "boundary_warning"
        finding["next_safe_action"] = "Inspect and remove the boundary violation before delivery."
    return finding


def of_problems(focus: Focus, goal_id: str | None, problems: Iterable[Problem]) -> Iterator[Finding]:
    """Yield a finding for each health problem."""
    for index, problem in enumerate(problems):
        finding = _finding(focus.project, goal_id, HEALTH_ERRORS, index, problem.code, problem.message)
        if not problem.is_error:
            finding["source"] = HEALTH_WARNINGS
            finding["severity"] = "action"
        command = problem.command or "loopx check"
        # A todo's id may be in several goals. The other repairs name a path or a unique id.
        if command.startswith("loopx todo"):
            finding["command"] = focus.portable(command, goal_id)
        else:
            finding["command"] = focus.portable(command)
        yield finding


def of_runs(focus: Focus, facts: Eligibility) -> Iterator[Finding]:
    """Yield stale and failed runs. They describe the present, so no time range hides them."""
    goal_id = facts.goal.goal_id
    stale = stale_run(facts)
    if stale:
        finding = _finding(focus.project, goal_id, STALE_RUNS, 0, stale["kind"], stale["reason"])
        finding["category"] = "stale_run"
        finding["severity"] = "warning"
        finding["next_safe_action"] = "Run refresh-state before trusting latest-run routing."
        finding["command"] = focus.portable("loopx refresh-state", goal_id)
        finding["details"] = {key: str(value) for key, value in stale.items() if value and key != "kind"}
        yield finding
    latest_runs: dict[str | None, Run] = {}
    for run in islice(facts.state.runs(goal_id), RECENT_RUNS):
        latest_runs.setdefault(run.todo_id or run.agent_id, run)
    failed_runs = [run for run in latest_runs.values() if run.classification in FAILURES]
    for index, run in enumerate(failed_runs):
        if run.todo_id and facts.state.status_of(goal_id, run.todo_id) in CLOSED:
            continue
        summary = f"The last turn on {run.todo_id or goal_id} ended in {run.classification}. {run.summary}"
        finding = _finding(focus.project, goal_id, FAILED_RUNS, index, run.classification, summary.strip())
        finding["severity"] = "action"
        finding["command"] = focus.portable("loopx history", goal_id)
        finding["details"] = {"run_id": run.run_id}
        yield finding


def of_history(focus: Focus, goal_id: str | None, index: int, leak: PastLeak) -> Finding:
    """Return the finding for a leak that only an earlier revision holds."""
    what = f"{leak.category.replace('_', ' ')} ({leak.rule})"
    summary = f"History keeps a {what}, from {leak.path} at {leak.commit[:8]}."
    finding = _finding(focus.project, goal_id, PAST_LEAKS, index, LEAK, summary)
    dismiss = focus.portable(f"loopx boundary allow {leak.fingerprint} --reason Handled")
    finding["next_safe_action"] = f"Revoke it if it is a secret. Then an operator can dismiss it: {dismiss}"
    if leak.category != "credential":
        finding["severity"] = "action"
    return finding


def of_registry(project: str, index: int, kind: str, summary: str, next_step: str) -> Finding:
    """Return the finding for a listed clone that cannot be read."""
    return {**_finding(project, None, REGISTRY, index, kind, summary), "next_safe_action": next_step}


def rollback_candidate(focus: Focus, context: Context, need: Need) -> Candidate:
    """Describe a planned rollback. Only a recorded packet is a candidate; none is ever guessed."""
    packets = walk(context.state.tree, layout.ROLLBACKS, Rollback)
    packet = next(packet for packet in packets if packet.packet_id == need.about)
    return {
        "project": focus.project,
        "goal_id": need.goal_id,
        "goal_ids": list(need.goal_ids),
        "packet_id": packet.packet_id,
        "trigger": packet.trigger,
        "undoes": packet.undoes,
        "todo_ids": list(packet.todos[:10]),
        "summary": clip(need.why),
        "evidence_refs": [f"{ROLLBACKS}:{packet.packet_id}"],
        "next_safe_action": "An operator applies or discards the packet.",
        "command": focus.portable(str(need.command)),
        "requires_user_approval": True,
    }
