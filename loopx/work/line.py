"""The changes that wait to land on one branch, and the moves that `strategy.py` chooses for them."""

import re
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from loopx import local
from loopx.errors import Refused, Unavailable
from loopx.git import STATE_REF, history
from loopx.kernel import acceptance
from loopx.kernel.context import Context
from loopx.kernel.red_base import Red
from loopx.model.goal import Goal
from loopx.model.submission import Submission
from loopx.model.todo import Todo
from loopx.work import branch, following, messages, strategy, waiting
from loopx.work.evidence import Candidate, Change, Check
from loopx.work.following import Incoming, Refusal
from loopx.work.goal_code import GoalCode, OwnCode
from loopx.work.outcomes import Outcomes
from loopx.work.reverts import Revert, Reverts
from loopx.work.setup import SetupError
from loopx.work.stack import Patch, Stack, patch_of
from loopx.work.strategy import Blame, Land, RedBase
from loopx.work.trials import Trials
from loopx.work.waiting import Pending

# In a commit's message, this closes the issue that follows it once the commit is merged.
_CLOSING_KEYWORD = re.compile(
    r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?)"
    r"(?=:?\s+(?:issues?\s+)?\S*(?:[#!]|\bgh-|/issues/)\d)",
    re.IGNORECASE,
)


class _Entry(NamedTuple):
    change: Change
    patch: Patch
    source: Submission | Incoming | Revert


