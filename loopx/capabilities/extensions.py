"""Extensions: packages found by entry point, enabled in one clone, and run in a process of their own."""

import json
import shlex
import sys
from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typing_extensions import TypedDict

from loopx import local
from loopx.capabilities.api import API_VERSION, TRANSITIONS, Capability, Provider, Setting, Transition, View
from loopx.capabilities.builtin import checked
from loopx.errors import Refused
from loopx.git import Repo, read_text
from loopx.model.values import MANY, Amount, Count, Line, Lines, Name, Text

GROUP = "loopx.extensions"
LOAD_SECONDS = 20
MOST_SECONDS = 600
MOST_BYTES = 1 << 20


class Package(NamedTuple):
    """What an installed distribution says of an extension, read without importing it."""

    extension_id: str
    distribution: str
    version: str
    summary: str
    target: str


class _Setting(TypedDict):
    name: Name
    help: Line
    default: Text | None


class _Capability(TypedDict):
    id: Name
    summary: Line
    settings: Annotated[tuple[_Setting, ...], MANY]
    every: Amount


class _Provider(TypedDict):
    id: Name
    capability: Name


class Manifest(TypedDict):
    api: Count
    timeout: Amount
    permissions: Lines
    capabilities: list[_Capability]
    providers: list[_Provider]


class Grant(TypedDict):
    """What an operator enabled. An upgrade gains no capability or permission until it is enabled again."""

    distribution: str
    version: str
    manifest: Manifest


def installed() -> dict[str, Package]:
    from importlib.metadata import entry_points

    found = (
        Package(
            each.name,
            each.dist.name,
            each.dist.version,
            str(each.dist.metadata.json.get("summary", "")),
            each.value,
        )
        for each in entry_points(group=GROUP)
        if each.dist
    )
    return {each.extension_id: each for each in sorted(found)}


def _path(repo: Repo) -> str:
    return local.clone_path(repo, "extensions.json")


def _grants(text: str | None) -> dict[str, Grant]:
    try:
        found: dict[str, Grant] = json.loads(text or "{}")
    except ValueError:
        hint = "Delete it, then enable the extensions again."
        raise Refused("bad_local_file", "Cannot read .git/loopx/extensions.json.", hint) from None
    return found


def grants(repo: Repo) -> dict[str, Grant]:
    return _grants(read_text(_path(repo)))


def set_grant(repo: Repo, extension_id: str, grant: Grant | None) -> None:
    def change(text: str) -> str:
        return json.dumps({key: each for key, each in {**_grants(text), extension_id: grant}.items() if each})

    local.update(_path(repo), change)


def package_of(extension_id: str, grant: Grant | None = None) -> Package:
    """With a grant, another distribution that took over the name does not count."""
    package = installed().get(extension_id)
    if package is None or (grant and grant["distribution"] != package.distribution):
        hint = "Install its package beside loopx, then enable it; see `loopx extension list`."
        raise Refused("extension_not_installed", f"The extension {extension_id} is not installed.", hint)
    return package


def describe(package: Package, root: str) -> Manifest:
    """Load the extension, and check what it declares."""
    said = _ask(package, root, LOAD_SECONDS, step="describe")
    manifest: Manifest = checked(Manifest, said, f"The extension {package.extension_id}")
    if manifest["api"] != API_VERSION:
        raise _fault(package, "incompatible", f"is for API {manifest['api']}, and this is API {API_VERSION}")
    if unknown := {*manifest["permissions"]} - {*TRANSITIONS}:
        raise _fault(package, "invalid", f"asks for a permission that does not exist: {min(unknown)}")
    return manifest


def parts(extension_id: str, grant: Grant) -> tuple[list[Capability], list[Provider]]:
    """Stand-ins for what the extension declared, whose functions call into its process."""

    def ask(step: str, part_id: str, view: View, seen: object = None) -> Any:
        plain = {**vars(view), "todos": [todo.given() for todo in view.todos]}
        seconds = min(grant["manifest"]["timeout"], MOST_SECONDS)
        return _ask(
            package_of(extension_id, grant), view.root, seconds, step=step, id=part_id, view=plain, seen=seen
        )

    def decide(capability_id: str, view: View, seen: object) -> Iterator[Transition]:
        for proposed in ask("decide", capability_id, view, seen):
            yield _transition(extension_id, grant, proposed)

    capabilities = [
        Capability(
            c["id"], c["summary"], partial(decide, c["id"]), [Setting(**s) for s in c["settings"]], c["every"]
        )
        for c in grant["manifest"]["capabilities"]
    ]
    providers = grant["manifest"]["providers"]
    return capabilities, [
        Provider(p["id"], p["capability"], partial(ask, "observe", p["id"])) for p in providers
    ]


def _transition(extension_id: str, grant: Grant, proposed: object) -> Transition:
    """A field that the kind does not have is refused, not dropped: the extension meant something by it."""
    values = dict(proposed) if isinstance(proposed, dict) else {}
    name = str(values.pop("kind", None))
    if name not in TRANSITIONS:
        problem = "something that is not a transition"
    elif name not in grant["manifest"]["permissions"]:
        problem = f"{name}, which is not among its permissions"
    elif extra := {*values} - {each.name for each in fields(TRANSITIONS[name])}:
        problem = f"{name} with a field that is not its to set: {min(extra)}"
    else:
        found: Transition = checked(TRANSITIONS[name], values, f"The proposed {name}")
        return found
    raise Refused("transition_refused", f"The extension {extension_id} proposed {problem}.", _HINT)


_HINT = "Nothing was changed. Fix or upgrade it, then enable it again; or use `loopx extension disable`."


def _fault(package: Package, code: str, what: str) -> Refused:
    return Refused(f"extension_{code}", f"The extension {package.extension_id} {what}.", _HINT)


def _ask(package: Package, root: str, seconds: float, **request: object) -> Any:
    from tempfile import TemporaryDirectory

    from loopx import shell

    with TemporaryDirectory() as folder:
        Path(folder, "request").write_text(json.dumps({"target": package.target, **request}))
        # -P keeps the project's own files off the import path.
        command = shlex.join([sys.executable, "-P", "-m", "loopx.capabilities.worker", folder])
        ran = shell.run(f"exec {command} >/dev/null 2>&1", root, seconds)
        answer = Path(folder, "answer")
        if ran.exit_code is None:
            raise _fault(package, "timeout", f"gave no answer in {seconds:g} s")
        if ran.exit_code or not answer.exists():
            raise _fault(package, "failed", f"ended without an answer (exit {ran.exit_code})")
        if answer.stat().st_size > MOST_BYTES:
            raise _fault(package, "failed", "answered with more than 1 MB")
        said = json.loads(answer.read_bytes())
    if "error" in said:
        raise _fault(package, "failed", f"raised {said['error'].rstrip('.')}")
    return said["answer"]
