"""What a host left behind: its files as a commit, what is wrong with any, and its children's receipts."""

import re
from posixpath import normpath

from loopx.boundary import sources
from loopx.boundary.objects import Objects
from loopx.boundary.report import printable
from loopx.boundary.scan import Scan
from loopx.errors import Unavailable
from loopx.git import Repo
from loopx.kernel.eligibility import Eligibility
from loopx.model import scopes
from loopx.model.values import clip
from loopx.session import Session
from loopx.store import commits
from loopx.turns.hosts import SCRIPTS
from loopx.turns.journal import Journal
from loopx.turns.landing import WorkBranch
from loopx.turns.workspace import Workspace, Worktree
from loopx.work import branch as work

# Whoever edits these can make a validator pass without doing the work.
SENSITIVE = re.compile(
    r"(^|/)(tests?|__tests__|specs?|testdata|\.github|\.ci|\.circleci)/|[._-](test|spec)s?\.\w+$"
    r"|(^|/)(test_[^/]*|conftest\.py|(GNU)?makefile|justfile|Dockerfile|CMakeLists\.txt|meson\.build|pom\.xml"
    r"|pyproject\.toml|setup\.(py|cfg)|(tox|pytest)\.ini|noxfile\.py|requirements[^/]*\.txt|package(-lock)?\.json"
    r"|tsconfig[^/]*\.json|[^/]*\.config\.[cm]?[jt]s|Cargo\.toml|build\.(rs|gradle(\.kts)?)|go\.mod|[^/]*\.lock"
    r"|Gemfile|Rakefile|\.gitlab-ci\.yml|\.pre-commit-config\.yaml|\.loopx-boundary|\.gitignore)$",
    re.IGNORECASE,
)
MOST_FLAGGED = 20


def capture(session: Session, turn: Journal, space: Workspace) -> None:
    if not isinstance(space, Worktree):
        _commit(session, turn, space)
    elif space.intact:
        if space.branch == work.ref(turn.goal_id):
            WorkBranch(session, turn.goal_id).take_back(turn.tip)
        space.detach(turn.tip)  # only the host's files count, and a branch that it checked out is free again
        _commit(session, turn, space)
    else:
        turn.offence = "The agent's worktree was removed during the turn."
    if turn.answer.excuse in ("rate_limit", "login", "host_missing") and not turn.changed:
        turn.answer.cost_usd = turn.answer.cost_usd or 0.0  # it was turned away before it did anything
    if turn.request["children"] or turn.answer.child_receipts:
        _reconcile(session, turn)
    turn.save(session.repo, "captured")


def keep(repo: Repo, turn: Journal, commit: str | None) -> None:
    ref = work.kept(turn.goal_id, turn.todo_id)
    if repo.ref(ref) != commit:
        repo.git(*commits.DURABLE, "update-ref", *((ref, commit) if commit else ("-d", ref)))


def _commit(session: Session, turn: Journal, space: Workspace) -> None:
    """Commit what the host left, less the files that it had no right to leave."""
    repo, branch = session.repo, WorkBranch(session, turn.goal_id)
    tree = space.snapshot()
    turn.changed = tree != turn.opened
    if turn.action != "deliver":
        if turn.changed and turn.action != "plan":
            turn.offence = "A look must change no file, and this one changed the tree."
        return
    paths, offenders = inspect(session, turn, space, turn.base, tree)
    if offenders:
        turn.offence = complaint(session, offenders)
        if isinstance(space, Worktree):
            attempt = work.scaffold(repo, tree, turn.base)
            turn.detail = f"Those files were put back. `git show {attempt[:12]}:PATH` shows what was written."
            tree, paths = (
                space.without(tree, turn.base, [*offenders]),
                [p for p in paths if p not in offenders],
            )
    flag(session, turn, paths)
    turn.work = branch.commit(tree, turn.message, turn.base) if paths else None
    keep(repo, turn, turn.work)


def complaint(session: Session, offenders: dict[str, str]) -> str:
    return session.redactor.redact(clip(" ".join(dict.fromkeys(offenders.values())), 600))


def flag(session: Session, turn: Journal, paths: list[str]) -> None:
    flagged = [path for path in paths if SENSITIVE.search(path) or _is_run(turn, path)][:MOST_FLAGGED]
    shown = (session.redactor.redact(printable(path)) for path in flagged)
    turn.flagged = [*dict.fromkeys((*turn.flagged, *shown))][:MOST_FLAGGED]


def _is_run(turn: Journal, path: str) -> bool:
    """Whether the file is a script that a validator runs."""
    run = (found["path"] for each in turn.validators for script in SCRIPTS for found in script.finditer(each))
    return path in map(normpath, run)


def inspect(
    session: Session, turn: Journal, space: Workspace, base: str, tree: str
) -> tuple[list[str], dict[str, str]]:
    """The paths that differ, and what is wrong with any. The user's checkout gives the scan's policy."""
    offenders = {}
    with Objects(session.repo) as objects:
        diff = sources.between(objects, base, tree)
        for change in diff.changes:
            if not all(scopes.contains(allowed, change.path) for allowed in turn.scopes):
                offenders[change.path] = f"{printable(change.path)} is outside the write scope."
        scan = Scan(objects)
        try:
            scan.changes([diff])
        except Unavailable as error:
            if error.code != "too_large":
                raise
            offenders.update(
                {c.path: error.message for c in diff.changes if error.message.startswith(c.path)}
            )
    paths = [change.path for change in diff.changes]
    for found in scan.findings:
        what = f"holds a {found.category.replace('_', ' ')} ({found.rule}, fingerprint {found.fingerprint})."
        for path in (path for path in paths if path == found.path or scan.scanner.redact(path) == found.path):
            offenders[path] = f"{printable(found.path)} {what}"
    for module in space.submodules():
        if inside := [path for path in paths if path.startswith(f"{module}/")]:
            why = "has changes that its own remote lacks, and they cannot land from this repository."
            offenders.update(dict.fromkeys((module, *inside), f"The submodule {printable(module)} {why}"))
    return paths, offenders


def _reconcile(session: Session, turn: Journal) -> None:
    from loopx.capabilities.agent_context import Moment, agent_context
    from loopx.capabilities.children import reconcile

    context, children = session.context(), turn.request["children"]
    turn.receipts = reconcile(children, turn.answer.child_receipts, session.redactor.redact)
    facts = Eligibility(context, context.goal())
    todo = context.state.todo(turn.goal_id, turn.todo_id) if turn.todo_id else None
    moment = Moment("after_delegate_result", facts, turn.agent_id, todo, children, turn.receipts)
    turn.context = agent_context(moment)
