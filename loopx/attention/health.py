"""Find what is wrong with the state. `status` reports it, and `check` fails on it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from shlex import quote

from loopx.attention.clocks import dated_ahead
from loopx.attention.problem import Diagnostic, Problem
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility, has_waiting_work
from loopx.kernel.folder_stats import FolderStats, folder_stats
from loopx.kernel.graph import cycles, describe
from loopx.kernel.state import State
from loopx.kernel.tree import object_at
from loopx.model import layout
from loopx.model.record import CUT_HINT, Unreadable, describe_cut
from loopx.model.todo import Todo, waits_for

SHOWN_UNREADABLE = 3


def find_problems(context: Context, goals: Iterable[Eligibility]) -> list[Problem]:
    """Check the branch, each goal's files, and the work in `goals`. Errors come first."""
    state = context.state
    problems = list(_project_problems(state))
    for goal_id in state.goal_ids():
        if context.goal_id in (None, goal_id):
            problems += _goal_file_problems(state, goal_id)
    for facts in goals:
        problems += _work_problems(facts)
        problems += dated_ahead(facts)
    return sorted(problems, key=lambda problem: not problem.is_error)


def diagnose(context: Context, goals: Iterable[Eligibility]) -> list[Diagnostic]:
    """`find_problems`, in the form that commands return."""
    return [problem.diagnostic() for problem in find_problems(context, goals)]


def unreadable_warnings(context: Context) -> list[str]:
    """Name the files that a list had to leave out, so that it does not look complete."""
    goal_ids = context.state.goal_ids()
    if context.goal_id:
        goal_ids = [context.goal_id]
    unreadable = []
    for goal_id in goal_ids:
        unreadable += context.state.folder_stats(goal_id)["unreadable"]
    warnings = [
        f"Left out {Unreadable(location=path, line=line, cause=cause)}"
        for path, line, cause in unreadable[:SHOWN_UNREADABLE]
    ]
    if len(unreadable) > SHOWN_UNREADABLE:
        warnings.append(f"{len(unreadable) - SHOWN_UNREADABLE} more files are unreadable; see `loopx check`.")
    return warnings


def file_problems(stats: FolderStats) -> Iterator[Problem]:
    """Yield the problems of single files in a folder: unreadable, leaking, or with text cut short."""
    for path, line, cause in stats["unreadable"]:
        message = str(Unreadable(location=path, line=line, cause=cause))
        yield Problem("unreadable_record", message, path, _edit(path), line=line)
    for path, leak in stats["leaks"]:
        message = f"{path}:{leak['line']} holds a {leak['category'].replace('_', ' ')} ({leak['rule']})."
        advice = f"Remove it with `{_edit(path)}`, and revoke it if it is a secret: history keeps it."
        yield Problem("public_boundary_violation", message, path, _edit(path), advice, leak["line"])
    for path, field, line in stats["cut_short"]:
        yield _cut_short(path, field, line)


def _edit(path: str) -> str:
    return f"loopx edit {quote(path)}"


def _cut_short(path: str, field: str, line: int) -> Problem:
    advice = f"Run `{_edit(path)}`. {CUT_HINT}"
    return Problem("text_cut_short", describe_cut(path, field, line), path, _edit(path), advice, line)


def _project_problems(state: State) -> Iterator[Problem]:
    if state.fault:
        command = "loopx doctor --fix"
        yield Problem("branch_lost_writes", state.fault, command=command, advice=f"Run `{command}`.")
    for folder in (layout.CONFLICTS, layout.ROLLBACKS):
        yield from file_problems(state.tree.memo(folder, folder_stats))
    for project in state.tree.records("").values():
        for field, line in project.cut_short:
            yield _cut_short(project.path, field, line)
    for conflict in state.conflicts():
        message = f"Two clones disagree on {conflict.field} in {conflict.location}."
        command = f"loopx conflict resolve {conflict.conflict_id} --take SIDE"
        yield Problem("unsettled_conflict", message, conflict.location, command)


def _goal_file_problems(state: State, goal_id: str) -> Iterator[Problem]:
    stats = state.folder_stats(goal_id)
    yield from file_problems(stats)
    path = layout.goal_path(goal_id)
    if not object_at(state.tree, path):
        yield Problem("missing_goal", f"{path} is missing.", path, advice="Restore it with `git revert`.")
    yield from _misspelt_folders(state, goal_id)
    yield from _duplicate_todos(state, goal_id, stats["misplaced"])


def _misspelt_folders(state: State, goal_id: str) -> Iterator[Problem]:
    _, folders = state.tree.listing(layout.goal_folder(goal_id))
    for name in folders.keys() - layout.GOAL_FOLDERS.keys():
        from difflib import get_close_matches

        for intended in get_close_matches(name.lower(), layout.GOAL_FOLDERS, 1, cutoff=0.8):
            path = layout.section_folder(goal_id, name)
            advice = f"Move its files into {intended}/ with git."
            yield Problem("unread_folder", f"Nothing in {path} is read.", path, advice=advice)


