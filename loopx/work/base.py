"""Validating the commit that work starts from, before any turn is paid for."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from loopx import trust
from loopx.git import Repo, history
from loopx.kernel.red_base import Red
from loopx.model.goal import Goal
from loopx.work import capacity, feedback
from loopx.work.capacity import Profile
from loopx.work.validation import Outcome, Validation

# A red base is tried again after this long, in case a service that it needs has come back.
RED_LASTS_SECONDS = 600


def validate_twice(
    validation: Validation, commit: str, commands: Sequence[str], stop: threading.Event, alone: bool = False
) -> Outcome:
    """Validate a commit, and once more if it fails, by itself if it had company the first time."""
    outcome = validation.run(commit, commands, alone=alone, stop=stop)
    if outcome.failure:
        return validation.run(commit, commands, alone=alone or outcome.overlapped, stop=stop)
    return outcome


class Base:
    """What one run knows of its base. Threads share it, so a base is validated once for all agents."""

    def __init__(self, repo: Repo, passed_elsewhere: Callable[[str], bool] = lambda _: False) -> None:
        self.repo = repo
        self._passed_elsewhere = passed_elsewhere
        self._lock = threading.Lock()
        self._red: Red | None = None
        self._red_commands: tuple[str, ...] = ()
        self._red_until = 0.0
        self._awaits_approval = False

    def known_red(self, goal: Goal, tip: str) -> Red | None:
        red = self._red
        if red is None or self._red_commands != goal.validators or time.monotonic() > self._red_until:
            return None
        if red.commit != tip:
            return None
        return red

    def known_green(self, goal: Goal, tip: str, validation: Validation) -> bool:
        if self._red and self._red.commit == tip:
            return False
        # Another clone's pass counts once these validators have been seen to work here.
        if self._passed_elsewhere(tip) and capacity.load_profile(self.repo, goal.validators):
            return True
        tree = history.tree_of(self.repo, tip)
        return all(validation.remembered(tree, command) for command in goal.validators)

    def note_red(self, goal: Goal, red: Red, validation: Validation) -> None:
        validation.forget(red.tree)
        self._red_commands = goal.validators
        self._red_until = time.monotonic() + RED_LASTS_SECONDS
        self._red = red

    def note_question(self, approved: bool) -> None:
        """Whoever approves may have fixed the cause, so try the base before paying for a repair."""
        if approved and self._awaits_approval:
            self._red_until = 0.0
        self._awaits_approval = not approved

    def check(self, goal: Goal, tip: str, validation: Validation, stop: threading.Event) -> Red | None:
        """None if the base passes. Raises `SetupError`, and `KeyboardInterrupt` once `stop` is set."""
        with self._lock:
            red = self.known_red(goal, tip)
            if red or self.known_green(goal, tip, validation):
                return red
            trust.require(self.repo, goal.validators)
            outcome = self._validate(goal, tip, validation, stop)
            if outcome.stopped:
                raise KeyboardInterrupt
            tree = history.tree_of(self.repo, tip)
            if outcome.failure:
                red = Red(tip, tree, feedback.describe(outcome.failure), outcome.failure.output)
                self.note_red(goal, red, validation)
                return red
            for command in outcome.passed:
                validation.remember(tree, command)
            self._red = None
            return None

    def _validate(self, goal: Goal, tip: str, validation: Validation, stop: threading.Event) -> Outcome:
        """The first time, two runs at once also show whether the validators can overlap."""
        commands = goal.validators
        profile = capacity.load_profile(self.repo, commands)
        if profile:
            return validate_twice(validation, tip, commands, stop, alone=not profile.can_overlap)
        pair = _run_pair(validation, tip, commands, stop)
        passes = [outcome for outcome in pair if not outcome.failure]
        outcome = pair[0]
        if passes:
            outcome = passes[0]
        elif any(each.overlapped for each in pair):
            outcome = validation.run(tip, commands, alone=True, stop=stop)
        if outcome.failure or any(each.stopped for each in (outcome, *pair)):
            return outcome._replace(stopped=stop.is_set())
        can_overlap = len(passes) == len(pair)
        if not can_overlap and not any(each.failure and each.failure.looks_like_clash for each in pair):
            # It may have been a flaky test. A clash would come again.
            can_overlap = not any(each.failure for each in _run_pair(validation, tip, commands, stop))
        if not stop.is_set():
            profile = Profile(outcome.seconds, outcome.cpu_seconds, outcome.peak_bytes, can_overlap)
            capacity.save_profile(self.repo, commands, profile)
        return outcome


def _run_pair(
    validation: Validation, commit: str, commands: Sequence[str], stop: threading.Event
) -> list[Outcome]:
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(validation.run, commit, commands, stop=stop) for _ in range(2)]
        try:
            return [run.result() for run in runs]
        except KeyboardInterrupt:
            stop.set()
            raise
