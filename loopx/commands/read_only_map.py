"""`read-only-map`: a first survey of the project, which edits nothing in it."""

import os
import re
from fnmatch import fnmatch
from typing import Any

from loopx.errors import Refused
from loopx.kernel import runs as history
from loopx.kernel.draft import Draft
from loopx.kernel.operation import option, request, runs
from loopx.kernel.summaries import run_summary
from loopx.model.gate import READ_ONLY_MAP_GATE
from loopx.model.goal import Goal
from loopx.model.run import ProjectMap
from loopx.model.values import Text
from loopx.session import Session

USUAL = {
    "readme": ("readme*",),
    "agent instructions": ("agents.md", "claude.md"),
    "docs": ("doc", "docs"),
    "tests": ("test", "tests", "spec", "*_test.go"),
    "package manifest": (
        "pyproject.toml",
        "setup.py",
        "package.json",
        "cargo.toml",
        "go.mod",
        "pom.xml",
        "makefile",
    ),
    "ci": (".github", ".gitlab-ci.yml", ".ci", ".circleci"),
    "licence": ("licen?e*", "copying*"),
}


@request
class Survey:
    next_action: Text | None = option("The next step, in a sentence.", default=None)


@runs("read-only-map", "write")
def read_only_map(session: Session, request: Survey) -> dict[str, Any]:
    """Survey the project's usual files and the goal's sources, and save that as a run."""
    root = session.repo.root

    def decide(draft: Draft) -> dict[str, Any]:
        goal = draft.goal()
        if goal.adapter_status == "planned":
            _require_opt_in(draft, goal, session.call.dry_run)
        survey = _survey(draft, goal, root)
        summary = (
            f"Found: {', '.join(survey['present']) or 'none of the usual files'}. {' '.join(survey['risks'])}"
        )
        values = {"project_map": survey, "summary": summary.strip(), "next_action": request.next_action}
        run = history.append(draft, goal, "read_only_project_map", **values)
        draft.say("Map the project", goal.goal_id)
        return {"run": run_summary(run), "project_map": survey}

    return session.transact(decide)


def _require_opt_in(draft: Draft, goal: Goal, dry_run: bool) -> None:
    opt_in = draft.state.gate(goal.goal_id, READ_ONLY_MAP_GATE)
    if opt_in is None or opt_in.status != "approved":
        hint = "An operator runs: loopx operator-gate --decision approve --reason-summary TEXT"
        raise Refused(
            "opt_in_required", "The goal's adapter is only planned, and no operator has opted in.", hint
        )
    if not dry_run:
        hint = (
            "Add --dry-run. To save a map, an operator runs: loopx goal configure --adapter-status connected"
        )
        raise Refused("adapter_planned", "The opt-in covers a preview, as the adapter is only planned.", hint)


def _survey(draft: Draft, goal: Goal, root: str) -> ProjectMap:
    names = [name.lower() for name in os.listdir(root)]
    present = tuple(
        kind for kind, globs in USUAL.items() if any(fnmatch(n, glob) for glob in globs for n in names)
    )
    document = draft.state.document(goal.goal_id)
    risks = [] if goal.validators else ["The goal has no validator."]
    risks += [] if goal.authority else ["No authority source says what defines the goal."]
    for source in goal.authority:
        if source.get("freshness") == "stale":
            risks.append(f"Source {source['source_id']} is stale.")
        if "mirror" in source and not os.path.exists(os.path.join(root, source["mirror"])):
            risks.append(f"The mirror of {source['source_id']} is missing.")
    return {
        "present": present,
        "missing": tuple(kind for kind in USUAL if kind not in present),
        "state_sections": tuple(
            re.findall(r"^## +(\S.*)", document.text if document else "", re.MULTILINE)[:20]
        ),
        "authority_sources": len(goal.authority),
        "risks": tuple(risks),
    }
