"""Running validators on a commit, in folders that only set-up and validators touch."""

import itertools
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from loopx import local, shell
from loopx.git import Repo
from loopx.model.record import digest
from loopx.work.clone import Clone
from loopx.work.environment import with_venvs
from loopx.work.failures import Failure, FailureReader
from loopx.work.setup import SetupError, included_digest
from loopx.work.validator_locks import FileLock, Stopped, admitted

__all__ = ["Failure", "Outcome", "Validation"]

VALIDATOR_SECONDS = 30 * 60
MOST_REMEMBERED_TREES = 500


class Outcome(NamedTuple):
    passed: tuple[str, ...] = ()
    failure: Failure | None = None
    stopped: bool = False
    rewritten: str | None = None  # the tree, if the validators changed tracked files
    seconds: float = 0.0  # this and the next two are the validators' own, without set-up or waiting
    cpu_seconds: float = 0.0
    peak_bytes: int = 0
    overlapped: bool = False  # whether another validator of this repository ran at any time during it


class Validation:
    """Safe to share between threads. The caller has checked that every command is trusted."""

    def __init__(self, repo: Repo, goal_id: str, setup: str | None, redact: Callable[[str], str]) -> None:
        self.repo = repo
        self.goal_id = goal_id
        self.setup = setup
        self.redact = redact
        self._home = local.clone_path(repo, "validation")
        self._clones: dict[int, Clone] = {}

    def run(
        self,
        commit: str,
        commands: Sequence[str],
        *,
        alone: bool = False,
        stop: threading.Event | None = None,
    ) -> Outcome:
        """Run the commands on the commit, in order, until one fails. Raises `SetupError`.

        With `alone`, no other validator of this repository runs meanwhile.
        """
        stop = stop or threading.Event()
        if stop.is_set():
            return Outcome(stopped=True)
        if not commands:
            return Outcome()
        try:
            with self._showing(commit, stop) as clone:
                env = self._env(clone)
                with admitted(self._home, alone, stop) as admission:
                    outcome = self._run_commands(clone, commands, env, stop)
                    outcome = outcome._replace(overlapped=admission.overlapped())
                if outcome.stopped:
                    return outcome
                return outcome._replace(rewritten=clone.rewritten())
        except Stopped:
            return Outcome(stopped=True)

    def shell(self, commit: str, command: str, seconds: float) -> tuple[shell.Ran, bool]:
        """Run any stored command on the commit. Also says whether it changed a file that is not ignored."""
        stop = threading.Event()
        with self._showing(commit, stop) as clone:
            env = self._env(clone)
            with admitted(self._home, False, stop):
                ran = shell.run(with_venvs(self.repo, clone.folder, command), clone.folder, seconds, env)
            return ran._replace(output=self._presentable(clone, ran.output)), clone.is_changed()

    def set_up_anew(self, commit: str, stop: threading.Event) -> None:
        """Run set-up on the commit, even if a folder is ready for it. Raises `SetupError`."""
        try:
            with self._showing(commit, stop, anew=True):
                pass
        except Stopped:
            raise KeyboardInterrupt from None

    def remembered(self, tree: str, command: str) -> bool:
        """Whether the command passed on this tree, with today's set-up command and included files."""
        return os.path.exists(self._pass_file(tree, command))

    def remember(self, tree: str, command: str) -> None:
        path = self._pass_file(tree, command)
        with local.Lock(os.path.join(self._home, "passes.lock")):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w"):
                pass
            trees = list(os.scandir(os.path.join(self._home, "passes")))
            if len(trees) > MOST_REMEMBERED_TREES:
                trees.sort(key=lambda entry: entry.stat().st_mtime_ns)
                for entry in trees[: len(trees) // 2]:
                    shutil.rmtree(entry.path)

    def forget(self, tree: str) -> None:
        with local.Lock(os.path.join(self._home, "passes.lock")), suppress(FileNotFoundError):
            shutil.rmtree(self._passes_of(tree))

    def _passes_of(self, tree: str) -> str:
        return os.path.join(self._home, "passes", digest(tree, size=32))

    def _pass_file(self, tree: str, command: str) -> str:
        return os.path.join(self._passes_of(tree), digest(command, self.setup, included_digest(self.repo)))

    def _run_commands(
        self, clone: Clone, commands: Sequence[str], env: dict[str, str], stop: threading.Event
    ) -> Outcome:
        outcome = Outcome()
        for command in commands:
            if stop.is_set():
                return outcome._replace(stopped=True)
            reader = FailureReader()
            line = with_venvs(self.repo, clone.folder, command)
            ran = shell.run(line, clone.folder, VALIDATOR_SECONDS, env, stop=stop, on_line=reader.read)
            outcome = outcome._replace(
                seconds=outcome.seconds + ran.seconds,
                cpu_seconds=outcome.cpu_seconds + ran.cpu_seconds,
                peak_bytes=max(outcome.peak_bytes, ran.peak_bytes),
            )
            if ran.stopped:
                return outcome._replace(stopped=True)
            if ran.exit_code != 0:
                failure = reader.failure(
                    command, ran.exit_code, ran.output, lambda text: self._presentable(clone, text)
                )
                return outcome._replace(failure=failure)
            outcome = outcome._replace(passed=(*outcome.passed, command))
        return outcome

    def _env(self, clone: Clone) -> dict[str, str]:
        return clone.env

    def _presentable(self, clone: Clone, text: str) -> str:
        """Paths become relative, since whoever reads them works in another folder."""
        for prefix in (f"file://{clone.folder}/", f"{clone.folder}/"):
            text = text.replace(prefix, "")
        return self.redact(text.replace(clone.folder, "."))

    @contextmanager
    def _showing(self, commit: str, stop: threading.Event, anew: bool = False) -> Iterator[Clone]:
        clone, lock = self._take_clone(commit, anew)
        try:
            try:
                clone.open(commit, stop=stop)
            except SetupError as error:
                if error.stopped:
                    raise Stopped from None
                raise SetupError(
                    error.command, error.status, self._presentable(clone, error.output)
                ) from None
            yield clone
        finally:
            lock.close()

    def _take_clone(self, commit: str, anew: bool) -> tuple[Clone, FileLock]:
        """A free clone that is set up for the commit, or else the lowest free one, which may be new.

        With `anew`, it is one that is not set up for the commit.
        """
        numbers: Iterator[int] = itertools.count()
        if self.setup:
            existing = itertools.takewhile(lambda number: os.path.exists(self._lock_file(number)), numbers)
            ready = [number for number in existing if self._clone(number).is_set_up_for(commit)]
            numbers = itertools.chain(ready, itertools.count())
            if anew:
                numbers = (number for number in itertools.count() if number not in ready)
        while True:
            number = next(numbers)
            clone = self._clone(number)
            lock = FileLock(self._lock_file(number))
            if lock.take():
                return clone, lock
            lock.close()

    def _lock_file(self, number: int) -> str:
        return os.path.join(self._home, "folders", self.goal_id, f"{number}.lock")

    def _clone(self, number: int) -> Clone:
        if number not in self._clones:
            # No agent's id starts with an underscore.
            self._clones[number] = Clone(self.repo, self.goal_id, f"_validator-{number}", self.setup)
        return self._clones[number]
