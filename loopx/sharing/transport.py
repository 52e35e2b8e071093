"""Fetching and pushing one ref, through the git program: it has the user's credentials and SSH settings.

Nothing here can prompt, wait for ever or force a push.
"""

import os
import re
import select
import signal
import subprocess
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from loopx import local
from loopx.errors import Refused, Unavailable
from loopx.git import Repo
from loopx.sharing.remote import require_same_address
from loopx.store.commits import DURABLE

SILENT_SECONDS = 20.0  # git reports its progress, so a large transfer is not silent
LONGEST_SECONDS = 900
LEFTOVER_SECONDS = 2
TRIAL_BYTES = 1 << 20  # a disk with less room than this counts as full
# How git and the forges word a push that lost to another while both were being received.
_RACED = re.compile(r"cannot lock ref|failed to (update ref|lock)|incorrect old value|already exists")
_CHATTER = re.compile(
    r"(remote: )?((\w+ (objects|deltas)|Checking connectivity):|Delta comp|Total \d)|hint:|To "
)


class Pushed(NamedTuple):
    """`raced`: the ref is no ancestor of ours. `cut` and `silent`: no answer came, so it may have landed."""

    status: Literal["accepted", "raced", "refused", "cut", "silent"]
    said: str


class _Ran(NamedTuple):
    code: int | None  # None if it was stopped for taking too long
    out: str
    said: str


def tracking_ref(remote: str, ref: str) -> str:
    return f"refs/remotes/{remote}/{ref.removeprefix('refs/heads/')}"


def fetch(repo: Repo, remote: str, ref: str, *options: str, into: str | None = None) -> str | None:
    """The tip of the remote's `ref`, or None if it has none. It is kept at `into`, or the tracking ref.

    The ref is asked for by name, so the clone's own fetch rules do not matter.
    """
    into = into or tracking_ref(remote, ref)
    command = [*DURABLE, "fetch", "--progress", "--no-tags", "--no-prune", "--no-filter", "--no-auto-gc"]
    command += ["--no-write-fetch-head", "--recurse-submodules=no", "--refmap=", *options]
    for _ in range(4):
        ran = _run(repo, *command, "--", remote, f"+{ref}:{into}")
        if ran.code == 0:
            return repo.ref(into)
        if "couldn't find remote ref" in ran.said:
            return None
        if ran.code is None or not re.search(
            "cannot lock ref|unable to update local ref|fetching ref", ran.said
        ):
            break
        _outwait(os.path.join(repo.common_dir, f"{into}.lock"))
    raise _why_fetch_failed(repo, remote, ref, ran)


def _why_fetch_failed(repo: Repo, remote: str, ref: str, ran: _Ran) -> Unavailable:
    """Git's exit code is the same whichever end failed, so each end is tried by itself."""
    name = local.address(remote)
    try:
        _try_writing(os.path.join(repo.common_dir, "objects"))
    except OSError as error:
        cause = local.explain(error)
        return Unavailable(cause.code, f"Could not store what {name} sends. {cause.message}", cause.hint)
    if ran.code is not None and _run(repo, "ls-remote", "--", remote, ref).code == 0:
        message = f"The remote {name} answers, but git could not fetch into this clone: {ran.said}"
        return Unavailable("fetch_failed", message, "Nothing was lost. Fix that and try again.")
    return unreachable(name, ran.said)


def _try_writing(folder: str) -> None:
    """Git prunes a `tmp_` file there if we are killed before it is gone."""
    path = os.path.join(folder, f"tmp_loopx_{os.urandom(6).hex()}")
    try:
        with open(path, "wb") as file:
            os.remove(path)
            file.write(os.urandom(TRIAL_BYTES))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, folder) from None


