"""What the landing queue's checks have shown so far, and when that is enough to blame a change.

A change is blamed only once it has failed twice with no other waiting change in the tree, on a base that
passes. Nothing here does I/O or reads a clock.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

SILENT_CLASHES_BEFORE_SERIAL = 2
# In a candidate's keys, this stands for the queued work that an agent had under its change.
EARLIER_WORK = "earlier work"


class Change(NamedTuple):
    """Something that waits to land: a submission, or a branch to merge."""

    key: str
    commands: tuple[str, ...]  # every validator that it has to pass
    own_commands: tuple[str, ...] = ()  # those that may fail without it, so the base is not asked


class Candidate(NamedTuple):
    """A tree that the work branch could move to: its tip, with some changes on top."""

    keys: tuple[str, ...]  # of those changes, in order; empty for the tip itself
    tree: str
    commands: tuple[str, ...]
    lacks_earlier_work: bool = False  # its one change was written on others, which were still waiting


@dataclass(eq=False)
class Check:
    """One run of a candidate's validators."""

    candidate: Candidate
    exclusive: bool  # no other validator runs meanwhile
    started: float
    wanted_since: float  # earlier than `started` if it replaced a check with fewer changes
    ended: float = 0.0
    passed: tuple[str, ...] = ()
    failed_command: str | None = None
    setup_failed: bool = False
    overlapped: bool = False
    looks_like_clash: bool = False
    reason: str = ""  # the failure in one sentence
    output: str = ""
    exit_code: int | None = None


class Evidence:
    """`has_passed` says whether a command is known to pass on a tree, from this run or an earlier one."""

    def __init__(self, has_passed: Callable[[str, str], bool]) -> None:
        self.has_passed = has_passed
        self.overlap_safe: Collection[str] = ()  # commands that were seen to pass in two runs at once
        self.must_not_overlap = False
        self.any_failure = False
        self.flakes: list[Check] = []  # failures on a tree that then passed
        self._failures: list[Check] = []
        self._solo_failures: dict[str, list[Check]] = {}
        self._passed_solo: set[str] = set()
        self._latest_pass: dict[str, float] = {}  # by command, when that check started

    def add(self, check: Check) -> None:
        """Take in a check that has ended."""
        candidate = check.candidate
        for command in check.passed:
            self._latest_pass[command] = max(check.started, self._latest_pass.get(command, check.started))
        for failure in list(self._failures):
            if failure.candidate.tree == candidate.tree and failure.failed_command in check.passed:
                self._failures.remove(failure)
                self._note_flake(failure)
        if check.failed_command is None:
            for key in candidate.keys:
                self._solo_failures.pop(key, None)
            if len(candidate.keys) == 1:
                self._passed_solo.add(candidate.keys[0])
            return
        self.any_failure = True
        if candidate.keys and self.has_passed(candidate.tree, check.failed_command):
            self._note_flake(check)  # its twin passed first
            return
        self._failures.append(check)
        if len(candidate.keys) == 1:
            self._solo_failures.setdefault(candidate.keys[0], []).append(check)

    def _note_flake(self, failure: Check) -> None:
        self.flakes.append(failure)
        only_in_company = all(flake.overlapped for flake in self.flakes)
        repeats = len(self.flakes) >= SILENT_CLASHES_BEFORE_SERIAL
        if failure.overlapped and (failure.looks_like_clash or (only_in_company and repeats)):
            self.must_not_overlap = True

    def forget(self, key: str, landed: bool) -> None:
        """A change has left the queue. If it comes again, even with the same files, it starts afresh."""
        self._solo_failures.pop(key, None)
        self._passed_solo.discard(key)
        kept = []
        for failure in self._failures:
            keys = failure.candidate.keys
            if key not in keys or (landed and key != keys[-1]):
                kept.append(failure)
        self._failures = kept

    def excuse(self, key: str) -> None:
        """The change passes on the work that it was written on, so failing without that proves nothing."""
        others = [failure for failure in self.solo_failures(key) if not failure.candidate.lacks_earlier_work]
        self._solo_failures[key] = others

    def forget_base(self) -> None:
        self._failures = [failure for failure in self._failures if failure.candidate.keys]

    def passes(self, candidate: Candidate) -> bool:
        return all(self.has_passed(candidate.tree, command) for command in candidate.commands)

    def failures_of(self, candidate: Candidate) -> list[Check]:
        return [
            failure
            for failure in self._failures
            if failure.candidate.tree == candidate.tree and failure.failed_command in candidate.commands
        ]

    def passed_solo(self, key: str) -> bool:
        return key in self._passed_solo

    def solo_failures(self, key: str) -> list[Check]:
        """A change that has any is a suspect, and nothing is stacked on it."""
        return self._solo_failures.get(key, [])

    def suspect(self, key: str, failures: list[Check]) -> None:
        """The changes that these checks had ahead of this one have landed, so the failures are its own."""
        self._solo_failures[key] = failures

    def overlap_may_explain(self, failure: Check) -> bool:
        if not failure.overlapped:
            return False
        if failure.looks_like_clash or failure.failed_command not in self.overlap_safe:
            return True
        return any(flake.overlapped for flake in self.flakes)

    def is_confirmed(self, failures: list[Check]) -> bool:
        """Whether it failed twice, and at least once in a way that no other running validator explains."""
        return len(failures) >= 2 and not all(self.overlap_may_explain(failure) for failure in failures)

    def base_passes(self, base_tree: str, failure: Check) -> bool:
        """Whether the base passes the command that failed, and did so at about that time.

        An old pass is not enough, since a service that the tests need may have gone down. A recent pass of
        the same command on any tree rules that out, and saves a run on the base.
        """
        command = str(failure.failed_command)
        if not self.has_passed(base_tree, command) or command not in self._latest_pass:
            return False
        leeway = (failure.ended - failure.started) / 4
        return self._latest_pass[command] >= failure.started - leeway
