"""What a service runs. The record holds the shell's environment, so it is private, and the unit is not."""

import json
import os
import re
from dataclasses import asdict, dataclass
from glob import escape, glob
from typing import Any, Literal

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo, read_text
from loopx.git.repo import neutral_env
from loopx.host_markers import HOST_MARKERS
from loopx.model.record import digest

FILE = "service.json"
Kind = Literal["run", "dashboard"]
# These belong to one terminal, one login or one agent's turn.
PASSING = re.compile(
    r"_|PWD|OLDPWD|SHLVL|TERM.*|COLORTERM|COLUMNS|LINES|TMUX.*|STY|GPG_TTY|SSH_(TTY|CLIENT|CONNECTION)"
    r"|(WAYLAND_)?DISPLAY|XAUTHORITY|XDG_SESSION_.*|INVOCATION_ID|JOURNAL_STREAM|NOTIFY_SOCKET|XPC_.*"
    r"|LOOPX_(AGENT_ID|GOAL_ID|RELAY)|CLAUDE_CODE_SESSION_ID"
)
PATHS_OF_A_LOGIN = ("TMPDIR", "SSH_AUTH_SOCK")


@dataclass(kw_only=True, repr=False)
class Service:
    name: str
    kind: Kind
    checkout: str
    git_folder: str
    goal_id: str | None = None  # of a run, unless it is of all goals
    options: dict[str, Any]  # the fields of `run` or of `serve`
    summary: str
    installed_at: str
    environment: dict[str, str]

    @property
    def folder(self) -> str:
        return os.path.abspath(local.user_path("services", self.name))

    @property
    def path(self) -> str:
        return os.path.join(self.folder, FILE)

    @property
    def log(self) -> str:
        return os.path.join(self.folder, "log")

    @property
    def outcome(self) -> str | None:
        """How its run last ended."""
        return read_text(os.path.join(self.folder, "outcome")) or None

    def record_outcome(self, text: str) -> None:
        local.write(os.path.join(self.folder, "outcome"), text)

    def save(self) -> None:
        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        local.write(self.path, json.dumps(asdict(self)))


def name_for(repo: Repo, *parts: str) -> str:
    """A name that suits systemd and launchd, and differs between clones."""
    project = re.sub(r"[^A-Za-z0-9]+", "-", os.path.basename(repo.main_checkout)).strip("-")[:30]
    return "-".join(filter(None, ("loopx", project, digest(repo.common_dir, size=6), *parts)))


def load(path: str) -> Service:
    try:
        return Service(**json.loads(read_text(path) or ""))
    except (ValueError, TypeError):
        message = f"Cannot read the record of the service {os.path.basename(os.path.dirname(path))}."
        hint = "Delete its folder in LOOPX_HOME/services, then use `loopx service install`."
        raise Refused("bad_local_file", message, hint) from None


def listed(repo: Repo) -> list[Service]:
    """This clone's services, and those left by a clone that has been moved or deleted."""
    paths = sorted(glob(f"{escape(local.user_path('services'))}/*/{FILE}"))
    services = map(load, paths)
    return [each for each in services if each.git_folder == repo.common_dir or is_orphan(each)]


def is_orphan(service: Service) -> bool:
    return not os.path.isdir(service.git_folder)


def capture_environment() -> dict[str, str]:
    """A service manager's own has no PATH to the hosts, and none of their keys."""
    return {
        name: value
        for name, value in neutral_env().items()
        if name not in HOST_MARKERS and not PASSING.fullmatch(name)
    }


def restore_environment(service: Service) -> None:
    saved = dict(service.environment)
    for name in PATHS_OF_A_LOGIN:
        if name in saved and not os.path.exists(saved[name]):
            del saved[name]
    os.environ.update(saved)
