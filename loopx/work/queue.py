"""The landing queue: validate this clone's submissions and incoming branches, and move the work branch.

All that it needs is in the submissions, the kept refs and the remembered passes, so any process can take
over after a kill. One process serves a goal's queue at a time. `strategy.py` chooses the moves.
"""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from loopx import local, trust
from loopx.errors import Refused
from loopx.git import STATE_REF, history
from loopx.kernel import acceptance
from loopx.kernel.context import Context
from loopx.kernel.red_base import Red
from loopx.model.goal import Goal
from loopx.model.submission import Submission
from loopx.session import Session
from loopx.work import (
    branch,
    capacity,
    feedback,
    following,
    inspection,
    messages,
    queue_status,
    reverts,
    strategy,
    waiting,
)
from loopx.work.checks import Checks, note_failure, require_network
from loopx.work.doubts import Doubts
from loopx.work.evidence import Candidate, Change, Check, Evidence
from loopx.work.following import Incoming, Refusal
from loopx.work.goal_code import GoalCode
from loopx.work.outcomes import Outcomes
from loopx.work.reverts import Revert, Reverts
from loopx.work.setup import SetupError
from loopx.work.stack import Patch, Stack, patch_of
from loopx.work.strategy import Blame, Land, Limits, RedBase
from loopx.work.validation import Outcome

# How often to look for what another process has written. This process's own threads wake the queue at once.
POLL_SECONDS = 0.1
FLAKES_BEFORE_NOTICE = 2


class _Entry(NamedTuple):
    change: Change
    patch: Patch
    source: Submission | Incoming | Revert


