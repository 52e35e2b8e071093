"""What a turn comes to: the validators on its captured work, and its landing on the work branch.

What lands is the tree that the validators passed and left, with nothing in sight that a fresh checkout lacks.
"""

import os
import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from loopx.boundary.report import printable
from loopx.commands.todo.complete import validate
from loopx.errors import LoopxError, Refused, Unavailable
from loopx.kernel import completion
from loopx.model import times
from loopx.model.values import clip
from loopx.session import Session
from loopx.turns import capture
from loopx.turns.journal import Journal
from loopx.turns.landing import WorkBranch
from loopx.turns.workspace import Workspace, Worktree
from loopx.work import branch as work

OWN_MARKERS = "^(<{7}|>{7}) [0-9a-f]{40}"  # as `work.merge` labels them
# Results that stand in for a check that refused.
REFUSALS = {
    "validation_failed": "validation_failed",
    "untrusted_command": "validation_failed",
    "merge_conflict": "repair_required",
    "checkout_conflict": "user_action_required",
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
            turn.detail = output or None
            if error.code == "checkout_conflict":
                answer.question, answer.options = f"{turn.reason} {error.hint}", []
            elif checks.hidden and error.code == "validation_failed":
                turn.reason += (
                    f" It ran without {_named(session, checks.hidden)}, which git ignores and would not land."
                    " Take source out of .gitignore, and have the validator build the rest."
                )
            turn.unstartable = checks.unstartable(error)
        else:
            if turn.action == "deliver" and (left := _written(space, turn)):
                note = f"Git ignores {_named(session, left)}, so that does not land."
                turn.reason = f"{turn.reason or ''} {note}".strip()


def _written(space: Workspace, turn: Journal) -> list[str]:
    """The strays of this turn."""
    began, found = times.moment(turn.started_at).timestamp(), []
    for path in space.strays():
        with suppress(FileNotFoundError):
            found += [path] if os.path.getmtime(os.path.join(space.folder, path)) >= began else []
    return found


def _named(session: Session, paths: Sequence[str]) -> str:
    return clip(session.redactor.redact(", ".join(map(printable, paths[:20]))))


class _Checks:
    def __init__(self, session: Session, turn: Journal, space: Workspace, tree: Worktree, branch: WorkBranch):
        self.session, self.turn, self.space, self.tree, self.branch = session, turn, space, tree, branch
        self.repo = session.repo
        self.built: dict[str, str | None] = {}  # by tip, the validated commit on it
        self.last: str | None = None  # the validator that was run last
        self.hidden: list[str] = []  # the strays that it did not see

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
        in_place = self.space is not self.tree
        if in_place or not (finishing and turn.work):
            if turn.action != "validate" and (in_place or finishing):
                turn.work = self._settled(self.space, turn.work, turn.base)
                capture.keep(self.repo, turn, turn.work)
            else:
                self._validate(self.space, turn.work or turn.tip, turn.passed)
        if not (finishing and turn.work):
            if turn.action == "deliver" and not turn.changed:
                turn.reason = "The validators pass, but no file changed."
            return
        self._build(self.branch.tip)  # outside the queue, so that agents validate side by side
        turn.commit = self.branch.advance(self._build)

    def _required(self) -> Sequence[str]:
        """Also refuses if the todo was closed, gated or taken meanwhile."""
        context = self.session.context()
        todo = context.todo(str(self.turn.todo_id))
        required = completion.require_completable(context, todo)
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
            commit = self._rebased(tip)
            unchecked = self.space is self.tree or tip != turn.tip
            self.built[tip] = self._settled(self.tree, commit, tip) if unchecked else commit
        self.session.catch_up()
        self._required()
        return self.built[tip]

    def _rebased(self, tip: str) -> str | None:
        turn = self.turn
        if tip == turn.base and turn.action == "deliver":
            return turn.work
        merged = work.merge(self.repo, tip, str(turn.work), base=turn.base)
        if not merged.conflicts:
            return self._commit(merged.tree, tip)
        files = _named(self.session, merged.conflicts)
        if self.space is not self.tree:  # a turn in place is given no markers, so no host could repair it
            raise Refused(
                "checkout_conflict",
                f"The work cannot land: your checkout had changes to {files} that the work branch lacks.",
                "Commit that and run `loopx work update`, or take your own changes out of it. Then approve.",
            )
        turn.overtaken = tip != turn.base
        raise Refused("merge_conflict", f"The work conflicts with what landed first, in {files}.", "")

    def _commit(self, tree: str, parent: str) -> str | None:
        same = tree == self.repo.resolve(f"{parent}^{{tree}}")
        return None if same else self.branch.commit(tree, self.turn.message, parent)

    def _settled(self, space: Workspace, commit: str | None, parent: str) -> str | None:
        """The commit, validated. What the validators rewrite joins it, and they run once more on that."""
        for _ in range(2 if self.turn.passed else 0):
            given = commit or parent
            before = str(self.repo.resolve(f"{given}^{{tree}}")) if space is self.tree else space.snapshot()
            self._validate(space, given, self.turn.passed)
            if (after := space.refreshed(before)) == before:
                break
            paths, offenders = capture.inspect(self.session, self.turn, space, before, after)
            if offenders:
                raise _failed(f"A validator rewrote files. {capture.complaint(self.session, offenders)}")
            capture.flag(self.session, self.turn, paths)
            commit = self._commit(space.without(given, after, paths), parent)
        return commit

    def _validate(self, space: Workspace, commit: str, commands: Sequence[str]) -> None:
        """The user's checkout is validated as it is."""
        with (
            self.tree.showing_only(commit) if space is self.tree else nullcontext(list[str]()) as self.hidden
        ):
            for command in commands:
                self.last = command
                validate(self.session, [command], space.folder)

    def unstartable(self, error: LoopxError) -> str | None:
        """The validator that could not be started, unless that goes another way without the work."""
        if not (self.last and re.search(r"` exited 12[67]\.", str(self.turn.reason))):
            return None
        if any(path in self.last for path in self.hidden):
            return None
        if not self.turn.work:
            return self.last
        try:
            self._validate(self.tree, self.turn.base, [self.last])
        except LoopxError as before:
            # Earlier lines may hold timings. The last is the shell's complaint.
            now, then = (each.message.splitlines()[-1] for each in (error, self.session.safe(before)))
            return self.last if now == then else None
        return None


def _failed(message: str) -> Refused:
    return Refused("validation_failed", message, "")
