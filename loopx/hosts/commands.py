"""`slash-commands` and `workflow-skills`: install, show and remove a host's files."""

import os
import shutil
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx import local
from loopx.errors import Refused, UsageError
from loopx.hosts import files, surfaces
from loopx.hosts.edits import Edit, State
from loopx.hosts.files import Files
from loopx.hosts.surfaces import ADD_MCP, HOSTS, SCRATCH, Installable
from loopx.kernel.operation import option, request, runs
from loopx.model.record import digest
from loopx.model.values import FilePath
from loopx.session import Session

KEPT = {
    "edited": "{} has your edits, so it was kept; --force overrides them.",
    "foreign": "{} is your own, so it was kept; move it aside to get LoopX's.",
}
SCRATCH_FILES = (
    "goal.txt",
    "plan.jsonl",
    *(f"{host}/{name}" for host in HOSTS for name in ("[0-9a-f]" * 24 + ".json", ".gitignore")),
)
CODEX_SANDBOX = (
    "Codex's sandbox makes .git read-only, so its shell can read the state and not write it. Writes go "
    "through the loopx MCP server; allow `loopx start-goal` and `loopx todo complete` outside the sandbox."
)


@request
class Install:
    install: bool = option("Add the files, or bring them up to date.", default=False)
    uninstall: bool = option("Take them out again.", default=False)
    surface: Installable | None = option("The host.", default=None)
    force: bool = option("Also replace or remove LoopX's files that you have edited.", default=False)
    preview: bool = option("Say what would happen, and write nothing.", default=False, flag="--dry-run")


@request
class InstallAdapter(Install):
    pi_project: FilePath | None = option("For Pi, the folder that it starts in.", default=None)


class Row(TypedDict):
    path: str
    status: str  # a state; or after a change, created, updated, removed or kept


class Installed(TypedDict):
    changed: bool | None  # None when it only looked
    dry_run: bool
    files: list[Row]
    next_step: str | None
    warnings: list[str]


class Found(NamedTuple):
    text: str | None
    state: State
    newline: str = "\n"

    def encoded(self, text: str) -> bytes:
        return text.replace("\n", self.newline).encode()


@runs("slash-commands")
def slash_commands(session: Session, request: InstallAdapter) -> Installed:
    """Install /loopx and its loop in a host, or remove it. With neither, show what is installed."""
    surface = request.surface or ("pi" if request.pi_project else None)
    if request.pi_project and (surface != "pi" or not os.path.isdir(request.pi_project)):
        raise UsageError("invalid_usage", "--pi-project takes a folder, for Pi alone.", "Check the options.")
    root = request.pi_project or session.repo.root
    if surface is None:
        if request.install:
            raise UsageError("invalid_usage", "Which host?", f"Add --surface {'|'.join(HOSTS)}.")
        present = installed(root)
        return _apply(
            session, root, {path: edit for each in present.values() for path, edit in each.items()}, request
        )
    result = _apply(session, root, files.adapter(surface), request)
    if request.install:
        result["next_step"] = HOSTS[surface].next_step
        result["warnings"] += _lacking(surface)
        if not request.preview:
            surfaces.scratch(root)
    return result


@runs("workflow-skills")
def workflow_skills(session: Session, request: Install) -> Installed:
    """Install the skills that teach an agent to plan and take turns, for one host or for all."""
    wanted = files.skills(*[request.surface] if request.surface else HOSTS)
    return _apply(session, session.repo.root, wanted, request)


def _apply(session: Session, root: str, wanted: Files, request: Install) -> Installed:
    """Every file is read and its change worked out before any is written."""
    if request.install and request.uninstall:
        raise UsageError("invalid_usage", "--install and --uninstall contradict each other.", "Drop one.")
    rows: list[Row] = []
    warnings = []
    changes: list[tuple[str, bytes | None]] = []
    originals: dict[str, bytes | None] = {}
    for path, edit in wanted.items():
        found = _find(root, path, edit)
        # Only a copy can tell an empty file of the user's from none, or give their layout back.
        original = os.path.join(session.repo.git_dir, "loopx", "originals", digest(path))
        status: str = found.state
        if found.state == "foreign" or (found.state == "edited" and not request.force):
            if request.install or (request.uninstall and found.state == "edited"):
                status = "kept"
                warnings.append(KEPT[found.state].format(path))
        elif request.install and found.state != "current":
            status = "created" if found.text is None else "updated"
            try:
                changes.append((path, found.encoded(edit.put(found.text))))
            except ValueError as error:
                raise _unusable(path, f"cannot take LoopX's entry: {error}") from None
            if found.state == "absent":
                originals[original] = None if found.text is None else Path(root, path).read_bytes()
        elif request.uninstall and found.state != "absent":
            status = "removed"
            changes.append((path, _removed(edit, found, original)))
            originals[original] = None
        rows.append({"path": path, "status": status})
    if not request.preview:
        for change in changes:
            _write(root, *change)
        for original, content in originals.items():
            if content is None:
                Path(original).unlink(missing_ok=True)
            else:
                local.write(original, os.fsdecode(content))
        if request.uninstall:
            _drop_scratch(root)
    changed = bool(changes) and not request.preview if request.install or request.uninstall else None
    return Installed(changed=changed, dry_run=request.preview, files=rows, next_step=None, warnings=warnings)