class Line:
    """It lands on the branch of `code`. `on_end` is called from a check's thread when that ends."""

    def __init__(self, outcomes: Outcomes, code: GoalCode, on_end: Callable[[], None]) -> None:
        self.outcomes = outcomes
        self.session = outcomes.session
        self.code = code
        self.repo = code.repo
        self.reverts = Reverts(outcomes)
        self.stack = Stack(self.repo)
        self.goal = self.session.context().goal()
        self.trials = Trials(code, self.goal, self.stack, self._write_scopes, on_end)
        self.evidence = self.trials.evidence
        self.doubts = self.trials.doubts
        self.entries: dict[str, _Entry] = {}
        self._recovered: set[str] = set()  # the changes that are known not to have landed before a crash
        self._for_new_paths: list[str] = []  # path validators that the base has no file for

    def step(self, context: Context, goal: Goal, pending: list[Pending], owed: list[Todo]) -> bool:
        """Make one move. Returns whether there may be another to make at once."""
        self.goal = self.trials.goal = goal
        incoming = waiting.incoming(context, goal, self.code)
        if not (pending or incoming or owed or self.entries or self.trials.running):
            return False
        self.code.branch.restore()
        tip = str(self.code.starting_point(self.goal))
        for submission, obstacle in pending:
            if self._landed_before_crash(context, submission, tip):
                return True
            if obstacle or submission.status != "queued":
                self.outcomes.apply(submission, obstacle)
                return True
        built = [self.reverts.build(self.goal, todo, tip) for todo in owed]
        if None in built:
            return True
        self._line_up(
            context, tip, list(filter(None, built)), incoming, [submission for submission, _ in pending]
        )
        for entry in self.entries.values():
            conflicts = self.stack.conflicts(entry.change.key)
            if conflicts:
                self._conflict(entry, conflicts)
                return True
        limits = self.trials.limits()
        self.doubts.start_checks(self.goal, tip, limits.at_once)
        changes = [entry.change for key, entry in self.entries.items() if not self.doubts.is_awaited(key)]
        move = strategy.next_move(
            changes, self.stack, self.evidence, self.trials.running, limits, time.monotonic()
        )
        if isinstance(move, Land):
            if self._accept(context, move.candidate):
                self._land(move.candidate)
        elif isinstance(move, Blame):
            self._blame(self.entries[move.change.key], move.failure)
        elif isinstance(move, RedBase):
            self._meet_red_base(self.entries[move.change.key], move)
        else:
            self._reschedule(move)
            return False
        return True

    # What waits

    def _line_up(
        self,
        context: Context,
        tip: str,
        owed: list[Revert],
        incoming: list[Incoming],
        ready: list[Submission],
    ) -> None:
        self._for_new_paths = waiting.validators_for_new_paths(self.repo, self.goal, tip)
        entries: list[_Entry | None] = [
            _Entry(Change(revert.key, revert.commands), revert.patch, revert) for revert in owed
        ]
        entries += [self._merge_entry(tip, other) for other in incoming]
        entries += [self._submission_entry(context, submission) for submission in ready]
        lined_up = {entry.change.key: entry for entry in entries if entry}
        for key in self.entries.keys() - lined_up.keys():
            self.evidence.forget(key, landed=False)
        self.entries = lined_up
        self.doubts.keep_only(lined_up)
        for change, patch, source in lined_up.values():
            if isinstance(source, Submission):
                self.doubts.open(change, self._against_base(patch), source)
        self._recovered &= {submission.turn_id for submission in ready}
        if tip != self.stack.tip:
            self.evidence.forget_base()
        self.stack.move_to(tip, {key: entry.patch for key, entry in lined_up.items()})

    def _against_base(self, patch: Patch) -> Patch:
        """A repair of a pull request is held to the base's tests, and not to those that the request adds."""
        if isinstance(self.code, OwnCode) and self.code.branch.tip and not patch.merges:
            return patch._replace(base=self.code.fork_point(self.goal) or patch.base)
        return patch

    def _merge_entry(self, tip: str, other: Incoming) -> _Entry | None:
        change = Change(other.commit, self.goal.validators)
        known = self.entries.get(other.commit)
        if known and tip == self.stack.tip:
            return known._replace(change=change)
        patch = following.merge_patch(self.repo, self.goal.goal_id, tip, other)
        if patch is None:
            self.code.refusals[other.commit] = Refusal("unrelated")
            self.code.notify(f"{other.name} shares no history with the work branch, and is not followed.")
            return None
        return _Entry(change, patch, other)

    def _submission_entry(self, context: Context, submission: Submission) -> _Entry:
        todo = context.todo(submission.todo_id, submission.goal_id)
        commands = waiting.validators(context, self.goal, self.code, submission)
        may_fail = (*todo.validators, *self._for_new_paths)
        own = tuple(command for command in may_fail if command not in self.goal.validators)
        if todo.repairs_base:
            own = commands
        change = Change(submission.turn_id, commands, own)
        known = self.entries.get(change.key)
        if known:
            return _Entry(change, known.patch, submission)
        patch = patch_of(self.repo, submission.commit)._replace(built_on=submission.built_on)
        if submission.commit is None:  # a validator, such as a formatter, may still change files
            trailers = messages.turn_trailers(todo.goal_id, todo.todo_id, submission.agent_id, change.key)
            patch = patch._replace(message=messages.plain_message(todo.title, trailers))
        if todo.own_pr:  # its words may be a stranger's, by way of an agent
            patch = patch._replace(message=_CLOSING_KEYWORD.sub("Refs", patch.message))
        return _Entry(change, patch, submission)

    def _landed_before_crash(self, context: Context, submission: Submission, tip: str) -> bool:
        """Record a submission whose commit is on the branch already, if this is one."""
        if submission.commit is None or submission.turn_id in self._recovered:
            return False
        self._recovered.add(submission.turn_id)
        if not self.repo.resolve(f"{submission.commit}^{{commit}}"):
            return False
        base = history.parents(self.repo, submission.commit)[0]
        if base == tip:
            return False
        change = Change(submission.turn_id, waiting.validators(context, self.goal, self.code, submission))
        for commit in history.walk(self.repo, tip, f"^{base}"):
            if commit.trailer(branch.TURN_TRAILER) == submission.turn_id:
                validated_with = None
                if commit.id != tip and not self._passed_by_itself(commit.id, change):
                    validated_with = tip  # nothing else lands until this is recorded
                self._record_landing(submission, commit.id, validated_with, change.commands)
                return True
        return False

    # Moves

    def _accept(self, context: Context, candidate: Candidate) -> bool:
        """Whether a candidate that has passed may land. Work that someone must read leaves the queue."""
        accepted = True
        for key in candidate.keys:
            submission = self.entries[key].source
            if not isinstance(submission, Submission) or submission.gate_id:  # a person approved that gate
                continue
            if self._own_head and submission.commit is None:  # some feedback needs only an answer
                continue
            self.doubts.note_pass(key, candidate.tree)
            if self.doubts.is_awaited(key):
                accepted = False
                continue
            doubts = self.doubts.about(self.goal, context.todo(submission.todo_id), submission)
            if acceptance.needs_reading(self.goal, submission, doubts):
                self.outcomes.refer(submission, doubts)
                accepted = False
        return accepted

    def _land(self, candidate: Candidate) -> None:
        if local.declared_remote(self.repo):  # another clone may have stopped one of these todos
            before = self.repo.ref(STATE_REF)
            self.session.catch_up()
            if self.repo.ref(STATE_REF) != before:
                return
        old = self.code.branch.tip
        made = self.stack.commit_all(candidate, self.session.identity)
        commits = [commit for commit in made.values() if commit]
        if old not in (None, self.stack.tip):  # the branch has moved since the candidate was built
            return
        if commits and not self._advance(old, commits[-1], candidate):
            return
        for key, commit in made.items():
            entry = self.entries.pop(key)
            self.evidence.forget(key, landed=True)
            if isinstance(entry.source, Incoming):
                self.outcomes.merged(self.goal, commit or self.stack.tip)
                continue
            if isinstance(entry.source, Revert):
                self.reverts.landed(entry.source.todo, commit)
                continue
            validated_with = None
            if commit and not self._passed_by_itself(commit, entry.change):
                validated_with = commits[-1]
            self._record_landing(entry.source, commit, validated_with, candidate.commands)

    def _advance(self, old: str | None, new: str, candidate: Candidate) -> bool:
        """If the remote refuses a todo's own branch, that work waits for a person and the rest goes on."""
        try:
            return self.code.branch.advance(old, new)
        except Unavailable as error:
            source = self.entries[candidate.keys[0]].source
            if not (isinstance(self.code, OwnCode) and isinstance(source, Submission)):
                raise
            self.code.branch.fetch()  # which raises if the remote is only out of reach
            self.outcomes.not_pushed(source, error)
            return False

    def _record_landing(
        self, submission: Submission, commit: str | None, validated_with: str | None, passed: Collection[str]
    ) -> None:
        if isinstance(self.code, OwnCode) and self._own_head:
            self.outcomes.published(submission, self.code, self._own_head, passed)
        else:
            self.outcomes.landed(submission, commit, validated_with, passed)

    @property
    def _own_head(self) -> str | None:
        """The head of a todo's own pull request, once that has any work."""
        if isinstance(self.code, OwnCode):
            return self.code.branch.tip
        return None

    def _passed_by_itself(self, commit: str, change: Change) -> bool:
        tree = history.tree_of(self.repo, commit)
        return all(self.trials.has_passed(tree, command) for command in change.commands)

    def _conflict(self, entry: _Entry, paths: list[str]) -> None:
        if isinstance(entry.source, Incoming):
            self.outcomes.merge_conflicted(self.goal, entry.source, paths)
        elif isinstance(entry.source, Revert):
            self.reverts.failed(entry.source.todo, f"Its revert conflicts in {self.outcomes.listed(paths)}.")
        elif acceptance.is_built_on_review(self.session.context(), entry.source):
            self.outcomes.needs_earlier_work(entry.source)
        else:
            self.outcomes.conflicted(entry.source, paths, overtaken=False)

    def _blame(self, entry: _Entry, failure: Check) -> None:
        if failure.setup_failed and not self._repairs_base(entry):
            self._require_working_setup()
        if isinstance(entry.source, Incoming):
            self.outcomes.merge_failed(self.goal, entry.source, failure)
        elif isinstance(entry.source, Revert):
            self.reverts.failed(entry.source.todo, f"Its revert fails. {failure.reason}", failure.output)
        elif acceptance.is_built_on_review(self.session.context(), entry.source):
            self.outcomes.needs_earlier_work(entry.source)
        else:
            overtaken = self.evidence.passed_solo(entry.change.key) or self._lacks_earlier_work(entry.source)
            self.outcomes.failed(entry.source, self.goal, self.stack.tip, failure, overtaken)

    def _lacks_earlier_work(self, submission: Submission) -> bool:
        """Whether work that this was built on has failed to land."""
        if not (submission.built_on and submission.commit):
            return False
        base = history.parents(self.repo, submission.commit)[0]
        landed = {
            commit.trailer(branch.TURN_TRAILER)
            for commit in history.walk(self.repo, self.stack.tip, f"^{base}")
        }
        return not landed.issuperset(submission.built_on)

    def _repairs_base(self, entry: _Entry) -> bool:
        if not isinstance(entry.source, Submission):
            return False
        return self.session.context().todo(entry.source.todo_id).repairs_base

    def _require_working_setup(self) -> None:
        """A pass of the base in a folder that was set up earlier does not show that set-up still works."""
        try:
            self.code.validation(self.goal).set_up_anew(self.stack.tip, self.code.interrupt)
        except SetupError as error:
            for key in self.entries:
                self.evidence.forget(key, landed=False)
            hint = "It fails without the waiting work too, so no todo is blamed. Fix it, then run again."
            raise Refused("setup_failed", error.message, hint) from None

    def _meet_red_base(self, entry: _Entry, move: RedBase) -> None:
        red = Red(self.stack.tip, self.stack.tip_tree, move.base_failure.reason, move.base_failure.output)
        self.code.base.note_red(self.goal, red, self.code.validation(self.goal))
        if isinstance(entry.source, Incoming):
            self.code.refusals[entry.source.commit] = Refusal("fails", red.reason, tip=self.stack.tip)
        elif isinstance(entry.source, Revert):
            self.reverts.failed(entry.source.todo, f"The base is red with or without it. {red.reason}")
        else:
            self.outcomes.met_red_base(entry.source, red, move.failure)

    def _reschedule(self, schedule: strategy.Schedule) -> None:
        self.trials.follow(schedule)
        if not self.entries:
            self.evidence.forget_base()

    def being_validated(self) -> list[Submission | Incoming | Revert]:
        keys = {key for check in self.trials.running for key in check.candidate.keys}
        return [entry.source for key, entry in self.entries.items() if key in keys]

    def _write_scopes(self, key: str) -> tuple[str, ...]:
        entry = self.entries.get(key)
        if entry and isinstance(entry.source, Submission):
            return self.session.context().todo(entry.source.todo_id).write_scopes
        return ()
