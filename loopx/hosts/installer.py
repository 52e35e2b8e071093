"""Installing, checking and removing the files of a host's adapter, without losing the user's own."""

import os
import shutil
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo
from loopx.hosts import files
from loopx.hosts.edits import Edit, State
from loopx.hosts.files import Files
from loopx.hosts.surfaces import ADD_MCP, HOSTS, SCRATCH
from loopx.model.record import digest
from loopx.session import Session

KEPT = {
    "edited": "{} has your edits, so it was kept; --force overrides them.",
    "foreign": "{} is your own, so it was kept; move it aside to get LoopX's.",
}
SCRATCH_FILES = (
    "goal.txt",
    "plan.jsonl",
    "usage/" + "[0-9a-f]" * 24 + ".jsonl",
    "usage/.gitignore",
    *(f"{host}/{name}" for host in HOSTS for name in ("[0-9a-f]" * 24 + ".json", ".gitignore")),
)
CODEX_SANDBOX = (
    "Codex's sandbox makes .git read-only, so its shell can read the state and not write it. Writes go "
    "through the loopx MCP server; allow `loopx start-goal` and `loopx todo complete` outside the sandbox."
)


Action = Literal["show", "install", "uninstall"]


class FileStatus(TypedDict):
    path: str
    status: str  # a state; or after a change, created, updated, removed or kept


class Existing(NamedTuple):
    """A project's file as it is now. Its text is None if it does not exist."""

    text: str | None
    state: State
    newline: str = "\n"

    def encoded(self, text: str) -> bytes:
        return text.replace("\n", self.newline).encode()


class Plan:
    """What an action does to each wanted file. All are read and worked out before any is written."""

    def __init__(self, repo: Repo, root: str, wanted: Files, action: Action, force: bool = False) -> None:
        self.repo = repo
        self.root = root
        self.action = action
        self.force = force
        self.warnings: list[str] = []
        self.contents: dict[str, bytes | None] = {}  # by path; None deletes the file
        self._backups: dict[str, bytes | None] = {}
        self.statuses: list[FileStatus] = [
            {"path": path, "status": self._plan_file(path, edit)} for path, edit in wanted.items()
        ]

    def write(self) -> None:
        for path, content in self.contents.items():
            _write(self.root, path, content)
        for path, content in self._backups.items():
            if content is None:
                self._backup_path(path).unlink(missing_ok=True)
            else:
                local.write(str(self._backup_path(path)), os.fsdecode(content))
        if self.action == "uninstall":
            _drop_scratch(self.root)

    def _backup_path(self, path: str) -> Path:
        """Only a copy can tell an empty file of the user's from none, or give their layout back."""
        return Path(self.repo.git_dir, "loopx", "originals", digest(path))

    def _plan_file(self, path: str, edit: Edit) -> str:
        """Record the change to one file, and return its status."""
        existing = _inspect(self.root, path, edit)
        protected = existing.state == "foreign" or (existing.state == "edited" and not self.force)
        nothing_to_do = {"install": ("current",), "uninstall": ("absent", "foreign")}
        if self.action == "show" or existing.state in nothing_to_do[self.action]:
            return existing.state
        if protected:
            self.warnings.append(KEPT[existing.state].format(path))
            return "kept"
        if self.action == "install":
            return self._plan_install(path, edit, existing)
        self.contents[path] = _without_ours(edit, existing, self._backup_path(path))
        self._backups[path] = None
        return "removed"

    def _plan_install(self, path: str, edit: Edit, existing: Existing) -> str:
        try:
            self.contents[path] = existing.encoded(edit.put(existing.text))
        except ValueError as error:
            raise _unusable(path, f"cannot take LoopX's entry: {error}") from None
        if existing.text is None:
            self._backups[path] = None
            return "created"
        if existing.state == "absent":
            self._backups[path] = Path(self.root, path).read_bytes()
        return "updated"


def _without_ours(edit: Edit, existing: Existing, backup: Path) -> bytes | None:
    """The file without our part. If the user has not changed the rest, it is the backup, byte for byte."""
    rest = edit.remove(existing.text or "")
    with suppress(FileNotFoundError, ValueError):
        if edit.remove(edit.put(backup.read_text("utf-8-sig"))) == rest:
            return backup.read_bytes()
    if rest is None:
        return None
    return existing.encoded(rest)