def push(repo: Repo, remote: str, revision: str, ref: str, checked: bool = False) -> Pushed:
    """Fast-forward the remote's `ref` to `revision`. The caller has scanned what this publishes.

    Pre-push hooks are left out: they are written for code, and may run a test suite for each claim.
    `checked` says that the caller has just compared the remote's address with the declared one.
    """
    if not checked and remote == local.declared_remote(repo):
        require_same_address(repo, remote)
    command = ["-c", f"remote.{remote}.mirror=false", "push", "--porcelain", "--progress", "--no-verify"]
    command += ["--no-follow-tags", "--recurse-submodules=no"]
    ran = _run(repo, *command, "--", remote, f"{revision}:{ref}")
    rows = [line.split("\t") for line in ran.out.splitlines() if line.count("\t") >= 2]
    flag, _, summary, *_ = rows[0] if rows else ("?", "", "")
    said = f"{summary} {ran.said}".strip()
    if flag in (" ", "*", "=", "-"):
        return Pushed("accepted", said)
    if summary.startswith("[rejected]"):
        return Pushed("raced", said)
    if summary.startswith("[remote rejected]") and "unpacker error" not in summary:
        return Pushed("raced" if _RACED.search(summary) else "refused", said)
    return Pushed("silent" if ran.code is None else "cut", said)


def unreachable(remote: str, said: str) -> Unavailable:
    return Unavailable(
        "remote_unreachable",
        f"Could not reach the remote {remote}: {said}",
        f"Nothing was lost. Check that `git fetch {remote}` works with no prompt, then try again.",
    )


def _outwait(lock: str) -> None:
    """Another fetch holds the ref for a moment. A lock that stays was left by one that was killed."""
    deadline = time.monotonic() + LEFTOVER_SECONDS
    with suppress(OSError):  # no lock, or none that we can remove: the next try says what is wrong
        while os.stat(lock).st_mtime > time.time() - LEFTOVER_SECONDS and time.monotonic() < deadline:
            time.sleep(0.05)
        os.remove(lock)


def _patience() -> float:
    from loopx.model import times

    given = os.environ.get("LOOPX_REMOTE_TIMEOUT")
    try:
        return times.span(given).total_seconds() if given else SILENT_SECONDS
    except ValueError as error:
        raise Refused("invalid_value", f"LOOPX_REMOTE_TIMEOUT: {error}.", "Correct or unset it.") from None


def _run(repo: Repo, *args: str) -> _Ran:
    patience = _patience()
    env = {"SSH_ASKPASS_REQUIRE": "never", **repo.env()}
    env.update(GIT_TERMINAL_PROMPT="0", GCM_INTERACTIVE="never", LC_ALL="C", LANGUAGE="C")
    pipe, (main, name) = subprocess.PIPE, os.path.split(repo.common_dir)
    # In a session of its own, ssh has no terminal to ask on, and a time-out can end all that git started.
    with subprocess.Popen(
        ["git", *args],
        cwd=main if name == ".git" else repo.root,  # a relative URL starts at the main checkout
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
    ) as process:
        assert process.stdout and process.stderr
        finished = False
        try:
            finished, out, err = _read(process.stdout.fileno(), process.stderr.fileno(), patience)
        finally:
            if not finished:
                _stop(process)
    lines = (line.strip() for line in err.decode(errors="replace").splitlines())
    kept = [line for line in lines if line and not _CHATTER.match(line) and "fsyncObjectFiles" not in line]
    said = " ".join(kept)[:1000] if finished else f"no answer in {patience:g} s."
    said = re.sub(r"(?<=://)[^/@\s]+@", "", said)
    return _Ran(process.returncode if finished else None, out.decode(errors="replace"), said)


def _read(out: int, err: int, patience: float) -> tuple[bool, bytes, bytes]:
    """Until stdout ends. A shared SSH connection can keep stderr open long after git has gone."""
    read, waiting = {out: b"", err: b""}, select.poll()
    for fd in read:
        waiting.register(fd, select.POLLIN)
    deadline, finished = time.monotonic() + max(LONGEST_SECONDS, patience), False
    while time.monotonic() < deadline and (
        ready := waiting.poll(0 if finished else min(patience, 86400) * 1000)
    ):
        for fd, _ in ready:
            if chunk := os.read(fd, 1 << 16):
                read[fd] = (read[fd] + chunk)[-(1 << 20) :]
            else:
                waiting.unregister(fd)
                finished = finished or fd == out
    return finished, read[out], read[err]


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Gently first, so that git removes its lock files."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        os.killpg(process.pid, signal.SIGKILL)
