"""`read-only-map`: a first survey of the project, which edits nothing in it."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Any

from loopx.commands.refresh_state import render_run
from loopx.errors import Refused
from loopx.kernel.draft import Draft
from loopx.kernel.operation import option, request, runs
from loopx.kernel.runs import append as append_run
from loopx.kernel.summaries import run_summary
from loopx.model.gate import READ_ONLY_MAP_GATE
from loopx.model.goal import Goal
from loopx.model.run import ProjectMap
from loopx.model.values import Text
from loopx.session import Session
from loopx.text import Result, fields, renders

MOST_SECTIONS = 20
# What most projects have at their root, with the lower-case names that it goes by.
USUAL_FILES = {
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

    def decide(draft: Draft) -> dict[str, Any]:
        goal = draft.goal()
        if goal.adapter_status == "planned":
            _require_opt_in(draft, goal, session.call.dry_run)
        survey = _survey(draft, goal, session.repo.root)
        present = ", ".join(survey["present"]) or "none of the usual files"
        run = append_run(
            draft,
            goal,
            "read_only_project_map",
            project_map=survey,
            summary=" ".join([f"Found: {present}.", *survey["risks"]]),
            next_action=request.next_action,
        )
        draft.say("Map the project", goal.goal_id)
        return {"run": run_summary(run), "project_map": survey}

    return session.transact(decide)


@renders("read-only-map")
def render_map(result: Result) -> Iterator[str]:
    yield from render_run(result)
    yield from fields(result["project_map"], indent="  ")


def _require_opt_in(draft: Draft, goal: Goal, dry_run: bool) -> None:
    """While a goal's adapter is only planned, allow just a dry run, and only once an operator opts in."""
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
    present = []
    missing = []
    for kind, globs in USUAL_FILES.items():
        if any(fnmatch(name, glob) for glob in globs for name in names):
            present.append(kind)
        else:
            missing.append(kind)
    sections = []
    document = draft.state.document(goal.goal_id)
    if document:
        sections = re.findall(r"^## +(\S.*)", document.text, re.MULTILINE)
    return {
        "present": tuple(present),
        "missing": tuple(missing),
        "state_sections": tuple(sections[:MOST_SECTIONS]),
        "authority_sources": len(goal.authority),
        "risks": tuple(_risks(goal, root)),
    }


def _risks(goal: Goal, root: str) -> Iterator[str]:
    if not goal.validators:
        yield "The goal has no validator."
    if not goal.authority:
        yield "No authority source says what defines the goal."
    for source in goal.authority:
        if source.get("freshness") == "stale":
            yield f"Source {source['source_id']} is stale."
        if "mirror" in source and not os.path.exists(os.path.join(root, source["mirror"])):
            yield f"The mirror of {source['source_id']} is missing."
