"""Assemble the four `global_manager_command_response_v0` responses from the briefs of every goal."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest, nsmallest
from typing import Any, TypeVar, cast

from loopx.attention import inbox_risks as sources
from loopx.attention import inbox_rows as rows
from loopx.attention import needs
from loopx.attention.inbox_rows import Action, Brief, Finding, SourceWarning
from loopx.attention.inbox_shapes import Common, Gates, Omission, ProjectRow, Risk, Risks, Summary, Todos
from loopx.text import count

T = TypeVar("T")
GOAL_SCAN_LIMIT = 10_000
MOST_RISKS = 100
SHOWN_WARNINGS = 8
NO_LIMIT = 1 << 60
RISK_SOURCES = (
    sources.HEALTH_ERRORS,
    sources.HEALTH_WARNINGS,
    sources.STALE_RUNS,
    sources.FAILED_RUNS,
    sources.PAST_LEAKS,
    sources.REGISTRY,
)
RISK_GROUPS = {
    "stale_runs": "stale_run",
    "boundary_warnings": "boundary_warning",
    "failing_checks": "failing_check",
}
WORK_SOURCES = ("global_registry", "status", "quota should-run", "todo list", "gate list")
# The needs that have an action of their own in the protocol. Every other is `ask_user`.
ACTION_KINDS = {
    needs.PAUSED: "pause_or_resume",
    needs.ROLLBACK: "rollback_or_history_rewrite",
    needs.SUGGESTION: "promote_todo",
    needs.UNMERGED: "merge_or_publish",
}
PRIVATE = "Raw logs, transcripts, connector payloads, credentials and local paths are left out."
QUEUED = "Todos that are queued behind a lane's selected one, or wait for other work, are on `loopx board`."


@dataclass(kw_only=True, eq=False, repr=False)
class Portfolio:
    """What to read from the listed projects, and then what was read."""

    limit: int
    time_range: str | None  # with none, progress and spend are not read
    with_past_leaks: bool
    with_clone_needs: bool
    goal_ids: tuple[str, ...] = ()  # with none, every goal is read

    goals_seen: set[str] = field(default_factory=set)
    projects: list[ProjectRow] = field(default_factory=list)
    briefs: list[Brief] = field(default_factory=list)
    warnings: list[SourceWarning] = field(default_factory=list)
    goal_scan_truncated: bool = False

    @property
    def goal_count(self) -> int:
        return sum(project["goal_count"] for project in self.projects)

    @cached_property
    def totals(self) -> dict[str, float]:
        """The sum of every brief's counts. Ask for it only once all projects are read."""
        totals: dict[str, float] = {}
        for brief in self.briefs:
            for key, number in brief["counts"].items():
                totals[key] = totals.get(key, 0) + number
        return totals

    def count(self, *keys: str) -> int:
        return sum(int(self.totals.get(key, 0)) for key in keys)

    def first(self, candidates: Iterable[T], order: Callable[[T], Any]) -> list[T]:
        """Sort the rows, and keep as many as the limit allows."""
        return nsmallest(self.limit or NO_LIMIT, candidates, key=order)


def gates(portfolio: Portfolio) -> Gates:
    """The open gates, oldest first."""
    every_gate = (gate for brief in portfolio.briefs for gate in brief["gates"])
    shown = portfolio.first(every_gate, lambda gate: gate["created_at"] or "~")
    matched = portfolio.count("gates")
    actions = [_gate_action(gate) for gate in shown]
    common = _common(
        portfolio,
        matched,
        WORK_SOURCES,
        actions or [_read_more("global-todos", "See what can run.")],
        headline=f"{count(matched, 'open gate')}.",
        open_gate_count=matched,
        matched_gate_count=matched,
        returned_gate_count=len(shown),
    )
    return {**common, "matched_count": matched, "gates": shown, "omissions": [PRIVATE]}


def todos(portfolio: Portfolio) -> Todos:
    """The todos that can run, can resume or are blocked."""
    shown = portfolio.first((todo for brief in portfolio.briefs for todo in brief["todos"]), rows.todo_order)
    matched = portfolio.count(*rows.READINESS)
    reviews = [action for brief in portfolio.briefs for action in brief["reviews"]]
    tallies = [f"{portfolio.count(name):,} {name.replace('_', '-')}" for name in rows.READINESS]
    common = _common(
        portfolio,
        matched,
        WORK_SOURCES,
        [*reviews[: portfolio.limit or None], _read_more("global-gates", "See what waits on a person.")],
        headline=f"{', '.join(tallies)}.",
        matched_todo_count=matched,
        returned_todo_count=len(shown),
        **{f"{name}_count": portfolio.count(name) for name in (*rows.READINESS, "review", "queued")},
    )
    groups = {name: [todo for todo in shown if todo["readiness"] == name] for name in rows.READINESS}
    groups["review"] = [todo for todo in shown if todo["work_kind"] == "review"]
    return {
        **common,
        "matched_count": matched,
        "todos": shown,
        "groups": groups,
        "omissions": [PRIVATE, QUEUED],
    }


