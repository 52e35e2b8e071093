"""Fetching and pushing one ref, through the git program, which has the user's credentials and SSH settings.

Nothing here can prompt, wait for ever or force a push. State is pushed through `sharing.transport`,
which first checks the remote's address.
"""

import os
import re
import select
import signal
import subprocess
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from loopx.errors import Refused, Unavailable, explain
from loopx.git.repo import DURABLE, Repo, address

SILENT_SECONDS = 20.0  # git reports its progress, so a large transfer is not silent
LONGEST_SECONDS = 900
LEFTOVER_SECONDS = 2  # a ref's lock that is older than this was left by a fetch that was killed
FETCH_ATTEMPTS = 4
PROBE_BYTES = 1 << 20  # a disk with less room than this counts as full
KEPT_OUTPUT_BYTES = 1 << 20

_FETCH_OPTIONS = (
    "--progress",
    "--no-tags",
    "--no-prune",
    "--no-filter",
    "--no-auto-gc",
    "--no-write-fetch-head",
    "--recurse-submodules=no",
    "--refmap=",
)
_PUSH_OPTIONS = ("--porcelain", "--progress", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
# Git has one exit code for all failures, so these match its words, which `_run` keeps in English.
_FETCH_RACED = re.compile("cannot lock ref|unable to update local ref|fetching ref")
_PUSH_RACED = re.compile(r"cannot lock ref|failed to (update ref|lock)|incorrect old value|already exists")
_PROGRESS = re.compile(
    r"(remote: )?((\w+ (objects|deltas)|Checking connectivity):|Delta comp|Total \d)|hint:|To "
)


class Pushed(NamedTuple):
    """How a push ended, and what git said about it.

    `raced` means that the remote's ref is not an ancestor of ours. After `cut` (the connection broke)
    or `silent` (it timed out), the push may or may not have landed.
    """

    status: Literal["accepted", "raced", "refused", "cut", "silent"]
    said: str


class _Result(NamedTuple):
    exit_code: int | None  # None if git was stopped for taking too long
    stdout: str
    message: str  # stderr on one line, without progress reports or passwords


def tracking_ref(remote: str, ref: str) -> str:
    """The local ref that holds a remote's branch as last fetched."""
    return f"refs/remotes/{remote}/{ref.removeprefix('refs/heads/')}"


def fetch(repo: Repo, remote: str, ref: str, *options: str, into: str | None = None) -> str | None:
    """Fetch `ref` to `into`, or else to its tracking ref. Returns its tip, or None if the remote lacks it.

    The ref is asked for by name, so the clone's own fetch rules do not matter.
    """
    into = into or tracking_ref(remote, ref)
    for _ in range(FETCH_ATTEMPTS):
        result = _run(repo, *DURABLE, "fetch", *_FETCH_OPTIONS, *options, "--", remote, f"+{ref}:{into}")
        if result.exit_code == 0:
            return repo.ref(into)
        if "couldn't find remote ref" in result.message:
            return None
        if result.exit_code is None or not _FETCH_RACED.search(result.message):
            break
        _wait_for_lock(os.path.join(repo.common_dir, f"{into}.lock"))
    raise _fetch_failure(repo, remote, ref, result)


def _fetch_failure(repo: Repo, remote: str, ref: str, result: _Result) -> Unavailable:
    """Git's exit code is the same whichever end failed, so each end is tried by itself."""
    name = address(remote)
    try:
        _try_writing(os.path.join(repo.common_dir, "objects"))
    except OSError as error:
        cause = explain(error)
        return Unavailable(cause.code, f"Could not store what {name} sends. {cause.message}", cause.hint)
    if result.exit_code is not None and _run(repo, "ls-remote", "--", remote, ref).exit_code == 0:
        message = f"The remote {name} answers, but git could not fetch into this clone: {result.message}"
        return Unavailable("fetch_failed", message, "Nothing was lost. Fix that and try again.")
    return unreachable(name, result.message)


def _try_writing(folder: str) -> None:
    # Git prunes a `tmp_` file there, should we be killed before it is removed.
    path = os.path.join(folder, f"tmp_loopx_{os.urandom(6).hex()}")
    try:
        with open(path, "wb") as file:
            os.remove(path)
            file.write(os.urandom(PROBE_BYTES))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, folder) from None


def _wait_for_lock(path: str) -> None:
    """Wait until another fetch releases a ref's lock file, or remove the file if it is a leftover."""
    deadline = time.monotonic() + LEFTOVER_SECONDS
    with suppress(OSError):  # no lock, or none that we can remove: the next attempt says what is wrong
        while os.stat(path).st_mtime > time.time() - LEFTOVER_SECONDS and time.monotonic() < deadline:
            time.sleep(0.05)
        os.remove(path)


