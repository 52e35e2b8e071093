"""systemd's user manager and launchd: the file that each reads, and the commands that drive it."""

import os
import plistlib
import re
import subprocess
import sys
import time
from contextlib import suppress
from typing import Protocol

from loopx import local
from loopx.errors import Unavailable
from loopx.git.borrowing import delete
from loopx.services.records import Service

RESTART_SECONDS = 60
STOP_SECONDS = 120  # for a run to end its hosts and record their cost
INTERRUPTED = 130
NO_MANAGER = "Where there is no service manager, as in a container, start `loopx run` under its supervisor."


class Manager(Protocol):
    def path(self, service: Service) -> str: ...

    def text(self, service: Service) -> str: ...

    def start(self, service: Service) -> None:
        """Start it now, and whenever the manager starts."""

    def stop(self, service: Service) -> None:
        """Wait for it to end, and keep it from starting again."""

    def state(self, service: Service) -> str:
        """`running`, `restarting`, `stopped` or `unknown`."""

    def outlast_logout(self, arrange: bool) -> str | None:
        """What keeps the services from running while the user is logged out, if anything does."""


def current() -> Manager:
    if sys.platform == "darwin":
        return Launchd()
    return Systemd()


def install(manager: Manager, service: Service) -> None:
    service.save()
    service.record_outcome("")
    local.write(manager.path(service), manager.text(service), mode=0o644)
    manager.start(service)


def uninstall(manager: Manager, service: Service) -> None:
    if manager.state(service) != "unknown":  # or no manager answers, and so none is running it
        manager.stop(service)
    with suppress(FileNotFoundError):
        os.remove(manager.path(service))
    delete(service.folder)


def command(service: Service) -> list[str]:
    # -P keeps the working folder off the import path.
    return [sys.executable, "-P", "-m", "loopx", "service", "exec", service.path]


def _ask(*argv: str) -> str | None:
    """What a program prints, or None if it fails."""
    with suppress(Unavailable):
        return _call(*argv)
    return None


def _call(*argv: str) -> str:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=STOP_SECONDS + 30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable("service_failed", f"Could not run {argv[0]}: {error}.", NO_MANAGER) from None
    if done.returncode:
        hint = f"Log in as this user directly, not through su or sudo. {NO_MANAGER}"
        raise Unavailable("service_failed", f"{argv[0]} failed: {done.stderr.strip()}", hint)
    return done.stdout.strip()


class Systemd:
    def path(self, service: Service) -> str:
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        return os.path.join(config, "systemd", "user", self._unit(service))

    def _unit(self, service: Service) -> str:
        return f"{service.name}.service"

    def text(self, service: Service) -> str:
        # systemd refuses a program whose own path has a quote or a backslash, so sh starts it.
        argv = ["-c", 'exec "$@"', "sh", *command(service)]
        lines = [
            "[Unit]",
            f"Description=LoopX: {service.summary}".replace("%", "%%"),
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            f"ExecStart=/bin/sh {' '.join(map(_quoted, argv))}",
            "Restart=on-failure",
            f"RestartSec={RESTART_SECONDS}",
            f"SuccessExitStatus={INTERRUPTED}",
            "KillMode=mixed",  # only loopx gets the first signal, and it ends the hosts
            f"TimeoutStopSec={STOP_SECONDS}",
            "OOMPolicy=continue",  # a validator that runs out of memory fails alone
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join(lines) + "\n"

    def start(self, service: Service) -> None:
        _call("systemctl", "--user", "daemon-reload")
        _call("systemctl", "--user", "enable", "--now", self._unit(service))

    def stop(self, service: Service) -> None:
        _call("systemctl", "--user", "stop", self._unit(service))
        _ask("systemctl", "--user", "disable", self._unit(service))  # which fails if its file is gone

    def state(self, service: Service) -> str:
        shown = _ask("systemctl", "--user", "show", "--property=LoadState,ActiveState", self._unit(service))
        values = dict(re.findall(r"(\w+)=(\S+)", shown or ""))
        live = {"active": "running", "deactivating": "running", "activating": "restarting"}
        if values.get("ActiveState") in live:
            return live[values["ActiveState"]]
        if values.get("LoadState") == "loaded":
            return "stopped"
        return "unknown"

    def outlast_logout(self, arrange: bool) -> str | None:
        user = str(os.getuid())
        if _ask("loginctl", "show-user", user, "--property=Linger", "--value") == "yes":
            return None
        if arrange and _ask("loginctl", "--no-ask-password", "enable-linger", user) is not None:
            return None
        return f"The services stop when you log out. To keep them: sudo loginctl enable-linger {user}"


def _quoted(word: str) -> str:
    """A word of a command line, in which systemd expands no specifier, variable or escape."""
    word = word.replace("%", "%%").replace("$", "$$")
    escaped = re.sub(r'[\\"\x00-\x1f\x7f]', lambda match: f"\\x{ord(match[0]):02x}", word)
    return f'"{escaped}"'


class Launchd:
    def __init__(self) -> None:
        self.domain = f"gui/{os.getuid()}"

    def path(self, service: Service) -> str:
        return os.path.expanduser(f"~/Library/LaunchAgents/{service.name}.plist")

    def text(self, service: Service) -> str:
        agent = {
            "Label": service.name,
            "ProgramArguments": command(service),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": RESTART_SECONDS,
            "ExitTimeOut": STOP_SECONDS,
            "ProcessType": "Interactive",  # any other type has its CPU and I/O throttled
        }
        return plistlib.dumps(agent).decode()

    def start(self, service: Service) -> None:
        _call("launchctl", "bootstrap", self.domain, self.path(service))

    def stop(self, service: Service) -> None:
        _ask("launchctl", "bootout", f"{self.domain}/{service.name}")  # it may return before the job ends
        deadline = time.monotonic() + STOP_SECONDS + 10
        while self.state(service) != "unknown":
            if time.monotonic() > deadline:
                message = f"launchd did not stop {service.name}."
                raise Unavailable("service_failed", message, "See `launchctl list`, then try again.")
            time.sleep(0.2)

    def state(self, service: Service) -> str:
        shown = _ask("launchctl", "print", f"{self.domain}/{service.name}")
        if shown is None:
            return "unknown"
        if re.search(r"^\s*state = running", shown, re.MULTILINE):
            return "running"
        if re.search(r"^\s*last exit code = [1-9]", shown, re.MULTILINE):
            return "restarting"
        return "stopped"

    def outlast_logout(self, arrange: bool) -> str | None:
        return "macOS runs these only while you are logged in and awake. Lock the screen, and prevent sleep."
