"""`sync`: exchange state with the declared remote, for one project or for all of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from loopx import local, projects
from loopx.commands.conflict import render_conflict
from loopx.errors import ConflictError, LoopxError, Refused, UsageError
from loopx.kernel import conflicts
from loopx.kernel.operation import Listing, option, request, runs
from loopx.session import Session
from loopx.sharing.sync import sync as sync_clone
from loopx.text import Result, count, paint, renders, table

FINDINGS_SHOWN = 20


@request
class Sync(Listing):
    all: bool = option("Every listed project that has a declared remote.", default=False)
    redact: bool = option(
        "Replace unpushed history that holds a leak by one clean commit, keeping a backup.", default=False
    )
    restore: bool = option("Put back history that the remote's branch has lost.", default=False)
    dry_run: bool = option("Fetch, and count what would move.", default=False)


@runs("sync")
def sync(session: Session, request: Sync) -> dict[str, Any]:
    """Fetch the state, merge it by record and field, and push. Exits 3 while a conflict is unsettled."""
    if sum([request.all, request.redact, request.restore]) > 1:
        raise UsageError("invalid_usage", "--all, --redact and --restore do not combine.", "Give one.")
    if request.all:
        return _sync_all(session, request)
    result = sync_clone(session, redact=request.redact, restore=request.restore, dry_run=request.dry_run)
    waiting = conflicts.listed(session.store.current(), request)
    if waiting["matched_count"]:
        raise ConflictError(
            "unsettled_conflicts",
            f"{waiting['matched_count']} conflict(s) wait for a person to take ours or theirs. "
            "Nothing else is held back.",
            f"loopx conflict resolve {waiting['conflicts'][0]['conflict_id']} --take SIDE",
            **result,
            **waiting,
        )
    return {**result, **waiting}


def _sync_all(session: Session, request: Sync) -> dict[str, Any]:
    """One project's failure does not stop the others. The exit code is the highest of theirs."""
    rows: list[dict[str, Any]] = []
    failures: dict[str, LoopxError] = {}
    for clones in projects.projects().values():
        for entry in clones:
            clone = projects.label(entry, clones)
            row: dict[str, Any] = {"project": entry.name, "clone": clone}
            try:
                row.update(_sync_listed(session, request, entry, clone))
            except LoopxError as error:
                row.update(error.payload())
                failures[entry.name + _clone_suffix(clone)] = error
            rows.append(row)

    # Two clones of one project report the same conflicts.
    distinct = {}
    for row in rows:
        for conflict in row.pop("conflicts", ()):
            distinct[row["project"], conflict["conflict_id"]] = {"project": row["project"], **conflict}
    result = {
        "changed": any(row.get("changed") for row in rows),
        "projects": rows,
        "conflicts": list(distinct.values()),
    }
    if failures:
        name = max(failures, key=lambda name: failures[name].exit_code)
        worst = failures[name]
        raise type(worst)(worst.code, f"{name}: {worst.message}", worst.hint, **result)
    return result


def _sync_listed(session: Session, request: Sync, entry: projects.Entry, clone: str | None) -> dict[str, Any]:
    repo = entry.find()
    if repo is None:
        name = entry.name
        if clone:
            name = "FOLDER"
        hint = f"Drop it with `loopx registry remove {name}`."
        raise Refused("project_not_found", "Its folder has moved or is gone.", hint)
    if not local.declared_remote(repo):
        return {"ok": True, "remote": None}
    call = replace(session.call, project=entry.folder)
    other = Session(call, confined=session.confined, progress=session.progress)
    return other.run(sync, replace(request, all=False))


@renders("sync", on_failure=True)
def render_sync(result: Result) -> Iterator[str]:
    if "projects" in result:
        yield from table(_project_row(row) for row in result["projects"])
        if not result["projects"]:
            yield "No project is listed. `loopx init` lists one."
    elif "remote" in result:
        if result.get("backup"):
            yield f"The old history is kept in this clone, as {result['backup']}."
        yield _commits_moved(result)
        yield from _proposal_news(result)
    yield from render_findings(result)
    for conflict in result.get("conflicts", ()):
        yield ""
        yield from render_conflict(conflict)


def render_findings(result: Result) -> Iterator[str]:
    """The private text that kept a push from happening, if any did."""
    if result.get("findings"):
        from loopx.boundary import report

        yield from report.lines(result["findings"], FINDINGS_SHOWN)


def _project_row(row: Result) -> tuple[str, str]:
    name = paint(row["project"], "bold") + _clone_suffix(row["clone"])
    return name, " ".join([_commits_moved(row), *_proposal_news(row)])


def _clone_suffix(clone: str | None) -> str:
    if clone:
        return f" ({clone})"
    return ""


def _commits_moved(result: Result) -> str:
    if "pulled_count" not in result:
        if result["ok"]:
            return "no declared remote"
        return paint(result["error"]["message"], "red")
    if not result["pulled_count"] and not result["pushed_count"]:
        return f"Up to date with {result['remote']}."
    counts = f"{count(result['pulled_count'], 'commit')} in, {result['pushed_count']:,} out."
    if result.get("dry_run"):
        return f"To sync with {result['remote']}: {counts}"
    return f"Synced with {result['remote']}: {counts}"


def _proposal_news(result: Result) -> Iterator[str]:
    for name in result.get("redacted_proposals", ()):
        yield f"Proposal {name} was carried over without its old history."
    for name in result.get("fetched_proposals", ()):
        yield f"Proposal {name} came in for review."
    for name, status in result.get("closed_proposals", {}).items():
        yield f"Proposal {name} was {status}."
