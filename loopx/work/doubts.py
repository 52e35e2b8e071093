"""Why work that passes its validators may still not be acceptable.

It may have weakened the checks, changed nothing, or touched a protected path. The first is found by
validating it with the base's versions of the checks, beside the queue's own runs.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from loopx.boundary.report import printable
from loopx.git import history, merges
from loopx.kernel.acceptance import Doubt
from loopx.model import scopes
from loopx.model.goal import Goal
from loopx.model.submission import Submission
from loopx.model.todo import Todo
from loopx.model.values import clip, listing
from loopx.work import check_files, feedback, following
from loopx.work.check_files import Originals
from loopx.work.checks import Checks, note_failure, require_network
from loopx.work.evidence import Candidate, Change, Check, Evidence
from loopx.work.goal_code import GoalCode
from loopx.work.setup import SetupError
from loopx.work.stack import Patch

TRIES = 2  # so that a flaky test asks nobody


@dataclass
class _Case:
    """One submission's validation with the base's checks."""

    paths: list[str]  # all that the agent changed
    originals: Originals | None
    commands: tuple[str, ...]
    # The first try is on the work as it was written. The second is on the tree that passed the ordinary
    # check, so that a fault of the work's old base is not held against it.
    trees: list[str]
    failures: list[Check] = field(default_factory=list)
    passed: bool = False

    @property
    def is_settled(self) -> bool:
        return self.originals is None or self.passed or len(self.failures) == TRIES


class Doubts:
    """It keeps nothing that a later process could not find again. `on_end` is called when a check ends."""

    def __init__(self, code: GoalCode, evidence: Evidence, on_end: Callable[[], None]) -> None:
        self.code = code
        self.repo = code.repo
        self.evidence = evidence
        self._checks = Checks(self.repo, on_end)
        self._cases: dict[str, _Case] = {}

    def open(self, change: Change, patch: Patch, submission: Submission) -> None:
        """Look at a submission that is in the queue, unless that was done."""
        if change.key in self._cases or patch.commit is None or patch.base is None:
            return
        base = patch.base
        paths = list(submission.files)
        conflicts: list[str] = []
        if patch.merges:  # what the other branch brings is not the agent's doing
            fork = following.fork_point(self.repo, base, patch.merges)
            base, conflicts = merges.merge(self.repo, base, patch.merges, base=fork)
        if patch.merges or submission.file_count > len(paths):
            paths = history.changed_paths(self.repo, base, patch.commit)
        with_an_original = [path for path in paths if path not in conflicts]
        originals = None
        if not submission.is_accepted:
            originals = check_files.originals(
                self.repo, base, patch.commit, with_an_original, change.commands
            )
        commands = change.commands
        if originals and originals.only_adds:  # the todo's own validators may name the tests that it adds
            commands = tuple(command for command in commands if command not in change.own_commands)
        self._cases[change.key] = _Case(paths, originals, commands, [patch.commit])

    def keep_only(self, keys: Collection[str]) -> None:
        self._cases = {key: case for key, case in self._cases.items() if key in keys}
        for check in self._checks.running:
            if check.candidate.keys[0] not in keys:
                self._checks.stop(check)

    def note_pass(self, key: str, tree: str) -> None:
        """The work has passed the ordinary check, in this tree."""
        case = self._cases.get(key)
        if case and len(case.trees) < TRIES:
            case.trees.append(tree)

    def is_awaited(self, key: str) -> bool:
        """Whether the work has passed the ordinary check and not yet this one. Others go ahead of it."""
        case = self._cases.get(key)
        return case is not None and len(case.trees) == TRIES and not case.is_settled

    def start_checks(self, goal: Goal, tip: str, at_once: int) -> None:
        validation = self.code.validation(goal)
        running = {check.candidate.keys[0] for check in self._checks.running}
        for key, case in self._cases.items():
            if case.is_settled or key in running or len(case.failures) == len(case.trees):
                continue
            assert case.originals
            tree = check_files.with_entries(self.repo, case.trees[len(case.failures)], case.originals.entries)
            candidate = Candidate((key,), tree, case.commands)
            if self.evidence.passes(candidate):
                case.passed = True
            elif len(running) < at_once:
                alone = at_once == 1 or any(map(self.evidence.overlap_may_explain, case.failures))
                now = time.monotonic()
                self._checks.start(Check(candidate, alone, now, now), tip, validation)
                running.add(key)

    def collect(self, goal: Goal) -> bool:
        """Take in the checks that have ended. Returns whether any has."""
        any_ended = False
        for check, result in self._checks.ended():
            any_ended = True
            case = self._cases[check.candidate.keys[0]]
            if isinstance(result, SetupError):
                require_network(result)
                check.reason = feedback.describe_setup(result)
                check.output = result.output
                case.failures.append(check)
            elif result.failure:
                check.overlapped = result.overlapped
                note_failure(check, result.failure)
                case.failures.append(check)
            else:
                case.passed = True
        return any_ended

    def about(self, goal: Goal, todo: Todo, submission: Submission) -> list[Doubt]:
        """What speaks against work that has passed, and is no longer awaited."""
        case = self._cases.get(submission.turn_id)
        if case is None:
            if todo.validators or todo.gathers or submission.landed_before:
                return []
            return [Doubt("It changes no file, and the todo has no validator of its own.")]
        found = []
        protected = [path for path in case.paths if goal.protected and scopes.contains(goal.protected, path)]
        if protected:
            found.append(Doubt(f"It changes {self._listed(protected)}, which the goal protects.", True))
        if case.originals and not case.passed:
            failure = case.failures[-1]
            feedback.save(self.repo, submission.turn_id, failure.output)
            edited = self._listed(case.originals.edited)
            found.append(
                Doubt(f"It passes only with its own changes to {edited}. Without them: {failure.reason}")
            )
        return found

    def stop_checks(self) -> None:
        """End the running checks. They start again when the queue is next served."""
        self._checks.stop_all()

    def _listed(self, paths: list[str]) -> str:
        return clip(listing([printable(path) for path in paths]))