def risks(portfolio: Portfolio) -> Risks:
    """The risks, gravest first, and the planned rollbacks. The counts are of the rows that were inspected."""
    matched = _inspected_findings(portfolio)
    truncated_sources = [name for name in RISK_SOURCES if portfolio.count(name) > rows.SOURCE_SCAN_LIMIT]
    for source in truncated_sources:
        message = f"{source} has {portfolio.count(source):,} rows; {rows.SOURCE_SCAN_LIMIT} were inspected."
        portfolio.warnings.append(rows.warning("source_rows_truncated", message))
    limit = min(portfolio.limit or MOST_RISKS, MOST_RISKS)
    shown = [_risk(finding) for finding in matched[:limit]]
    candidates = [candidate for brief in portfolio.briefs for candidate in brief["candidates"]]
    categories = Counter(finding["category"] for finding in matched)
    common = _common(
        portfolio,
        len(matched),
        (*RISK_SOURCES, sources.ROLLBACKS),
        [_read_more("global-summary", "See what moved.")],
        headline=f"{count(len(matched), 'risk')}.",
        truncated=max(len(matched), len(candidates)) > limit,
        matched_risk_count=len(matched),
        returned_risk_count=len(shown),
        matched_occurrence_count=len(matched),
        returned_occurrence_count=len(shown),
        **{f"{category}_count": categories[category] for category in RISK_GROUPS.values()},
        rollback_candidate_count=len(candidates),
        rollback_candidates_overlap_risks=False,
        source_scan_limit=rows.SOURCE_SCAN_LIMIT,
        source_rows_truncated=bool(truncated_sources),
    )
    omissions = [Omission(kind="private_material", reason=PRIVATE)]
    if not candidates:
        reason = "No rollback packet is waiting, and candidates are never guessed."
        omissions.append(Omission(kind="rollback_candidate_source_unavailable", reason=reason))
    groups = {}
    for name, category in RISK_GROUPS.items():
        groups[name] = [risk for risk in shown if risk["category"] == category]
    return {
        **common,
        "matched_count": len(matched),
        "risks": shown,
        "groups": {**groups, "rollback_candidates": candidates[:limit]},
        "omissions": omissions,
    }


def summary(portfolio: Portfolio) -> Summary:
    """What moved, what it cost, what to decide next, and the top of the other three inboxes."""
    briefs = portfolio.briefs
    shown_gates = gates(portfolio)["gates"]
    shown_risks = risks(portfolio)["risks"]
    actions = [_gate_action(gate) for gate in shown_gates]
    for brief in briefs:
        actions += [_decision_action(decision) for decision in brief["decisions"]]
        actions += brief["reviews"]
    kinds = list(rows.NEEDS_APPROVAL)
    actions = portfolio.first(actions, lambda action: rows.rank(kinds, action["kind"]))
    counts = {
        "progress_count": portfolio.count("runs", "done"),
        "completed_todo_count": portfolio.count("done"),
        "run_count": portfolio.count("runs"),
        "lane_count": portfolio.count("lanes"),
        "open_gate_count": portfolio.count("gates"),
        "decision_count": portfolio.count("gates", "decisions"),
        "runnable_todo_count": portfolio.count("runnable"),
        "risk_count": portfolio.count(*RISK_SOURCES),
    }
    headline = (
        f"{count(portfolio.count('advanced_goals'), 'goal')} of {portfolio.count('goals'):,} advanced "
        f"in {portfolio.time_range}; {count(counts['decision_count'], 'decision')} for you, "
        f"{count(counts['runnable_todo_count'], 'runnable todo')}, {count(counts['risk_count'], 'risk')}."
    )
    lane_states = {
        key.removeprefix(rows.LANE_COUNT_PREFIX): portfolio.count(key)
        for key in portfolio.totals
        if key.startswith(rows.LANE_COUNT_PREFIX)
    }
    common = _common(
        portfolio,
        max(counts.values()),
        (*WORK_SOURCES, "history", "quota ledger", sources.ROLLBACKS),
        [*actions, _read_more("global-risks", "See each risk.")],
        headline=headline,
        **counts,
        lane_states=lane_states,
    )
    progress = (event for brief in briefs for event in brief["progress"])
    runnable = (todo for brief in briefs for todo in brief["todos"] if todo["readiness"] == "runnable")
    return {
        **common,
        "recent_progress": nlargest(portfolio.limit or NO_LIMIT, progress, key=lambda event: event["at"]),
        "lanes": portfolio.first((lane for brief in briefs for lane in brief["lanes"]), rows.lane_order),
        "gates": shown_gates,
        "todos": portfolio.first(runnable, rows.todo_order),
        "risks": shown_risks,
        "spend": {
            "cost_usd": round(portfolio.totals.get("cost_usd", 0.0), 6),
            "estimated_usd": round(portfolio.totals.get("estimated_usd", 0.0), 6),
            "reserved_usd": round(portfolio.totals.get("reserved_usd", 0.0), 6),
            "slots": portfolio.count("slots"),
            "tokens": portfolio.count("tokens"),
        },
        "omissions": [PRIVATE],
    }


