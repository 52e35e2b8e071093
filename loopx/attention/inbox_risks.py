"""What produces risks: health diagnostics, stale and failed runs, the registry, and rollback packets."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from loopx.attention import next_actor
from loopx.attention.health import Diagnostic
from loopx.attention.inbox_rows import Candidate, Finding, Focus
from loopx.attention.leaks import PastLeak
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import walk
from loopx.kernel.verdict import RECENT_RUNS
from loopx.model.rollback import Rollback
from loopx.model.run import FAILURES, Run
from loopx.model.todo import CLOSED
from loopx.model.values import clip

CONTRACT = "status.contract.error_diagnostics"
CONTRACT_WARNINGS = "status.contract.warning_diagnostics"
STALE_RUNS = "status.attention_queue.items.stale_latest_run_warning"
FAILED_RUNS = "history.runs"
PAST_LEAKS = "scan.state_history"
REGISTRY = "global_registry.findings"
ROLLBACKS = "rollback_packets"
BOUNDARY_ACTIONS = {
    "public_boundary_violation": "Inspect and remove the boundary violation before delivery.",
    "registry_boundary_risk": "Inspect and repair the registry boundary projection.",
}


def _finding(project: str, goal_id: str | None, source: str, index: int, kind: str, summary: str) -> Finding:
    return {
        "project": project,
        "goal_id": goal_id,
        "source": source,
        "index": index,
        "category": "boundary_warning" if kind in BOUNDARY_ACTIONS else "failing_check",
        "kind": kind,
        "scope": "goal" if goal_id else "global",
        "severity": "high",
        "summary": clip(summary, 300),
        "next_safe_action": BOUNDARY_ACTIONS.get(kind, f"Inspect and resolve the {kind} check."),
        "command": None,
        "details": {},
    }


def diagnosed(focus: Focus, goal_id: str | None, diagnostics: Iterable[Diagnostic]) -> Iterator[Finding]:
    for index, each in enumerate(diagnostics):
        error = each["severity"] == "error"
        source = CONTRACT if error else CONTRACT_WARNINGS
        found = _finding(focus.project, goal_id, source, index, each["code"], each["message"])
        quoted = re.search(r"`(loopx .*?)`", each["hint"])
        command = quoted[1] if quoted else each["hint"]
        found["command"] = focus.paste(command, goal_id if command.startswith("loopx todo") else None)
        found["severity"] = "high" if error else "action"
        yield found


def of_runs(focus: Focus, facts: Eligibility) -> Iterator[Finding]:
    """These describe the present, so no time range ages them out."""
    goal_id = facts.goal.goal_id
    if stale := next_actor.stale_run(facts):
        found = _finding(focus.project, goal_id, STALE_RUNS, 0, stale["kind"], stale["reason"])
        found["category"], found["severity"] = "stale_run", "warning"
        found["next_safe_action"] = "Run refresh-state before trusting latest-run routing."
        found["command"] = focus.paste("loopx refresh-state", goal_id)
        found["details"] = {key: str(value) for key, value in stale.items() if value and key != "kind"}
        yield found
    latest: dict[str | None, Run] = {}
    for run in islice(facts.state.runs(goal_id), RECENT_RUNS):
        latest.setdefault(run.todo_id or run.agent_id, run)
    for index, run in enumerate(run for run in latest.values() if run.classification in FAILURES):
        if not run.todo_id or facts.state.status_of(goal_id, run.todo_id) not in CLOSED:
            summary = (
                f"The last turn on {run.todo_id or goal_id} ended in {run.classification}. {run.summary}"
            )
            found = _finding(focus.project, goal_id, FAILED_RUNS, index, run.classification, summary.strip())
            found["severity"], found["command"] = "action", focus.paste("loopx history", goal_id)
            found["details"] = {"run_id": run.run_id}
            yield found


def of_history(focus: Focus, goal_id: str | None, index: int, leak: PastLeak) -> Finding:
    what = f"{leak.category.replace('_', ' ')} ({leak.rule})"
    summary = f"History keeps a {what}, from {leak.path} at {leak.commit[:8]}."
    found = _finding(focus.project, goal_id, PAST_LEAKS, index, "public_boundary_violation", summary)
    dismiss = focus.paste(f"loopx boundary allow {leak.fingerprint} --reason Handled")
    found["next_safe_action"] = f"Revoke it if it is a secret. Then an operator can dismiss it: {dismiss}"
    found["severity"] = "high" if leak.category == "credential" else "action"
    return found


def of_registry(project: str, kind: str, summary: str, cure: str) -> Finding:
    return {**_finding(project, None, REGISTRY, 0, kind, summary), "next_safe_action": cure}


def candidates(focus: Focus, context: Context) -> Iterator[Candidate]:
    """Only a recorded packet makes one. Nothing is guessed from a leak or a failure."""
    for packet in sorted(walk(context.state.tree, "rollbacks", Rollback), key=lambda p: p.created_at or ""):
        if packet.status == "planned":
            yield {
                "project": focus.project,
                "goal_id": next(iter(packet.goals), None),
                "goal_ids": list(packet.goals),
                "packet_id": packet.packet_id,
                "trigger": packet.trigger,
                "undoes": packet.undoes,
                "todo_ids": list(packet.todos[:10]),
                "summary": clip(f"Undo: {packet.subject}"),
                "evidence_refs": [f"{ROLLBACKS}:{packet.packet_id}"],
                "next_safe_action": "An operator applies or discards the packet.",
                "command": focus.paste(f"loopx rollback apply {packet.packet_id}"),
                "requires_user_approval": True,
            }
