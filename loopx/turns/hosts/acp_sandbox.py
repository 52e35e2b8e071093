"""A sandbox around a whole agent. It limits writing. The network stays open, for the agent's provider."""

import os
import shutil
import sys
from collections.abc import Sequence

from loopx.turns.hosts.base import query

# Services that would write for whoever connects to them, as a read-only file system does not prevent.
SERVICE_FOLDERS = ("/run/user", "/run/dbus", "/run/podman", "/run/containerd")
SERVICE_SOCKETS = ("/run/docker.sock",)


def obstacle() -> str | None:
    """Why the sandbox cannot run on this machine, and the cure."""
    if sys.platform != "darwin" and not shutil.which("bwrap"):
        return "needs bubblewrap: install it, as with `apt install bubblewrap`"
    if query(around(["true"], [], []), "/").exit_code != 0:
        return "cannot start: allow bubblewrap to create namespaces, or run LoopX outside any other sandbox"
    return None


def around(argv: Sequence[str], writable: Sequence[str], protected: Sequence[str]) -> list[str]:
    """A command that runs `argv`, able to write only in `writable`, less the paths in `protected`."""
    writable = [os.path.realpath(path) for path in writable]
    protected = [os.path.realpath(path) for path in protected]
    if sys.platform == "darwin":
        return [*_seatbelt(writable, protected), *argv]
    return [*_bubblewrap(writable, protected), "--", *argv]


def _bubblewrap(writable: list[str], protected: list[str]) -> list[str]:
    argv = ["bwrap", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
    argv += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for folder in filter(os.path.isdir, SERVICE_FOLDERS):
        argv += ["--tmpfs", folder]
    for socket in filter(os.path.exists, SERVICE_SOCKETS):
        argv += ["--ro-bind", os.devnull, os.path.realpath(socket)]
    for path in writable:
        argv += ["--bind", path, path]
    for path in protected:
        argv += ["--ro-bind-try", path, path]
    return argv


def _seatbelt(writable: list[str], protected: list[str]) -> list[str]:
    """The last rule that matches decides. Paths are parameters, so they need no quoting."""
    argv = ["/usr/bin/sandbox-exec"]
    rules = ["(version 1)", "(allow default)", "(deny file-write*)", '(allow file-write* (subpath "/dev"))']
    for verdict, paths in (("allow", writable), ("deny", protected)):
        for number, path in enumerate(paths):
            argv += ["-D", f"{verdict}{number}={path}"]
            rules.append(f'({verdict} file-write* (subpath (param "{verdict}{number}")))')
    return [*argv, "-p", "\n".join(rules)]