def _removed(edit: Edit, found: Found, original: str) -> bytes | None:
    """The file without ours: the very one that the install found, unless the user has changed it since."""
    rest = edit.remove(found.text or "")
    with suppress(FileNotFoundError, ValueError):
        if edit.remove(edit.put(Path(original).read_text("utf-8-sig"))) == rest:
            return Path(original).read_bytes()
    return None if rest is None else found.encoded(rest)


def _find(root: str, path: str, edit: Edit) -> Found:
    real = os.path.realpath(os.path.join(root, path))
    if not real.startswith(os.path.join(os.path.realpath(root), "")):
        raise _unusable(path, "is a link that leads out of the project")
    if not os.path.exists(real):
        return Found(None, "absent")
    try:
        with open(real, encoding="utf-8-sig") as file:
            text = file.read()
            return Found(text, edit.state(text), "\r\n" if file.newlines == "\r\n" else "\n")
    except UnicodeError:
        raise _unusable(path, "is not UTF-8") from None
    except ValueError as error:
        raise _unusable(path, f"cannot be read: {error}") from None


def _unusable(path: str, why: str) -> Refused:
    return Refused("unusable_settings", f"{path} {why}.", "Nothing was written. Fix it and try again.")


def _write(root: str, path: str, content: bytes | None) -> None:
    full = os.path.join(root, path)
    if content is None:
        os.remove(os.path.realpath(full))
        with suppress(OSError):  # at the first folder that holds something else
            while path := os.path.dirname(path):
                os.rmdir(os.path.join(root, path))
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
    """Bindings and drafts go with the last adapter. Anything else in that folder is not ours."""
    folder = os.path.join(root, SCRATCH)
    if installed(root) or os.path.islink(folder) or not os.path.isdir(folder):
        return
    for path in (path for pattern in SCRATCH_FILES for path in Path(folder).glob(pattern)):
        if not path.parent.is_symlink():
            path.unlink()
    for name in HOSTS:
        with suppress(OSError):
            os.rmdir(os.path.join(folder, name))
    if os.listdir(folder) == [".gitignore"]:
        shutil.rmtree(folder)


def installed(root: str) -> dict[str, Files]:
    """The adapters that have a file of their own in the project."""

    def is_ours(path: str, edit: Edit) -> bool:
        with suppress(Refused):
            return _find(root, path, edit).state not in ("absent", "foreign")
        return False

    adapters = {surface: files.adapter(surface) for surface in HOSTS}
    return {surface: each for surface, each in adapters.items() if any(map(is_ours, each, each.values()))}


def _lacking(surface: str) -> list[str]:
    """What the adapter needs outside the project, and does not have."""
    hooked, title = HOSTS[surface].hooked, HOSTS[surface].title
    program = "loopx" if hooked else os.environ.get("LOOPX_BIN") or "loopx"
    lacking = [] if shutil.which(program) else [f"{title} will not find loopx: put it on PATH."]
    if hooked and not find_spec("mcp"):
        lacking.append(f"The MCP server cannot start without the MCP SDK. {ADD_MCP}")
    return lacking


def checkup(session: Session, fix: bool) -> tuple[str, str]:
    """For `doctor`: a status, and a sentence or two on each installed adapter."""
    root = session.repo.root
    present = installed(root)
    problems, notes, fixed = [], [], False
    for surface, wanted in present.items():
        if fix:
            fixed |= bool(_apply(session, root, wanted, Install(install=True))["changed"])
        states = {path: _find(root, path, edit).state for path, edit in wanted.items()}
        if stale := [path for path, state in states.items() if state in ("absent", "outdated")]:
            problems.append(
                f"{HOSTS[surface].title}: {', '.join(stale)} missing or outdated; "
                f"run `loopx slash-commands --install --surface {surface}`."
            )
        else:
            own = ", ".join(path for path, state in states.items() if state != "current")
            notes.append(f"{HOSTS[surface].title} is installed" + (f", with your {own}." if own else "."))
        problems += _lacking(surface)
    if "codex" in present:
        notes.append(CODEX_SANDBOX)
    detail = (
        " ".join([*dict.fromkeys(problems), *notes]) or "none installed; see `loopx slash-commands --help`"
    )
    return "warning" if problems else "fixed" if fixed else "ok", detail