def push(repo: Repo, remote: str, revision: str, ref: str) -> Pushed:
    """Fast-forward the remote's `ref` to `revision`. The caller must have scanned what this publishes.

    Pre-push hooks are skipped: they are written for code, and might run a test suite for each claim.
    """
    no_mirror = ("-c", f"remote.{remote}.mirror=false")
    result = _run(repo, *no_mirror, "push", *_PUSH_OPTIONS, "--", remote, f"{revision}:{ref}")
    flag, summary = _push_status(result.stdout)
    message = f"{summary} {result.message}".strip()
    if flag in (" ", "*", "=", "-"):
        return Pushed("accepted", message)
    if summary.startswith("[rejected]"):
        return Pushed("raced", message)
    if summary.startswith("[remote rejected]") and "unpacker error" not in summary:
        if _PUSH_RACED.search(summary):
            return Pushed("raced", message)
        return Pushed("refused", message)
    if result.exit_code is None:
        return Pushed("silent", message)
    return Pushed("cut", message)


def push_lfs(repo: Repo, remote: str, commit: str) -> str | None:
    """Upload the Git LFS content that a commit needs, as the pre-push hook would. Returns any trouble."""
    return _transfer_lfs(repo, "push", remote, commit)


def fetch_lfs(repo: Repo, remote: str, commit: str) -> str | None:
    """Download the Git LFS content of a commit's files. Returns any trouble."""
    return _transfer_lfs(repo, "fetch", remote, commit)


def _transfer_lfs(repo: Repo, direction: str, remote: str, commit: str) -> str | None:
    uses_lfs = repo.run(
        "grep", "-qF", "filter=lfs", commit, "--", ":(top,glob)**/.gitattributes", check=False
    )
    if uses_lfs.returncode or repo.run("config", "--get-regexp", r"^filter\.lfs\.", check=False).returncode:
        return None
    result = _run(repo, "-c", "lfs.forceprogress=true", "lfs", direction, remote, commit)
    if result.exit_code == 0:
        return None
    return result.message or "git lfs failed."


def _push_status(porcelain: str) -> tuple[str | None, str]:
    """The flag and the summary that `git push --porcelain` printed for the ref, if it got that far."""
    for line in porcelain.splitlines():
        if line.count("\t") >= 2:
            flag, _refspec, summary, *_ = line.split("\t")
            return flag, summary
    return None, ""


def unreachable(remote: str, reason: str) -> Unavailable:
    """The error for a remote that does not answer."""
    return Unavailable(
        "remote_unreachable",
        f"Could not reach the remote {remote}: {reason}",
        f"Nothing was lost. Check that `git fetch {remote}` works with no prompt, then try again.",
    )


def _allowed_silence() -> float:
    from loopx.model import times

    timeout = os.environ.get("LOOPX_REMOTE_TIMEOUT")
    if not timeout:
        return SILENT_SECONDS
    try:
        return times.span(timeout).total_seconds()
    except ValueError as error:
        raise Refused("invalid_value", f"LOOPX_REMOTE_TIMEOUT: {error}.", "Correct or unset it.") from None


def _run(repo: Repo, *args: str) -> _Result:
    silence = _allowed_silence()
    env = {"SSH_ASKPASS_REQUIRE": "never", **repo.env()}
    env.update(GIT_TERMINAL_PROMPT="0", GCM_INTERACTIVE="never", LC_ALL="C", LANGUAGE="C")
    # In a session of its own, ssh has no terminal to ask on, and a time-out can end all that git started.
    with subprocess.Popen(
        ["git", *args],
        cwd=repo.main_checkout,  # where a relative URL starts
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        assert process.stdout and process.stderr
        finished = False
        try:
            finished, stdout, stderr = _read(process.stdout.fileno(), process.stderr.fileno(), silence)
        finally:
            if not finished:
                _stop(process)
    if not finished:
        return _Result(None, stdout.decode(errors="replace"), f"no answer in {silence:g} s.")
    return _Result(process.returncode, stdout.decode(errors="replace"), _summarise(stderr))


def _summarise(stderr: bytes) -> str:
    lines = (line.strip() for line in stderr.decode(errors="replace").splitlines())
    kept = [line for line in lines if line and not _PROGRESS.match(line) and "fsyncObjectFiles" not in line]
    return re.sub(r"(?<=://)[^/@\s]+@", "", " ".join(kept)[:1000])


def _read(stdout: int, stderr: int, silence: float) -> tuple[bool, bytes, bytes]:
    """Read both pipes. Returns whether stdout ended in time, and the output of each.

    A shared SSH connection can keep stderr open long after git has gone, so its end is not awaited.
    """
    output = {stdout: b"", stderr: b""}
    poller = select.poll()
    for descriptor in output:
        poller.register(descriptor, select.POLLIN)
    deadline = time.monotonic() + max(LONGEST_SECONDS, silence)
    wait_ms = min(silence, 86400) * 1000
    finished = False
    while time.monotonic() < deadline:
        ready = poller.poll(wait_ms)
        if not ready:
            break
        for descriptor, _ in ready:
            chunk = os.read(descriptor, 1 << 16)
            if chunk:
                output[descriptor] = (output[descriptor] + chunk)[-KEPT_OUTPUT_BYTES:]
                continue
            poller.unregister(descriptor)
            if descriptor == stdout:
                finished = True
                wait_ms = 0
    return finished, output[stdout], output[stderr]


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End git and its children, gently at first so that git removes its lock files."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        os.killpg(process.pid, signal.SIGKILL)
