"""Git's objects and index, read through plumbing commands, whose output no user setting changes."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import suppress
from threading import Thread

from loopx import git
from loopx.errors import Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

LARGEST = 512 << 20
# Two batches of requests fit in the smallest pipe, so asking never blocks while git waits to answer.
BATCH = 48


class TooLarge(Unavailable):
    def __init__(self, name: str) -> None:
        super().__init__(
            "too_large",
            f"{name} is over {LARGEST >> 20} MB, the most that a scan reads of one file.",
            "Leave it out of git, or add `skip GLOB` for it to .loopx-boundary.",
        )


class Objects:
    """One repository as a scan sees it. Close it, or use it in a `with`."""

    def __init__(self, repo: git.Repo) -> None:
        self.repo = repo
        # A replace ref hides commits from a walk, yet a push sends them.
        self._env = {**git.neutral_env(), "GIT_DIR": repo.git_dir, "GIT_NO_REPLACE_OBJECTS": "1"}
        # Into a pipe, git would write once for each commit, which takes a third of its time.
        self._env["GIT_FLUSH"] = "0"
        # `git commit -a` and `git commit PATH` stage into an index of their own.
        index = os.environ.get("GIT_INDEX_FILE")
        if index and git.Repo.find() and git.Repo.require().git_dir == repo.git_dir:
            self._env["GIT_INDEX_FILE"] = os.path.join(repo.root, index)
        self._idle: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Objects:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().communicate()

    def git(self, *args: str, stdin: Iterable[str] = ()) -> str:
        return os.fsdecode(git.run(*args, cwd=self.repo.root, stdin=_lines(stdin), env=self._env).stdout)

    def fields(self, *args: str, stdin: Iterable[str]) -> Iterator[str]:
        """The fields of a command's `-z` output as they come, so that git works while the caller does."""
        with self._start(*args) as process:
            assert process.stdout
            _widen(process)
            Thread(target=_feed, args=(process, _lines(stdin)), daemon=True).start()
            rest = b""
            while chunk := os.read(process.stdout.fileno(), 1 << 16):
                whole, ended, rest = (rest + chunk).rpartition(b"\0")
                yield from os.fsdecode(whole).split("\0") if ended else ()
        if process.returncode:
            raise _unreadable(f"git {args[0]} failed")
        yield os.fsdecode(rest)

    def get(self, name: str) -> tuple[str, str, bytes] | None:
        """The id, type and content of an object, or None if there is none by that name."""
        [found] = self._fetch([(name, name)])
        return found

    def contents(self, wanted: Sequence[tuple[str, str]]) -> Iterator[bytes]:
        """The content of each (object id, path), read ahead. A missing object fails the scan."""
        for number, found in enumerate(self._fetch(wanted)):
            if found is None:
                raise _unreadable(f"object {wanted[number][0]} is missing")
            yield found[2]

    def _fetch(self, wanted: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str, bytes] | None]:
        if not wanted:
            return
        # A caller may look something up between two answers, which takes a second reader.
        reader = self._idle.pop() if self._idle else self._start("cat-file", "--batch")
        if len(wanted) > BATCH:
            _widen(reader)
        try:
            _ask(reader, wanted[:BATCH])
            for number, (_, label) in enumerate(wanted):
                if number % BATCH == 0:
                    _ask(reader, wanted[number + BATCH : number + 2 * BATCH])
                yield _answer(reader, label)
        except BaseException:
            reader.kill()
            reader.communicate()
            raise
        self._idle.append(reader)

    def _start(self, *args: str) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        try:
            return subprocess.Popen(
                ["git", *args],
                bufsize=1 << 17,  # many objects to one read
                cwd=self.repo.root,
                env=self._env,
                stdin=pipe,
                stdout=pipe,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            raise _unreadable(str(error)) from None


def _lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _feed(process: subprocess.Popen[bytes], data: bytes) -> None:
    """If git stops reading, its exit code tells why."""
    assert process.stdin
    with suppress(BrokenPipeError, ValueError), process.stdin:
        process.stdin.write(data)


def _widen(reader: subprocess.Popen[bytes]) -> None:
    """Let git unpack further ahead of the scan, where the system allows a larger pipe."""
    import fcntl

    if sys.platform == "linux" and reader.stdout:
        with suppress(OSError):
            fcntl.fcntl(reader.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)


def _ask(reader: subprocess.Popen[bytes], wanted: Sequence[tuple[str, str]]) -> None:
    assert reader.stdin
    try:
        os.write(reader.stdin.fileno(), _lines(name for name, _ in wanted))
    except BrokenPipeError:
        raise _unreadable("git cat-file stopped") from None


def _answer(reader: subprocess.Popen[bytes], label: str) -> tuple[str, str, bytes] | None:
    assert reader.stdout
    header = reader.stdout.readline()
    if header.endswith((b" missing\n", b" submodule\n")):
        return None
    if header.count(b" ") != 2:
        raise _unreadable("git cat-file stopped")
    oid, kind, size = header.decode().split()
    if int(size) > LARGEST:
        raise TooLarge(label)
    content = reader.stdout.read(int(size))
    if reader.stdout.read(1) != b"\n":
        raise _unreadable(f"object {oid} is cut short")
    return oid, kind, content


def _unreadable(why: str) -> Unavailable:
    return Unavailable("git_failed", f"Could not scan: {why}.", "Check the repository with `git fsck`.")
