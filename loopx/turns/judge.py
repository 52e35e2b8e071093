"""What a turn comes to: the validators on its captured work, and its landing on the work branch."""

import re
from collections.abc import Sequence

from loopx.errors import LoopxError, Refused, Unavailable
from loopx.kernel import completion
from loopx.model.values import clip
from loopx.ops.todo_complete import validate
from loopx.session import Session
from loopx.store import work
from loopx.turns.journal import Journal
from loopx.turns.landing import WorkBranch
from loopx.turns.workspace import Workspace, Worktree

OWN_MARKERS = "^(<{7}|>{7}) [0-9a-f]{40}"  # as `work.merge` labels them
# Results that stand in for a check that refused.
REFUSALS = {
    "validation_failed": "validation_failed",
    "untrusted_command": "validation_failed",
    "merge_conflict": "repair_required",
    "gate": "user_action_required",
}


def judge(session: Session, turn: Journal, space: Workspace, tree: Worktree, branch: WorkBranch) -> None:
    """Set the result kind. Only what is passing, such as an unreachable remote, is raised."""
    answer = turn.answer
    turn.kind, turn.reason = answer.kind, answer.fault
    turn.detail = answer.stderr or turn.detail
    claims = answer.kind in ("validated_progress", "validated_completion")
    if turn.offence and answer.kind != "host_failure":
        turn.kind, turn.reason = "validation_failed", turn.offence
    elif answer.kind == "validation_failed":
        turn.reason = "The host says that its work does not pass."
    elif claims and turn.action in ("deliver", "validate", "sign_off"):
        checks = _Checks(session, turn, space, tree, branch)
        try:
            checks.run()
        except Unavailable:
            raise
        except LoopxError as error:
            error = session.safe(error)
            turn.kind = REFUSALS.get(error.code, "writeback_failed")
            turn.reason, _, output = error.message.partition(" Its output ended:\n")
            turn.detail, turn.overtaken = output or None, error.code == "merge_conflict"
            turn.unstartable = checks.unstartable(error)


class _Checks:
    def __init__(self, session: Session, turn: Journal, space: Workspace, tree: Worktree, branch: WorkBranch):
        self.session, self.turn, self.space, self.tree, self.branch = session, turn, space, tree, branch
        self.repo = session.repo
        self.built: dict[str, str | None] = {}  # by tip, the validated commit on it
        self.last: str | None = None  # the validator that was run last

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
            self._run(turn.passed, self.space.folder)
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
        if merged.tree == self.repo.resolve(f"{tip}^{{tree}}"):
            return None
        return self.branch.commit(merged.tree, turn.message, tip)

    def _validate(self, commit: str, commands: Sequence[str]) -> None:
        self.tree.ensure(commit)
        self.tree.show(commit)
        self._run(commands, self.tree.folder)

    def _run(self, commands: Sequence[str], folder: str) -> None:
        for command in commands:
            self.last = command
            validate(self.session, [command], folder)

    def unstartable(self, error: LoopxError) -> str | None:
        """The validator that could not be started, unless that goes another way without the work."""
        if not (self.last and re.search(r"` exited 12[67]\.$", str(self.turn.reason))):
            return None
        if not self.turn.work:
            return self.last
        try:
            self._validate(self.turn.base, [self.last])
        except LoopxError as before:
            # Earlier lines may hold timings. The last is the shell's complaint.
            now, then = (each.message.splitlines()[-1] for each in (error, self.session.safe(before)))
            return self.last if now == then else None
        return None


def _failed(message: str) -> Refused:
    return Refused("validation_failed", message, "")
