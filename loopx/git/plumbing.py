"""Reading objects and the index in bulk, through git's plumbing commands, for hooks and scans.

Unlike libgit2 this costs little to import, and sees all that git sees: a partial clone's missing objects,
a push that is not accepted yet, and the temporary index of `git commit -a`.
"""

from __future__ import annotations

import os
import sys

from loopx.errors import Unavailable
from loopx.git.piped import Piped
from loopx.git.repo import Repo, neutral_env, run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Self

# Two batches of requests fit in the smallest pipe, so asking never blocks while git waits to answer.
BATCH = 48
ABSENT = "000000"  # file modes, as git prints them
SUBMODULE = "160000"


class Plumbing:
    """Keeps git processes open on one repository, so use it in a `with`."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        # A replace ref hides commits from a walk, yet a push sends them.
        self._env = {**neutral_env(), "GIT_DIR": repo.git_dir, "GIT_NO_REPLACE_OBJECTS": "1"}
        # Into a pipe, git would write once for each commit, which takes a third of its time.
        self._env["GIT_FLUSH"] = "0"
        # `git commit -a` and `git commit PATH` stage into an index of their own.
        index = os.environ.get("GIT_INDEX_FILE")
        if index:
            committing = Repo.find()
            if committing and committing.git_dir == repo.git_dir:
                self._env["GIT_INDEX_FILE"] = os.path.join(repo.root, index)
        self._idle: list[Piped] = []
        self._started_early: dict[tuple[str, ...], Piped] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().close()
        while self._started_early:
            _, process = self._started_early.popitem()
            process.close()

    def check_size(self, label: str, size: int) -> None:
        """Called before an object is read, for a subclass to refuse one that is too large."""

    def start_early(self, *args: str) -> None:
        """Start a command and the object reader now, so that git works while the caller imports modules."""
        self._started_early[args] = self._start(*args)
        self._idle.append(self._start("cat-file", "--batch"))

    def git(self, *args: str, stdin: Iterable[str] = ()) -> str:
        """A command's output. This is for the modules of the git package."""
        process = self._started_early.pop(args, None)
        if process:
            output = process.stdout.read()
            if process.close() == 0:  # a failure is repeated, to get git's reason
                return os.fsdecode(output)
        return os.fsdecode(run(*args, cwd=self.repo.root, stdin=_lines(stdin), env=self._env).stdout)

    def commit_ids(self, *options: str, revisions: Iterable[str] = ()) -> list[str]:
        """The commits that `git rev-list` selects, ignoring replace refs.

        `revisions` go by stdin, since a mirror push can name more than a command line holds.
        """
        return self.git("rev-list", "--stdin", *options, "--", stdin=revisions).split()

    def is_ancestor(self, old: str, new: str) -> bool:
        """Whether `new` is `old` or descends from it, ignoring replace refs. Both must exist."""
        return not self.commit_ids("-1", old, f"^{new}")

    def resolve(self, revision: str) -> str:
        """The id of the object that a revision names. Raises if there is none."""
        return self.git("rev-parse", "--verify", "--end-of-options", revision).strip()

    def ref_targets(self) -> dict[str, str]:
        """The type of each object that a ref points to, by id."""
        lines = self.git("for-each-ref", "--format=%(objectname) %(objecttype)").splitlines()
        return dict(line.split(" ") for line in lines)

    def tracked(self) -> dict[str, str | None]:
        """Each path in the index with its blob, which is None for a submodule."""
        blobs: dict[str, str | None] = {}
        for row in self.git("ls-files", "--stage", "-z").split("\0")[:-1]:
            info, _, path = row.partition("\t")
            mode, oid, _stage = info.split()
            blobs[path] = oid
            if mode == SUBMODULE:
                blobs[path] = None
        return blobs

    def files_under(self, folder: str) -> list[str]:
        """The files in a folder of the work tree that git tracks or would add, as paths from the root."""
        output = self.git("--literal-pathspecs", "ls-files", "-z", "-co", "--exclude-standard", "--", folder)
        return output.split("\0")[:-1]

    def attribute(self, path: str, name: str) -> str:
        """A path's git attribute: its value, or `set`, `unset` or `unspecified`."""
        _path, _name, value, _ = self.git("check-attr", "-z", name, "--", path).split("\0")
        return value

    def fields(self, *args: str, stdin: Iterable[str]) -> Iterator[str]:
        """The fields of a command's `-z` output as they come, so that git works while the caller does."""
        from threading import Thread

        process = self._start(*args)
        _widen(process)
        feeder = Thread(target=process.send_all, args=(_lines(stdin),), daemon=True)
        feeder.start()
        rest = b""
        try:
            while True:
                chunk = os.read(process.stdout.fileno(), 1 << 16)
                if not chunk:
                    break
                whole, ended, rest = (rest + chunk).rpartition(b"\0")
                if ended:
                    yield from os.fsdecode(whole).split("\0")
        except BaseException:
            process.kill()
            raise
        finally:
            feeder.join()
            exit_code = process.close()
        if exit_code:
            raise _unreadable(f"git {args[0]} failed")
        yield os.fsdecode(rest)

    def get(self, name: str) -> tuple[str, str, bytes] | None:
        """The id, type and content of an object, or None if there is none by that name."""
        [answer] = self._fetch([(name, name)])
        return answer

    def contents(self, wanted: Sequence[tuple[str, str]]) -> Iterator[bytes]:
        """The content of each (object id, path), read ahead. A missing object fails the scan."""
        for (oid, _path), answer in zip(wanted, self._fetch(wanted), strict=True):
            if answer is None:
                raise _unreadable(f"object {oid} is missing")
            _oid, _kind, content = answer
            yield content

    def _fetch(self, wanted: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str, bytes] | None]:
        if not wanted:
            return
        # A caller may look something up between two answers, which takes a second reader.
        if self._idle:
            reader = self._idle.pop()
        else:
            reader = self._start("cat-file", "--batch")
        if len(wanted) > BATCH:
            _widen(reader)
        try:
            _ask(reader, wanted[:BATCH])
            for number, (_, label) in enumerate(wanted):
                if number % BATCH == 0:
                    _ask(reader, wanted[number + BATCH : number + 2 * BATCH])
                yield self._answer(reader, label)
        except BaseException:
            reader.kill()
            reader.close()
            raise
        self._idle.append(reader)

    def _answer(self, reader: Piped, label: str) -> tuple[str, str, bytes] | None:
        header = reader.stdout.readline()
        if header.endswith((b" missing\n", b" submodule\n")):
            return None
        if header.count(b" ") != 2:
            raise _unreadable("git cat-file stopped")
        oid, kind, size = header.decode().split()
        self.check_size(label, int(size))
        content = reader.stdout.read(int(size))
        if reader.stdout.read(1) != b"\n":
            raise _unreadable(f"object {oid} is cut short")
        return oid, kind, content

    def _start(self, *args: str) -> Piped:
        try:
            return Piped(args, self.repo.root, self._env)
        except OSError as error:
            raise _unreadable(str(error)) from None


def _lines(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _widen(reader: Piped) -> None:
    """Let git unpack further ahead of the scan, where the system allows a larger pipe."""
    import fcntl
    from contextlib import suppress

    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.fcntl(reader.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)


def _ask(reader: Piped, wanted: Sequence[tuple[str, str]]) -> None:
    try:
        os.write(reader.stdin.fileno(), _lines(name for name, _ in wanted))
    except BrokenPipeError:
        raise _unreadable("git cat-file stopped") from None


def _unreadable(why: str) -> Unavailable:
    return Unavailable("git_failed", f"Could not scan: {why}.", "Check the repository with `git fsck`.")