def _common(
    portfolio: Portfolio, matched: int, surfaces: Iterable[str], actions: list[Action], **totals: Any
) -> Common:
    """Build the fields that all four responses have. `totals` go into the `summary` field."""
    warnings = list(portfolio.warnings)
    for brief in portfolio.briefs:
        warnings += brief["warnings"]
    totals = {
        "truncated": 0 < portfolio.limit < matched,
        **totals,
        "project_count": len(portfolio.projects),
        "goal_count": portfolio.count("goals"),
        "degraded_goal_count": portfolio.count("degraded_goals"),
        "goal_scan_limit": GOAL_SCAN_LIMIT,
        "goal_scan_truncated": portfolio.goal_scan_truncated,
        "source_health_ok": not portfolio.count(sources.HEALTH_ERRORS, sources.REGISTRY),
        "source_warning_count": len(warnings),
        "source_surfaces": list(surfaces),
    }
    return {
        "summary": totals,
        "truncated": totals["truncated"],
        "projects": portfolio.projects,
        "actions": actions,
        "source_warnings": warnings[:SHOWN_WARNINGS],
        "source_warnings_truncated": len(warnings) > SHOWN_WARNINGS,
        "boundary": rows.boundary_facts(),
    }


def _read_more(inbox: str, preview: str) -> Action:
    return rows.action("read_more", inbox, preview, f"loopx {inbox}")


def _gate_action(gate: rows.GateRow) -> Action:
    return rows.action("ask_user", gate["gate_id"], gate["question"], gate["command"], gate)


def _decision_action(decision: rows.DecisionRow) -> Action:
    about = decision["about"]
    kind = ACTION_KINDS.get(decision["kind"])
    if kind is None:  # many kinds of need share this action, so its id has to tell them apart
        kind = "ask_user"
        about = ":".join(filter(None, (decision["kind"], about)))
    return rows.action(kind, about, decision["why"], decision["command"], decision)


def _inspected_findings(portfolio: Portfolio) -> list[Finding]:
    """Return the findings, gravest first, up to each source's limit."""
    findings = [finding for brief in portfolio.briefs for finding in brief["findings"]]
    findings.sort(key=lambda finding: (rows.rank(rows.SEVERITIES, finding["severity"]), finding["category"]))
    inspected = rows.empty()
    rows.add_findings(inspected, findings)
    return inspected["findings"]


def _risk(finding: Finding) -> Risk:
    """Give a finding its id. The id uses no prose, and includes the project so that no two risks merge."""
    from hashlib import sha256

    identity = {
        "source_surface": f"{finding['project']}:{finding['source']}",
        "source_index": finding["index"],
        "kind": finding["kind"],
        "scope": finding["scope"],
        "goal_id": finding["goal_id"],
    }
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"))
    occurrence_id = sha256(canonical.encode()).hexdigest()[:16]
    risk = {
        **{key: value for key, value in finding.items() if key not in ("source", "index", "details")},
        **finding["details"],
        "occurrence_id": occurrence_id,
        "occurrence_count": 1,
        "evidence_refs": [f"{finding['source']}:{finding['kind']}:{occurrence_id}"],
        "requires_user_approval": False,
    }
    return cast(Risk, risk)
