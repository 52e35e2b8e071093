"""What is wrong with the state. `status` reports it and `check` fails on it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from shlex import quote

from typing_extensions import TypedDict

from loopx.attention.clocks import dated_ahead
from loopx.errors import Refused
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.folder_stats import FolderStats, folder_stats
from loopx.kernel.graph import cycles, describe
from loopx.kernel.operation import Counted, Listing
from loopx.kernel.state import State
from loopx.kernel.tree import object_at
from loopx.model import layout
from loopx.model.record import CUT_HINT, Unreadable, describe_cut
from loopx.model.todo import Todo, todo_path, waits_for
from loopx.model.values import clip


class Diagnostic(TypedDict):
    code: str
    severity: str  # "error" or "warning"
    scope: str  # "goal" or "global"
    goal_ids: list[str]
    path: str | None
    line: int | None
    message: str
    hint: str


def diagnostic(
    code: str,
    message: str,
    hint: str,
    path: str | None = None,
    line: int | None = None,
    severity: str = "error",
) -> Diagnostic:
    goal_id = layout.goal_of(path or "")
    return {
        "code": code,
        "severity": severity,
        "scope": "goal" if goal_id else "global",
        "goal_ids": [goal_id] if goal_id else [],
        "path": path,
        "line": line,
        "message": clip(message, 400),
        "hint": hint,
    }


def diagnose(context: Context, goals: Iterable[Eligibility]) -> list[Diagnostic]:
    """Errors, then warnings: of the branch, of every goal's files, and of the work in `goals`."""
    state = context.state
    found = (
        [diagnostic("branch_lost_writes", state.fault, "Run `loopx doctor --fix`.")] if state.fault else []
    )
    for folder in ("conflicts", "rollbacks"):
        found += _files(state.tree.memo(folder, folder_stats))
    for project in state.tree.records("").values():
        found += [_cut_short(project.path, field, line) for field, line in project.cut_short]
    for conflict in state.conflicts():
        message = f"Two clones disagree on {conflict.field} in {conflict.location}."
        hint = f"loopx conflict resolve {conflict.conflict_id} --take SIDE"
        found.append(diagnostic("unsettled_conflict", message, hint, conflict.location))
    for goal_id in (each for each in state.goal_ids() if context.goal_id in (None, each)):
        found += _goal_files(state, goal_id)
    for facts in goals:
        found += _work(facts)
        for each in dated_ahead(facts):
            found.append(diagnostic("dated_ahead", each.message, each.hint, each.path, None, each.severity))
    return sorted(found, key=lambda each: each["severity"] != "error")


def _files(counted: FolderStats) -> Iterator[Diagnostic]:
    for path, line, cause in counted["unreadable"]:
        message = str(Unreadable(location=path, line=line, cause=cause))
        yield diagnostic("unreadable_record", message, f"loopx edit {quote(path)}", path, line)
    for path, leak in counted["leaks"]:
        message = f"{path}:{leak['line']} holds a {leak['category'].replace('_', ' ')} ({leak['rule']})."
        hint = (
            f"Remove it with `loopx edit {quote(path)}`, and revoke it if it is a secret: history keeps it."
        )
        yield diagnostic("public_boundary_violation", message, hint, path, leak["line"])
    for path, field, line in counted["cut_short"]:
        yield _cut_short(path, field, line)


def _cut_short(path: str, field: str, line: int) -> Diagnostic:
    hint = f"Run `loopx edit {quote(path)}`. {CUT_HINT}"
    return diagnostic("text_cut_short", describe_cut(path, field, line), hint, path, line)


def _goal_files(state: State, goal_id: str) -> Iterator[Diagnostic]:
    counted = state.folder_stats(goal_id)
    yield from _files(counted)
    if not object_at(state.tree, path := f"goals/{goal_id}/goal.yaml"):
        yield diagnostic("missing_goal", f"{path} is missing.", "Restore it with `git revert`.", path)
    for name in state.tree.listing(f"goals/{goal_id}")[1].keys() - layout.GOAL_FOLDERS.keys():
        from difflib import get_close_matches

        for meant in get_close_matches(name.lower(), layout.GOAL_FOLDERS, 1, cutoff=0.8):
            path, hint = f"goals/{goal_id}/{name}", f"Move its files into {meant}/ with git."
            yield diagnostic("unread_folder", f"Nothing in {path} is read.", hint, path)
    copies = Counter(record_id for record_id, _ in counted["strays"])
    for record_id, path in counted["strays"]:
        homes = {todo_path(goal_id, record_id, closed) for closed in (False, True)} - {
            p for _, p in counted["strays"]
        }
        is_todo = layout.kind_of(path) is Todo
        if is_todo and (copies[record_id] > 1 or any(object_at(state.tree, home) for home in homes)):
            yield diagnostic(
                "duplicate_id", f"{path} is a second file for {record_id}.", "Rename or remove one.", path
            )


