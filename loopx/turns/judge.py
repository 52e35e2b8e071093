"""What a turn really did: its changes, the checks on them, and their landing on the work branch."""

import re
from collections.abc import Sequence
from posixpath import normpath

from loopx.boundary import sources
from loopx.boundary.objects import Objects
from loopx.boundary.report import printable
from loopx.boundary.scan import Scan
from loopx.errors import LoopxError, Refused, Unavailable
from loopx.git import Repo
from loopx.kernel import completion
from loopx.model import scopes
from loopx.model.values import clip
from loopx.ops.todo_complete import validate
from loopx.session import Session
from loopx.store import commits, work
from loopx.turns.hosts import SCRIPTS
from loopx.turns.journal import Journal
from loopx.turns.landing import WorkBranch
from loopx.turns.workspace import Workspace, Worktree

# Whoever edits these can make a validator pass without doing the work.
SENSITIVE = re.compile(
    r"(^|/)(tests?|__tests__|specs?|testdata|\.github|\.ci|\.circleci)/|[._-](test|spec)s?\.\w+$"
    r"|(^|/)(test_[^/]*|conftest\.py|(GNU)?makefile|justfile|Dockerfile|CMakeLists\.txt|meson\.build|pom\.xml"
    r"|pyproject\.toml|setup\.(py|cfg)|(tox|pytest)\.ini|noxfile\.py|requirements[^/]*\.txt|package(-lock)?\.json"
    r"|tsconfig[^/]*\.json|[^/]*\.config\.[cm]?[jt]s|Cargo\.toml|build\.(rs|gradle(\.kts)?)|go\.mod|[^/]*\.lock"
    r"|Gemfile|Rakefile|\.gitlab-ci\.yml|\.pre-commit-config\.yaml|\.loopx-boundary|\.gitignore)$",
    re.IGNORECASE,
)
OWN_MARKERS = "^(<{7}|>{7}) [0-9a-f]{40}"  # as `work.merge` labels them
MOST_FLAGGED = 20
# Results that stand in for a check that refused.
REFUSALS = {
    "validation_failed": "validation_failed",
    "untrusted_command": "validation_failed",
    "merge_conflict": "repair_required",
    "gate": "user_action_required",
}


def kept_ref(goal_id: str, todo_id: str | None) -> str:
    """A todo's unfinished work, as one commit. It stays in this clone."""
    return f"refs/loopx/kept/{goal_id}/{todo_id}"


def keep(repo: Repo, turn: Journal, commit: str | None) -> None:
    ref = kept_ref(turn.goal_id, turn.todo_id)
    if repo.ref(ref) != commit:
        repo.git(*commits.DURABLE, "update-ref", *((ref, commit) if commit else ("-d", ref)))


def capture(session: Session, turn: Journal, space: Workspace) -> None:
    """Commit what the host left, less the files that it had no right to leave."""
    repo, branch = session.repo, WorkBranch(session, turn.goal_id)
    tree = space.snapshot()
    turn.changed = tree != turn.opened
    if turn.action != "deliver":
        if turn.changed and turn.action != "plan":
            turn.offence = "A look must change no file, and this one changed the tree."
        return
    paths, offenders = _inspect(session, turn, tree)
    if offenders:
        turn.offence = session.screen.redact(clip(" ".join(dict.fromkeys(offenders.values())), 600))
        if isinstance(space, Worktree):
            attempt = work.scaffold(repo, tree, turn.base)
            turn.detail = f"Those files were put back. `git show {attempt[:12]}:PATH` shows what was written."
            tree, paths = (
                space.without(tree, turn.base, [*offenders]),
                [p for p in paths if p not in offenders],
            )
    flagged = [path for path in paths if SENSITIVE.search(path) or _is_run(turn, path)][:MOST_FLAGGED]
    turn.flagged = [session.screen.redact(printable(path)) for path in flagged]
    turn.work = branch.commit(tree, _message(turn), turn.base) if paths else None
    keep(repo, turn, turn.work)


def _is_run(turn: Journal, path: str) -> bool:
    """Whether the file is a script that a validator runs."""
    run = (found["path"] for each in turn.validators for script in SCRIPTS for found in script.finditer(each))
    return path in map(normpath, run)


def _inspect(session: Session, turn: Journal, tree: str) -> tuple[list[str], dict[str, str]]:
    """The paths that differ, and what is wrong with any. The user's checkout gives the scan's policy."""
    offenders = {}
    with Objects(session.repo) as objects:
        diff = sources.between(objects, turn.base, tree)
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
    return paths, offenders


def _message(turn: Journal) -> str:
    trailers = {"Goal": turn.goal_id, "Todo": turn.todo_id, "Agent": turn.agent_id, "Turn": turn.turn_id}
    return commits.message(turn.title, trailers)


