"""Running the landing queue's checks, each in a thread of its own."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from loopx.errors import Unavailable
from loopx.git import Repo, commits
from loopx.work import feedback
from loopx.work.capacity import MOST_AT_ONCE
from loopx.work.evidence import Check
from loopx.work.failures import Failure
from loopx.work.setup import SetupError
from loopx.work.validation import Outcome, Validation


def require_network(error: SetupError) -> None:
    """Stop the queue if set-up has lost the network, which says nothing about the work."""
    if error.network:
        hint = "No todo is blamed, and its work stays in the queue. Run again once the network is back."
        raise Unavailable("setup_failed", error.message, hint)


def note_failure(check: Check, failure: Failure) -> None:
    """Record on the check which validator failed, and how."""
    check.failed_command = failure.command
    check.exit_code = failure.exit_code
    check.looks_like_clash = failure.looks_like_clash
    check.reason = feedback.describe(failure)
    check.output = failure.output


def _new_pool() -> ThreadPoolExecutor:
    # Checks that were stopped take a moment to end, and must not hold new ones up.
    return ThreadPoolExecutor(2 * MOST_AT_ONCE, thread_name_prefix="check")


class _Job(NamedTuple):
    future: Future[Outcome]
    stop: threading.Event


class Checks:
    """The checks in progress. `on_end` is called from a check's thread when it ends."""

    def __init__(self, repo: Repo, on_end: Callable[[], None]) -> None:
        self.repo = repo
        self._on_end = on_end
        self._pool = _new_pool()
        self._jobs: dict[Check, _Job] = {}

    @property
    def running(self) -> list[Check]:
        return list(self._jobs)

    def start(self, check: Check, tip: str, validation: Validation) -> None:
        """Begin to validate the check's candidate, as a commit on top of `tip`."""
        candidate = check.candidate
        commit = tip
        if candidate.keys:  # with no change in it, the candidate is the tip itself
            commit = commits.scratch(self.repo, candidate.tree, [tip], "Candidate for the work branch\n")
        stop = threading.Event()
        future = self._pool.submit(
            validation.run, commit, candidate.commands, alone=check.exclusive, stop=stop
        )
        future.add_done_callback(lambda _: self._on_end())
        self._jobs[check] = _Job(future, stop)

    def stop(self, check: Check) -> None:
        self._jobs.pop(check).stop.set()

    def ended(self) -> Iterator[tuple[Check, Outcome | SetupError]]:
        """The checks that have ended since the last call."""
        for check, job in list(self._jobs.items()):
            if job.future.done():
                del self._jobs[check]
                check.ended = time.monotonic()
                try:
                    yield check, job.future.result()
                except SetupError as error:
                    yield check, error

    def stop_all(self) -> None:
        """Stop every check, and wait for their threads. New checks may start afterwards."""
        for check in self.running:
            self.stop(check)
        self._pool.shutdown()
        self._pool = _new_pool()