def _work(facts: Eligibility) -> Iterator[Diagnostic]:
    goal_id = facts.goal.goal_id
    todos = [t for t in facts.unordered if t.depends_on or t.resume_when or t.parent or t.claimed_by]
    waits = {todo.todo_id: waits_for(todo) for todo in todos if todo.depends_on or todo.resume_when}
    parents = {todo.todo_id: (todo.parent,) for todo in todos if todo.parent}
    added = {todo.todo_id: todo.created_at or "" for todo in facts.unordered} if waits or parents else {}
    # Only a link to a todo that is not open can be dead, or lead on to a replacement.
    unusual = {each for each, needed in waits.items() for one in needed if one not in added}
    waits.update({each: tuple(facts.outcome(one)[0] for one in waits[each]) for each in unusual})
    for kind, edges in (("dependency", waits), ("parent", parents)):
        # Few links lead to a later todo, and every cycle has one.
        starts = [each for each, to in edges.items() for one in to if added.get(one, "") >= added[each]]
        for cycle in cycles(starts, lambda node, edges=edges: edges.get(node, ())):  # type: ignore[misc]
            link = "parent" if kind == "parent" else f"depends_on={cycle[1]}"
            hint = f"loopx todo update {cycle[0]} --unset {link}"
            yield diagnostic(
                f"{kind}_cycle",
                f"A {kind} cycle: {describe(cycle)}",
                hint,
                todo_path(goal_id, cycle[0], False),
            )
    for gate in facts.gates:
        for ref in (ref for ref in gate.blocks if facts.is_missing(ref)):
            message = f"{gate.gate_id} blocks {ref}, which is no todo's full id, so it holds nothing there."
            yield diagnostic("dangling_gate", message, f"loopx edit {quote(gate.path)}", gate.path)
    for todo in sorted((t for t in todos if t.claimed_by or t.todo_id in unusual), key=lambda t: t.order):
        if todo.todo_id in unusual and (hold := facts.dead_hold(todo)):
            link = f"depends_on={hold.ref}" if hold.ref in todo.depends_on else "resume_when"
            hint = f"loopx todo update {todo.todo_id} --unset {link}"
            yield diagnostic(
                hold.code, f"{todo.todo_id}: {hold.reason}.", hint, todo.path, severity="warning"
            )
        if todo.claimed_by and facts.stale_claim(todo):
            message = f"{todo.claimed_by}'s claim on {todo.todo_id} is stale."
            yield diagnostic(
                "stale_claim", message, f"loopx todo release {todo.todo_id}", todo.path, severity="warning"
            )


def unreadable_warnings(context: Context) -> list[str]:
    """For a list, which must not look complete when it is not."""
    goal_ids = [context.goal_id] if context.goal_id else context.state.goal_ids()
    found = [each for goal_id in goal_ids for each in context.state.folder_stats(goal_id)["unreadable"]]
    lines = [
        f"Left out {Unreadable(location=path, line=line, cause=cause)}" for path, line, cause in found[:3]
    ]
    return lines + ([f"{len(found) - 3} more files are unreadable; see `loopx check`."] if found[3:] else [])


class Health(Counted):
    error_count: int
    warning_count: int
    diagnostics: list[Diagnostic]


def check(context: Context, request: Listing) -> Health:
    """Refused, with the report, if there is any error."""
    state = context.state
    context.require_known_agent()
    if context.goal_id not in (None, *state.goal_ids()):
        context.goal()
    goals = [goal for goal in state.goals() if context.goal_id in (None, goal.goal_id)]
    found = [
        *_files(state.tree.memo("keys", folder_stats)),
        *diagnose(context, (Eligibility(context, goal) for goal in goals)),
    ]
    errors = sum(each["severity"] == "error" for each in found)
    report: Health = {
        "error_count": errors,
        "warning_count": len(found) - errors,
        "diagnostics": list(request.cut(found)),
        **request.counted(len(found)),
    }
    if errors:
        message = f"The state has {errors} error{'s' * (errors > 1)}. The first: {found[0]['message']}"
        raise Refused("unhealthy", message, found[0]["hint"], revision=state.revision, **report)
    return report