def judge(session: Session, turn: Journal, space: Workspace, tree: Worktree, branch: WorkBranch) -> None:
    """Set the result kind. Only what is passing, such as an unreachable remote, is raised."""
    answer = turn.answer
    turn.kind, turn.reason = answer.kind, answer.fault
    turn.detail = answer.stderr or turn.detail
    claims = answer.kind in ("validated_progress", "validated_completion")
    if turn.offence and answer.kind != "host_failure":
        turn.kind, turn.reason = "validation_failed", turn.offence
    elif claims and turn.action in ("deliver", "validate", "sign_off"):
        try:
            _Checks(session, turn, space, tree, branch).run()
        except Unavailable:
            raise
        except LoopxError as error:
            error = session.safe(error)
            turn.kind = REFUSALS.get(error.code, "writeback_failed")
            turn.reason, _, output = error.message.partition(" Its output ended:\n")
            turn.detail, turn.overtaken = output or None, error.code == "merge_conflict"


class _Checks:
    def __init__(self, session: Session, turn: Journal, space: Workspace, tree: Worktree, branch: WorkBranch):
        self.session, self.turn, self.space, self.tree, self.branch = session, turn, space, tree, branch
        self.repo = session.repo
        self.built: dict[str, str | None] = {}  # by tip, the validated commit on it

    def run(self) -> None:
        turn = self.turn
        if landed := self._landed(self.branch.tip):
            turn.commit, turn.passed = landed, turn.validators
            return
        turn.passed = list(self._required())
        finishing = turn.kind == "validated_completion"
        if turn.work and turn.resumed:
            search = ("diff-tree", "-r", "--name-only", f"-G{OWN_MARKERS}", turn.base, turn.work)
            if marked := self.repo.git(*search).splitlines():
                raise _failed(f"Conflict markers remain in {clip(', '.join(marked))}.")
        if not turn.passed and turn.action == "deliver":
            if finishing:
                turn.kind, turn.sign_off = "user_action_required", True
                turn.reason = "No validator is declared, so a person has to say whether it is done."
            elif not turn.changed:
                raise _failed("No file changed, and no validator is declared.")
            return
        if self.space is not self.tree:
            validate(self.session, turn.passed, self.space.folder)
        if not (finishing and turn.work):
            if self.space is self.tree:
                self._validate(turn.work or turn.tip, turn.passed)
            if turn.action == "deliver" and not turn.changed:
                turn.reason = "The validators pass, but no file changed."
            return
        self._build(self.branch.tip)  # outside the queue, so that agents validate side by side
        turn.commit = self.branch.advance(self._build)

    def _required(self) -> Sequence[str]:
        """Also refuses if the todo was closed, gated or taken meanwhile."""
        asking = completion.Complete(todo_id=str(self.turn.todo_id))
        todo, required = completion.completable(self.session.scope(), asking)
        if todo.closed:
            raise Refused("todo_closed", f"{todo.todo_id} was completed during the turn.", "")
        return required

    def _landed(self, tip: str | None) -> str | None:
        """The turn's commit, if it got there before a crash."""
        if not (tip and self.turn.work) or tip == self.turn.tip:
            return None
        marked = ("-1", "-F", f"--grep=Loopx-Turn: {self.turn.turn_id}", tip, f"^{self.turn.tip}")
        return self.repo.git("rev-list", *marked) or None

    def _build(self, tip: str | None) -> str | None:
        """The commit to land on this tip, validated there. None if the tip has all of it already."""
        turn = self.turn
        if landed := self._landed(tip):
            return landed
        tip = tip or turn.tip
        if tip not in self.built:
            self.built[tip] = commit = self._rebased(tip)
            if self.space is self.tree or tip != turn.tip:
                self._validate(commit or tip, turn.passed)
        self.session.catch_up()
        self._required()
        return self.built[tip]

    def _rebased(self, tip: str) -> str | None:
        turn = self.turn
        if tip == turn.base and turn.action == "deliver":
            return turn.work
        merged = work.merge(self.repo, tip, str(turn.work), base=turn.base)
        if merged.conflicts:
            message = f"The work conflicts with what landed first, in {clip(', '.join(merged.conflicts))}."
            raise Refused("merge_conflict", message, "")
        if merged.tree == work.resolve(self.repo, f"{tip}^{{tree}}"):
            return None
        return self.branch.commit(merged.tree, _message(turn), tip)

    def _validate(self, commit: str, commands: Sequence[str]) -> None:
        self.tree.ensure(commit)
        self.tree.show(commit)
        validate(self.session, commands, self.tree.folder)


def _failed(message: str) -> Refused:
    return Refused("validation_failed", message, "")
