"""A line's checks: how many may run at once, and taking in their results as evidence."""

from collections.abc import Callable

from loopx.model.goal import Goal
from loopx.work import capacity, feedback, inspection
from loopx.work.checks import Checks, note_failure, require_network
from loopx.work.doubts import Doubts
from loopx.work.evidence import Check, Evidence
from loopx.work.goal_code import GoalCode
from loopx.work.setup import SetupError
from loopx.work.stack import Stack
from loopx.work.strategy import Limits, Schedule
from loopx.work.validation import Outcome

FLAKES_BEFORE_NOTICE = 2


class Trials:
    """`write_scopes` gives those of a change's todo, by the change's key."""

    def __init__(
        self,
        code: GoalCode,
        goal: Goal,
        stack: Stack,
        write_scopes: Callable[[str], tuple[str, ...]],
        on_end: Callable[[], None],
    ) -> None:
        self.code = code
        self.repo = code.repo
        self.goal = goal
        self.stack = stack
        self.evidence = Evidence(self.has_passed)
        self.doubts = Doubts(code, self.evidence, on_end)
        self._write_scopes = write_scopes
        self._checks = Checks(self.repo, on_end)
        self._most_at_once = capacity.MOST_AT_ONCE
        self._flake_was_told = False

    @property
    def running(self) -> list[Check]:
        return self._checks.running

    def follow(self, schedule: Schedule) -> None:
        for check in schedule.stop:
            self._checks.stop(check)
        serial = self.limits().at_once == 1
        for check in schedule.start:
            check.exclusive = check.exclusive or serial
            self._checks.start(check, self.stack.tip, self.code.validation(self.goal))

    def stop_all(self) -> None:
        self.doubts.stop_checks()
        self._checks.stop_all()

    def has_passed(self, tree: str, command: str) -> bool:
        return self.code.validation(self.goal).remembered(tree, command)

    def limits(self) -> Limits:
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

    def collect(self) -> bool:
        any_ended = self.doubts.collect(self.goal)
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
        if len(candidate.keys) == 1:
            todo_scopes = self._write_scopes(candidate.keys[0])
        inspected = inspection.inspect(
            self.repo, candidate.tree, rewritten, self.goal.write_scopes, todo_scopes
        )
        if not inspected.violations:
            self.stack.rewrites[candidate.tree] = rewritten
            return
        check.failed_command = candidate.commands[0]
        check.reason = f"A validator rewrote files. {inspection.summarize(inspected.violations)}"
        self.evidence.add(check)
