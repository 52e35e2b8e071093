"""The four `global_manager_command_response_v0` responses, put together from every goal's brief."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest, nsmallest
from typing import Any, TypeVar

from loopx.attention import inbox_risks as producers
from loopx.attention import inbox_rows as rows
from loopx.attention.inbox_rows import Action, Brief, Finding, SourceWarning
from loopx.attention.inbox_shapes import Common, Gates, Omission, ProjectRow, Risk, Risks, Summary, Todos

T = TypeVar("T")
GOAL_SCAN_LIMIT = 10_000
MOST_RISKS = 100
SHOWN_WARNINGS = 8
ALL = 1 << 60
RISK_SOURCES = (
    producers.CONTRACT,
    producers.CONTRACT_WARNINGS,
    producers.STALE_RUNS,
    producers.FAILED_RUNS,
    producers.PAST_LEAKS,
    producers.REGISTRY,
)
RISK_GROUPS = {
    "stale_runs": "stale_run",
    "boundary_warnings": "boundary_warning",
    "failing_checks": "failing_check",
}
WORK_SOURCES = ("global_registry", "status", "quota should-run", "todo list", "gate list")
PRIVATE = "Raw logs, transcripts, connector payloads, credentials and local paths are left out."


@dataclass(kw_only=True, eq=False, repr=False)
class Portfolio:
    """What was read, and how much of it to show."""

    limit: int
    time_range: str | None  # with none, progress and spend are not read
    with_past_leaks: bool
    goal_ids: tuple[str, ...] = ()  # with none, every goal is read
    goals_seen: set[str] = field(default_factory=set)
    projects: list[ProjectRow] = field(default_factory=list)
    briefs: list[Brief] = field(default_factory=list)
    warnings: list[SourceWarning] = field(default_factory=list)
    goal_scan_truncated: bool = False

    @cached_property
    def totals(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for brief in self.briefs:
            for key, number in brief["counts"].items():
                totals[key] = totals.get(key, 0) + number
        return totals

    def count(self, *keys: str) -> int:
        return sum(int(self.totals.get(key, 0)) for key in keys)

    def first(self, found: Iterable[T], order: Callable[[T], Any]) -> list[T]:
        return nsmallest(self.limit or ALL, found, key=order)

    def cuts(self, *matched: int) -> bool:
        return 0 < self.limit < max(matched)


def _common(
    read: Portfolio, matched: int, sources: Iterable[str], actions: list[Action], **summary: Any
) -> Common:
    warnings = [*read.warnings, *(each for brief in read.briefs for each in brief["warnings"])]
    summary = {
        "truncated": read.cuts(matched),
        **summary,
        "project_count": len(read.projects),
        "goal_count": read.count("goals"),
        "degraded_goal_count": read.count("degraded_goals"),
        "goal_scan_limit": GOAL_SCAN_LIMIT,
        "goal_scan_truncated": read.goal_scan_truncated,
        "source_health_ok": not read.count(producers.CONTRACT, producers.REGISTRY),
        "source_warning_count": len(warnings),
        "source_surfaces": list(sources),
    }
    return {
        "summary": summary,
        "truncated": summary["truncated"],
        "projects": read.projects,
        "actions": actions,
        "source_warnings": warnings[:SHOWN_WARNINGS],
        "source_warnings_truncated": len(warnings) > SHOWN_WARNINGS,
        "boundary": rows.boundary_facts(),
    }


def _read_more(inbox: str, preview: str) -> Action:
    return rows.action("read_more", inbox, preview, f"loopx {inbox}")


def _some(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def gates(read: Portfolio) -> Gates:
    found = (gate for brief in read.briefs for gate in brief["gates"])
    shown, matched = read.first(found, lambda gate: gate["created_at"] or "~"), read.count("gates")
    asks = [rows.action("ask_user", g["gate_id"], g["question"], g["command"], g) for g in shown]
    common = _common(
        read,
        matched,
        WORK_SOURCES,
        asks or [_read_more("global-todos", "See what can run.")],
        headline=f"{_some(matched, 'open gate')}.",
        open_gate_count=matched,
        matched_gate_count=matched,
        returned_gate_count=len(shown),
    )
    return {**common, "matched_count": matched, "gates": shown, "omissions": [PRIVATE]}


def todos(read: Portfolio) -> Todos:
    shown = read.first((todo for brief in read.briefs for todo in brief["todos"]), rows.todo_order)
    matched = read.count(*rows.READINESS)
    reviews = [each for brief in read.briefs for each in brief["actions"] if each["kind"] == "review"]
    tally = (f"{read.count(each):,} {each.replace('_', '-')}" for each in rows.READINESS)
    common = _common(
        read,
        matched,
        WORK_SOURCES,
        [*reviews[: read.limit or None], _read_more("global-gates", "See what waits on a person.")],
        headline=f"{', '.join(tally)}.",
        matched_todo_count=matched,
        returned_todo_count=len(shown),
        **{f"{each}_count": read.count(each) for each in (*rows.READINESS, "review", "queued")},
    )
    groups = {each: [todo for todo in shown if todo["readiness"] == each] for each in rows.READINESS}
    groups["review"] = [todo for todo in shown if todo["work_kind"] == "review"]
    omitted = (
        "Todos that are queued behind a lane's selected one, or wait for other work, are on `loopx board`."
    )
    return {
        **common,
        "matched_count": matched,
        "todos": shown,
        "groups": groups,
        "omissions": [PRIVATE, omitted],
    }


def risks(read: Portfolio) -> Risks:
    """Each source is inspected to its limit, gravest first; the counts are of what was inspected."""
    inspected: Counter[str] = Counter()
    matched = []
    every = (each for brief in read.briefs for each in brief["findings"])
    for each in sorted(every, key=lambda f: (rows.rank(rows.SEVERITIES, f["severity"]), f["category"])):
        inspected[each["source"]] += 1
        if inspected[each["source"]] <= rows.SOURCE_SCAN_LIMIT:
            matched.append(each)
    beyond = [source for source in RISK_SOURCES if read.count(source) > rows.SOURCE_SCAN_LIMIT]
    for source in beyond:
        message = f"{source} has {read.count(source):,} rows; {rows.SOURCE_SCAN_LIMIT} were inspected."
        read.warnings.append(rows.warning("source_rows_truncated", message))
    most = min(read.limit or MOST_RISKS, MOST_RISKS)
    shown = [*map(_risk, matched[:most])]
    candidates = [each for brief in read.briefs for each in brief["candidates"]]
    categories = Counter(each["category"] for each in matched)
    common = _common(
        read,
        len(matched),
        (*RISK_SOURCES, producers.ROLLBACKS),
        [_read_more("global-summary", "See what moved.")],
        headline=f"{_some(len(matched), 'risk')}.",
        truncated=max(len(matched), len(candidates)) > most,
        matched_risk_count=len(matched),
        returned_risk_count=len(shown),
        matched_occurrence_count=len(matched),
        returned_occurrence_count=len(shown),
        **{f"{category}_count": categories[category] for category in RISK_GROUPS.values()},
        rollback_candidate_count=len(candidates),
        rollback_candidates_overlap_risks=False,
        source_scan_limit=rows.SOURCE_SCAN_LIMIT,
        source_rows_truncated=bool(beyond),
    )
    omissions = [Omission(kind="private_material", reason=PRIVATE)]
    if not candidates:
        reason = "No rollback packet is waiting, and candidates are never guessed."
        omissions.append(Omission(kind="rollback_candidate_source_unavailable", reason=reason))
    groups = {
        name: [risk for risk in shown if risk["category"] == kind] for name, kind in RISK_GROUPS.items()
    }
    return {
        **common,
        "matched_count": len(matched),
        "risks": shown,
        "groups": {**groups, "rollback_candidates": candidates[:most]},
        "omissions": omissions,
    }


def _risk(found: Finding) -> Risk:
    """The identity is made of no prose. Each project's source is a surface of its own, so none merge."""
    from hashlib import sha256

    identity = {
        "source_surface": f"{found['project']}:{found['source']}",
        "source_index": found["index"],
        "kind": found["kind"],
        "scope": found["scope"],
        "goal_id": found["goal_id"],
    }
    occurrence = sha256(json.dumps(identity, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:16]
    risk: Any = {
        **{key: value for key, value in found.items() if key not in ("source", "index", "details")},
        **found["details"],
        "occurrence_id": occurrence,
        "occurrence_count": 1,
        "evidence_refs": [f"{found['source']}:{found['kind']}:{occurrence}"],
        "requires_user_approval": False,
    }
    return risk  # type: ignore[no-any-return]


def summary(read: Portfolio) -> Summary:
    waiting, at_risk = gates(read), risks(read)
    progress = (each for brief in read.briefs for each in brief["progress"])
    runnable = (each for brief in read.briefs for each in brief["todos"] if each["readiness"] == "runnable")
    asks = [each for each in waiting["actions"] if each["kind"] == "ask_user"]
    others, ladder = (each for brief in read.briefs for each in brief["actions"]), tuple(rows.AUTHORITY)
    actions = read.first([*asks, *others], lambda each: rows.rank(ladder, each["kind"]))
    decisions = read.count("gates", "needs") + at_risk["summary"]["rollback_candidate_count"]
    counts = {
        "progress_count": read.count("runs", "done"),
        "completed_todo_count": read.count("done"),
        "run_count": read.count("runs"),
        "lane_count": read.count("lanes"),
        "open_gate_count": read.count("gates"),
        "decision_count": decisions,
        "runnable_todo_count": read.count("runnable"),
        "risk_count": read.count(*RISK_SOURCES),
    }
    headline = (
        f"{_some(read.count('advanced_goals'), 'goal')} of {read.count('goals'):,} advanced "
        f"in {read.time_range}; {_some(decisions, 'decision')} for you, "
        f"{_some(counts['runnable_todo_count'], 'runnable todo')}, {_some(counts['risk_count'], 'risk')}."
    )
    common = _common(
        read,
        max(counts.values()),
        (*WORK_SOURCES, "history", "quota ledger", producers.ROLLBACKS),
        [*actions, _read_more("global-risks", "See each risk.")],
        headline=headline,
        **counts,
        lane_states={key[6:]: read.count(key) for key in read.totals if key.startswith("lanes:")},
    )
    return {
        **common,
        "recent_progress": nlargest(read.limit or ALL, progress, key=lambda each: each["at"]),
        "lanes": read.first((lane for brief in read.briefs for lane in brief["lanes"]), rows.lane_order),
        "gates": waiting["gates"],
        "todos": read.first(runnable, rows.todo_order),
        "risks": at_risk["risks"],
        "spend": {
            "slots": read.count("slots"),
            "tokens": read.count("tokens"),
            "cost_usd": round(read.totals.get("cost_usd", 0.0), 6),
        },
        "omissions": [PRIVATE],
    }