class Queue:
    """Use it from one thread, the one that owns `session`. Any thread may set `wake`."""

    def __init__(self, session: Session, code: GoalCode, on_move: Callable[[], None] = lambda: None) -> None:
        self.on_move = on_move
        self.session = session.as_driver(goal_id=code.goal_id, agent_id=None)
        self.code = code
        self.repo = code.repo
        self.wake = threading.Event()
        self.outcomes = Outcomes(self.session, code)
        self.reverts = Reverts(self.outcomes)
        self.stack = Stack(self.repo)
        self.evidence = Evidence(self._has_passed)
        self.goal = self.session.context().goal()
        self.entries: dict[str, _Entry] = {}
        self._checks = Checks(self.repo, self.wake.set)
        self._doubts = Doubts(code, self.evidence, self.wake.set)
        self._recovered: set[str] = set()  # the changes that are known not to have landed before a crash
        self._for_new_paths: list[str] = []  # path validators that the base has no file for
        self._most_at_once = capacity.MOST_AT_ONCE
        self._flake_was_told = False
        self._shown: list[str] | None = None

    def serve(self, until: Callable[[], bool]) -> None:
        """Work on the queue until the condition holds. While another process does that, only wait."""
        while True:
            with queue_status.serving(self.repo, self.code.goal_id) as ours:
                if ours:
                    self._serve(until)
                    return
            if until():
                return
            self._pause()

    def serve_todo(self, todo_id: str) -> None:
        """Serve the queue until it has nothing more to do about this todo's work."""

        def is_done() -> bool:
            context = self.session.context()
            pending = waiting.pending(context, context.goal(), self.code)
            return all(submission.todo_id != todo_id for submission, _ in pending)

        self.serve(is_done)

    def catch_up(self) -> None:
        """Take in the base branch, and the remote's copy of the work branch, if either has moved.

        Reverts that are owed land too.
        """
        if self.has_merges() or self.has_reverts():
            with queue_status.serving(self.repo, self.code.goal_id, POLL_SECONDS) as ours:
                if ours:  # or the process that serves the queue does it
                    self._serve(lambda: not (self.has_merges() or self.has_reverts()))

    def has_reverts(self) -> bool:
        context = self.session.context()
        return bool(reverts.pending(context, context.goal(), self.code))

    def has_merges(self) -> bool:
        return bool(self._incoming(self.code.with_base(self.session.context().goal())))

    def _serve(self, until: Callable[[], bool]) -> None:
        seen = None
        try:
            while True:
                self.wake.clear()
                any_ended = self._collect()
                watched = self._watched()
                if any_ended or watched != seen:
                    while self._step():
                        self.on_move()
                    # A step's own writes are news too, so the refs are read before it.
                    seen = watched
                if until():
                    return
                self._pause()
        finally:
            self._doubts.stop_checks()
            self._checks.stop_all()
            self._shown = None

    def _pause(self) -> None:
        self.wake.wait(POLL_SECONDS)
        if self.code.interrupt.is_set():
            raise KeyboardInterrupt

    def _watched(self) -> list[object]:
        """What can give the queue something to do. Trust and the base are not in a ref, hence the clock."""
        refs = [
            STATE_REF,
            self.code.branch.ref,
            *following.base_refs(self.repo, self.goal, self.code.remote)[:1],
        ]
        return [int(time.monotonic() / 5), *(self.repo.ref(ref) for ref in refs)]

    def _step(self) -> bool:
        """Make one move. Returns whether there may be another to make at once."""
        context = self.session.context()
        self.goal = self.code.with_base(context.goal())
        pending = waiting.pending(context, self.goal, self.code)
        incoming = self._incoming(self.goal)
        owed = reverts.pending(context, self.goal, self.code)
        if not (pending or incoming or owed or self.entries or self._checks.running):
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
        limits = self._limits()
        self._doubts.start_checks(self.goal, tip, limits.at_once)
        changes = [entry.change for key, entry in self.entries.items() if not self._doubts.is_awaited(key)]
        move = strategy.next_move(
            changes, self.stack, self.evidence, self._checks.running, limits, time.monotonic()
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

    def _incoming(self, goal: Goal) -> list[Incoming]:
        tip = self.code.branch.tip
        if tip is None or trust.untrusted(self.repo, [*goal.validators, *self.code.stored_commands(goal)]):
            return []
        return [other for other in self.code.incoming(goal, tip) if not self._is_refused(other, tip)]

    def _is_refused(self, other: Incoming, tip: str) -> bool:
        refusal = self.code.refusals.get(other.commit)
        if refusal and refusal.todo_id:
            status = self.session.context().state.status_of(self.code.goal_id, refusal.todo_id)
            return status not in ("done", "cancelled")
        return refusal is not None and refusal.tip in (None, tip)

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
        self._doubts.keep_only(lined_up)
        for change, patch, source in lined_up.values():
            if isinstance(source, Submission):
                self._doubts.open(change, patch, source)
        self._recovered &= {submission.turn_id for submission in ready}
        if tip != self.stack.tip:
            self.evidence.forget_base()
        self.stack.move_to(tip, {key: entry.patch for key, entry in lined_up.items()})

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
                self.outcomes.landed(submission, commit.id, validated_with, change.commands)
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
            self._doubts.note_pass(key, candidate.tree)
            if self._doubts.is_awaited(key):
                accepted = False
                continue
            doubts = self._doubts.about(self.goal, context.todo(submission.todo_id), submission)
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
        if commits and not self.code.branch.advance(old, commits[-1]):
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
            self.outcomes.landed(entry.source, commit, validated_with, candidate.commands)

    def _passed_by_itself(self, commit: str, change: Change) -> bool:
        tree = history.tree_of(self.repo, commit)
        return all(self._has_passed(tree, command) for command in change.commands)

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
        for check in schedule.stop:
            self._checks.stop(check)
        serial = self._limits().at_once == 1
        for check in schedule.start:
            check.exclusive = check.exclusive or serial
            self._checks.start(check, self.stack.tip, self.code.validation(self.goal))
        if not self.entries:
            self.evidence.forget_base()
        self._show_progress()

    def _show_progress(self) -> None:
        keys = {key for check in self._checks.running for key in check.candidate.keys}
        sources = [entry.source for key, entry in self.entries.items() if key in keys]
        todo_ids = [source.todo_id for source in sources if isinstance(source, Submission)]
        if todo_ids != self._shown:
            self._shown = todo_ids
            queue_status.show(self.repo, self.code.goal_id, todo_ids)

    # Checks

    def _has_passed(self, tree: str, command: str) -> bool:
        return self.code.validation(self.goal).remembered(tree, command)

    def _limits(self) -> Limits:
        profile = capacity.load_profile(self.repo, self.goal.validators)
        at_once = min(capacity.runs_at_once(profile, bool(self.code.setup(self.goal))), self._most_at_once)
        if self.evidence.must_not_overlap:
            at_once = 1
        seconds = 0.0
        self.evidence.overlap_safe = ()
        if profile:
            seconds = profile.seconds
        if profile and profile.can_overlap:
            self.evidence.overlap_safe = self.goal.validators
        return Limits(at_once, seconds, self.goal.validate_every_commit)

    def _collect(self) -> bool:
        any_ended = self._doubts.collect(self.goal)
        for check, result in self._checks.ended():
            any_ended = True
            if isinstance(result, SetupError):
                self._setup_failed(check, result)
            else:
                self._validated(check, result)
        if any_ended and not self._flake_was_told:
            notice = self._flake_notice()
            if notice:
                self._flake_was_told = True
                self.code.notify(notice)
        return any_ended

    def _flake_notice(self) -> str | None:
        flakes = self.evidence.flakes
        take_turns = "The validators fail when they run side by side, so they take turns."
        if self.evidence.must_not_overlap:
            return f"{take_turns} {flakes[-1].reason}"
        if len(flakes) >= FLAKES_BEFORE_NOTICE:
            return (
                f"A validator is flaky: it has failed and then passed on the same files. {flakes[-1].reason}"
            )
        profile = capacity.load_profile(self.repo, self.goal.validators)
        if profile and not profile.can_overlap:
            return take_turns
        return None

    def _setup_failed(self, check: Check, error: SetupError) -> None:
        require_network(error)
        check.failed_command = check.candidate.commands[0]  # which could not be run
        check.setup_failed = True
        check.reason = feedback.describe_setup(error)
        check.output = error.output
        self.evidence.add(check)

    def _validated(self, check: Check, outcome: Outcome) -> None:
        candidate = check.candidate
        check.overlapped = outcome.overlapped
        failure = outcome.failure
        was_rewritten_already = candidate.tree in self.stack.rewrites.values()
        if not failure and outcome.rewritten and candidate.keys and not was_rewritten_already:
            self._take_rewrite(check, outcome.rewritten)
            return
        check.passed = outcome.passed
        for command in outcome.passed:
            self.code.validation(self.goal).remember(candidate.tree, command)
        if failure:
            note_failure(check, failure)
        self.evidence.add(check)
        profile = capacity.load_profile(self.repo, self.goal.validators)
        only_the_goals = candidate.commands == self.goal.validators
        if (
            profile
            and only_the_goals
            and outcome.overlapped
            and capacity.is_overloaded(profile, outcome.seconds)
        ):
            self._most_at_once = max(min(self._most_at_once, (len(self._checks.running) + 1) // 2), 2)

    def _take_rewrite(self, check: Check, rewritten: str) -> None:
        """What a formatter changed joins the candidate, which is then validated once more."""
        candidate = check.candidate
        todo_scopes: tuple[str, ...] = ()
        entry = self.entries.get(candidate.keys[0])
        if entry and isinstance(entry.source, Submission) and len(candidate.keys) == 1:
            todo_scopes = self.session.context().todo(entry.source.todo_id).write_scopes
        inspected = inspection.inspect(
            self.repo, candidate.tree, rewritten, self.goal.write_scopes, todo_scopes
        )
        if not inspected.violations:
            self.stack.rewrites[candidate.tree] = rewritten
            return
        check.failed_command = candidate.commands[0]
        check.reason = f"A validator rewrote files. {inspection.summarize(inspected.violations)}"
        self.evidence.add(check)