def _inspect(root: str, path: str, edit: Edit) -> Existing:
    real = os.path.realpath(os.path.join(root, path))
    if not real.startswith(os.path.join(os.path.realpath(root), "")):
        raise _unusable(path, "is a link that leads out of the project")
    if not os.path.exists(real):
        return Existing(None, "absent")
    try:
        with open(real, encoding="utf-8-sig") as file:
            text = file.read()
            newline = "\n"
            if file.newlines == "\r\n":
                newline = "\r\n"
        return Existing(text, edit.state(text), newline)
    except UnicodeError:
        raise _unusable(path, "is not UTF-8") from None
    except ValueError as error:
        raise _unusable(path, f"cannot be read: {error}") from None


def _unusable(path: str, why: str) -> Refused:
    return Refused("unusable_settings", f"{path} {why}.", "Nothing was written. Fix it and try again.")


def _write(root: str, path: str, content: bytes | None) -> None:
    """Replace a file atomically, or delete it along with the folders that it leaves empty."""
    full = os.path.join(root, path)
    if content is None:
        os.remove(os.path.realpath(full))
        with suppress(OSError):  # at the first folder that holds something else
            for folder in Path(path).parents[:-1]:
                os.rmdir(os.path.join(root, folder))
        return
    real = os.path.realpath(full)
    aside = f"{real}.loopx-tmp"
    os.makedirs(os.path.dirname(real), exist_ok=True)
    with open(aside, "wb") as file:
        if os.path.exists(real):
            shutil.copymode(real, aside)
        file.write(content)
    os.replace(aside, real)


def _drop_scratch(root: str) -> None:
    """Delete our files in the scratch folder once the last adapter is gone. Other files there stay."""
    folder = os.path.join(root, SCRATCH)
    if installed(root) or os.path.islink(folder) or not os.path.isdir(folder):
        return
    for pattern in SCRATCH_FILES:
        for path in Path(folder).glob(pattern):
            if not path.parent.is_symlink():
                path.unlink()
    for name in (*HOSTS, "usage"):
        with suppress(OSError):
            os.rmdir(os.path.join(folder, name))
    if os.listdir(folder) == [".gitignore"]:
        shutil.rmtree(folder)


def installed(root: str) -> dict[str, Files]:
    """The adapters that have a file of their own in the project."""

    def is_ours(path: str, edit: Edit) -> bool:
        with suppress(Refused):
            return _inspect(root, path, edit).state not in ("absent", "foreign")
        return False

    present = {}
    for surface in HOSTS:
        adapter = files.adapter(surface)
        if any(is_ours(path, edit) for path, edit in adapter.items()):
            present[surface] = adapter
    return present


def missing_requirements(surface: str) -> list[str]:
    """What the adapter needs outside the project, and does not have."""
    host = HOSTS[surface]
    program = "loopx"
    if not host.hooked:  # only the plugins read LOOPX_BIN
        program = os.environ.get("LOOPX_BIN") or program
    missing = []
    if not shutil.which(program):
        missing.append(f"{host.title} will not find loopx: put it on PATH.")
    if host.hooked and not find_spec("mcp"):
        missing.append(f"The MCP server cannot start without the MCP SDK. {ADD_MCP}")
    return missing


def checkup(session: Session, fix: bool) -> tuple[str, str]:
    """For `doctor`: a status, and a sentence or two on each installed adapter."""
    root = session.repo.root
    present = installed(root)
    problems = []
    notes = []
    status = "ok"
    for surface, wanted in present.items():
        if fix:
            plan = Plan(session.repo, root, wanted, "install")
            plan.write()
            if plan.contents:
                status = "fixed"
        title = HOSTS[surface].title
        states = {path: _inspect(root, path, edit).state for path, edit in wanted.items()}
        stale = ", ".join(path for path, state in states.items() if state in ("absent", "outdated"))
        users_own = ", ".join(path for path, state in states.items() if state in ("edited", "foreign"))
        if stale:
            command = f"loopx slash-commands --install --surface {surface}"
            problems.append(f"{title}: {stale} missing or outdated; run `{command}`.")
        elif users_own:
            notes.append(f"{title} is installed, with your {users_own}.")
        else:
            notes.append(f"{title} is installed.")
        problems += missing_requirements(surface)
    if "codex" in present:
        notes.append(CODEX_SANDBOX)
    if problems:
        status = "warning"
    detail = " ".join([*dict.fromkeys(problems), *notes])
    return status, detail or "none installed; see `loopx slash-commands --help`"