def _duplicate_todos(state: State, goal_id: str, misplaced: Sequence[tuple[str, str]]) -> Iterator[Problem]:
    """`misplaced` has the id and path of each record that is not at its usual path."""
    copies = Counter(record_id for record_id, _ in misplaced)
    misplaced_paths = {path for _, path in misplaced}
    for record_id, path in misplaced:
        if layout.kind_of(path) is not Todo:
            continue
        usual_paths = set(layout.todo_paths(goal_id, record_id)) - misplaced_paths
        if copies[record_id] > 1 or any(object_at(state.tree, usual) for usual in usual_paths):
            message = f"{path} is a second file for {record_id}."
            yield Problem("duplicate_id", message, path, advice="Rename or remove one.")


def _work_problems(facts: Eligibility) -> Iterator[Problem]:
    """Yield cycles, links to nothing, and stale claims."""
    # Most todos have no link and no claim, so they are passed over once and not in every check.
    todos = [
        todo
        for todo in facts.unordered
        if todo.depends_on or todo.resume_when or todo.parent or todo.claimed_by
    ]
    waits = {todo.todo_id: waits_for(todo) for todo in todos if todo.depends_on or todo.resume_when}
    parents = {todo.todo_id: (todo.parent,) for todo in todos if todo.parent}
    created: dict[str, str] = {}
    if waits or parents:
        created = {todo.todo_id: todo.created_at or "" for todo in facts.unordered}
    # Only a link to a todo that is not open can be dead, or lead on to a replacement.
    waits_for_closed = {todo_id for todo_id, links in waits.items() for link in links if link not in created}
    for todo_id in waits_for_closed:
        waits[todo_id] = tuple(facts.outcome(link)[0] for link in waits[todo_id])

    for cycle in _cycles(waits, created):
        yield _cycle_problem(facts, "dependency", cycle, f"depends_on={cycle[1]}")
    for cycle in _cycles(parents, created):
        yield _cycle_problem(facts, "parent", cycle, "parent")
    yield from _dangling_gates(facts)
    yield from _orphaned_submissions(facts)
    suspects = [todo for todo in todos if todo.claimed_by or todo.todo_id in waits_for_closed]
    for todo in sorted(suspects, key=lambda todo: todo.order):
        if todo.todo_id in waits_for_closed:
            yield from _dead_dependency(facts, todo)
        if todo.claimed_by and facts.stale_claim(todo):
            message = f"{todo.claimed_by}'s claim on {todo.todo_id} is stale."
            command = f"loopx todo release {todo.todo_id}"
            yield Problem("stale_claim", message, todo.path, command, severity="warning")


def _cycles(links: Mapping[str, Sequence[str]], created: Mapping[str, str]) -> Iterable[Sequence[str]]:
    # Every cycle has a link to a todo that is no older, and few other links do, so the search starts there.
    starts = [
        todo_id
        for todo_id, targets in links.items()
        for target in targets
        if created.get(target, "") >= created[todo_id]
    ]
    return cycles(starts, lambda todo_id: links.get(todo_id, ()))


def _cycle_problem(facts: Eligibility, kind: str, cycle: Sequence[str], link: str) -> Problem:
    path = layout.todo_path(facts.goal.goal_id, cycle[0], closed=False)
    command = f"loopx todo update {cycle[0]} --unset {link}"
    return Problem(f"{kind}_cycle", f"A {kind} cycle: {describe(list(cycle))}", path, command)


def _dangling_gates(facts: Eligibility) -> Iterator[Problem]:
    for gate in facts.gates:
        for todo_id in filter(facts.is_missing, gate.blocks):
            message = (
                f"{gate.gate_id} blocks {todo_id}, which is no todo's full id, so it holds nothing there."
            )
            yield Problem("dangling_gate", message, gate.path, _edit(gate.path))


def _orphaned_submissions(facts: Eligibility) -> Iterator[Problem]:
    """Waiting work whose todo is gone, or whose clone has not been heard of in time."""
    for todo_id, submission in facts.submissions.items():
        if not submission.waiting:
            continue
        if facts.is_missing(todo_id):
            message = f"Work was submitted for {todo_id}, which does not exist, so it cannot land."
            advice = "Restore the todo with `git revert`, or remove this file with git."
            yield Problem("dangling_submission", message, submission.path, advice=advice, severity="warning")
            continue
        todo = next((todo for todo in facts.unordered if todo.todo_id == todo_id), None)
        if todo is None or todo.claimed_by != submission.agent_id:
            continue
        if not has_waiting_work(facts.context, todo):
            message = (
                f"The clone that has the work on {todo_id} has not landed it. The next turn starts anew."
            )
            command = f"loopx todo release {todo_id}"
            yield Problem("expired_submission", message, submission.path, command, severity="warning")


def _dead_dependency(facts: Eligibility, todo: Todo) -> Iterator[Problem]:
    hold = facts.dead_hold(todo)
    if hold is None:
        return
    link = "resume_when"
    if hold.ref in todo.depends_on:
        link = f"depends_on={hold.ref}"
    command = f"loopx todo update {todo.todo_id} --unset {link}"
    yield Problem(hold.code, f"{todo.todo_id}: {hold.reason}.", todo.path, command, severity="warning")
