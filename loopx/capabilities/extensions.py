"""Extensions: packages found by entry point, enabled in one clone, and run in a process of their own."""

import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NotRequired

from typing_extensions import TypedDict

import loopx
from loopx import local
from loopx.capabilities.api import (
    API_VERSION,
    TRANSITIONS,
    Capability,
    ChatMessage,
    Notice,
    Provider,
    Setting,
    Transition,
    View,
)
from loopx.capabilities.builtin import checked
from loopx.errors import Refused
from loopx.git import Repo, read_text
from loopx.model.values import MANY, Amount, Count, Line, Lines, Name, Text

GROUP = "loopx.extensions"
LOAD_SECONDS = 20
MAX_SECONDS = 600
MAX_BYTES = 1 << 20
NOTICES_PER_CALL = 10
_HINT = "Nothing was changed. Fix or upgrade it, then enable it again; or use `loopx extension disable`."


class Package(NamedTuple):
    """What an installed distribution says of an extension, read without importing it."""

    extension_id: str
    distribution: str
    version: str
    summary: str
    target: str


LARK = Package("lark", "loopx-git", loopx.__version__, "A chat in Lark or Feishu", "loopx.lark:extension")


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


class _Channel(TypedDict):
    scheme: Name
    name: Line


class _Sent(TypedDict):
    message_ids: list[Line]
    error: Text | None


class Manifest(TypedDict):
    api: Count
    timeout: Amount
    permissions: Lines
    capabilities: list[_Capability]
    providers: list[_Provider]
    channels: NotRequired[list[_Channel]]


class Grant(TypedDict):
    """What an operator enabled. An upgrade gains no capability or permission until it is enabled again."""

    distribution: str
    version: str
    manifest: Manifest


def installed() -> dict[str, Package]:
    """The installed extensions, by id."""
    from importlib.metadata import entry_points

    packages = []
    if find_spec("lark_oapi"):  # the extension comes with loopx, and its SDK with the extra `lark`
        packages.append(LARK)
    for entry in entry_points(group=GROUP):
        if entry.dist:
            summary = str(entry.dist.metadata.json.get("summary", ""))
            packages.append(Package(entry.name, entry.dist.name, entry.dist.version, summary, entry.value))
    return {package.extension_id: package for package in sorted(packages)}


def _path(repo: Repo) -> str:
    return local.clone_path(repo, "extensions.json")


def _parse_grants(text: str | None) -> dict[str, Grant]:
    try:
        parsed: dict[str, Grant] = json.loads(text or "{}")
    except ValueError:
        hint = "Delete it, then enable the extensions again."
        raise Refused("bad_local_file", "Cannot read .git/loopx/extensions.json.", hint) from None
    return parsed


def grants(repo: Repo) -> dict[str, Grant]:
    """The extensions that are enabled in this clone, by id."""
    return _parse_grants(read_text(_path(repo)))


def set_grant(repo: Repo, extension_id: str, grant: Grant | None) -> None:
    """Enable an extension with this grant, or disable it with None."""

    def change(text: str) -> str:
        updated = {**_parse_grants(text), extension_id: grant}
        return json.dumps({name: granted for name, granted in updated.items() if granted})

    local.update(_path(repo), change)


def package_of(extension_id: str, grant: Grant | None = None) -> Package:
    """An extension's installed package. With a grant, it must be the distribution that was enabled."""
    package = installed().get(extension_id)
    if package is None or (grant and grant["distribution"] != package.distribution):
        hint = "Install its package beside loopx, then enable it; see `loopx extension list`."
        if extension_id == LARK.extension_id:
            hint = "Add Lark's SDK beside loopx, as in `pipx inject loopx-git lark-oapi`, or with its pip."
        raise Refused("extension_not_installed", f"The extension {extension_id} is not installed.", hint)
    return package


def describe(package: Package, root: str) -> Manifest:
    """Load the extension, and check what it declares."""
    reply = _ask(package, root, LOAD_SECONDS, step="describe")
    manifest: Manifest = checked(Manifest, reply, f"The extension {package.extension_id}")
    if manifest["api"] != API_VERSION:
        raise _fault(package, "incompatible", f"is for API {manifest['api']}, and this is API {API_VERSION}")
    unknown = set(manifest["permissions"]) - set(TRANSITIONS)
    if unknown:
        raise _fault(package, "invalid", f"asks for a permission that does not exist: {min(unknown)}")
    return manifest


def parts(extension_id: str, grant: Grant) -> tuple[list[Capability], list[Provider]]:
    """Stand-ins for what the extension declared, whose functions call into its process."""

    def ask(step: str, part_id: str, view: View, seen: object = None) -> Any:
        plain = {**vars(view), "todos": [todo.given() for todo in view.todos]}
        seconds = min(grant["manifest"]["timeout"], MAX_SECONDS)
        return _ask(
            package_of(extension_id, grant), view.root, seconds, step=step, id=part_id, view=plain, seen=seen
        )

    def decide(capability_id: str, view: View, seen: object) -> Iterator[Transition]:
        for proposed in ask("decide", capability_id, view, seen):
            yield _transition(extension_id, grant, proposed)

    capabilities = []
    for declared in grant["manifest"]["capabilities"]:
        settings = [Setting(**setting) for setting in declared["settings"]]
        name = declared["id"]
        capabilities.append(
            Capability(name, declared["summary"], partial(decide, name), settings, declared["every"])
        )
    providers = [
        Provider(provider["id"], provider["capability"], partial(ask, "observe", provider["id"]))
        for provider in grant["manifest"]["providers"]
    ]
    return capabilities, providers


class RemoteChannel:
    """A stand-in for an extension's `Channel`, whose methods call into its process."""

    def __init__(self, package: Package, grant: Grant, declared: _Channel, root: str) -> None:
        self.name = declared["name"]
        self._package = package
        seconds = min(grant["manifest"]["timeout"], MAX_SECONDS)
        self._ask = partial(_ask, package, root, seconds, id=declared["scheme"])

    def check(self, url: str) -> None:
        self._ask(step="check", url=url)

    def send(self, url: str, notices: Sequence[Notice]) -> Iterator[str]:
        """Yield the id of each message that was sent, and then raise the failure if there was one."""
        for start in range(0, len(notices), NOTICES_PER_CALL):
            batch = [asdict(notice) for notice in notices[start : start + NOTICES_PER_CALL]]
            sent: _Sent = checked(_Sent, self._ask(step="send", url=url, notices=batch), "What it sent")
            yield from sent["message_ids"]
            if sent["error"]:
                raise _fault(self._package, "failed", f"raised {sent['error'].rstrip('.')}")

    def receive(self, url: str, since: str) -> list[ChatMessage]:
        """The messages, oldest first."""
        reply = self._ask(step="receive", url=url, since=since)
        messages: list[ChatMessage] = checked(list[ChatMessage], reply, "What it received")
        return sorted(messages, key=lambda message: message.sent_at)


def channel(repo: Repo, scheme: str) -> RemoteChannel | None:
    """The channel for URLs of this scheme, if an extension that is enabled here declared one."""
    for extension_id, grant in grants(repo).items():
        for declared in grant["manifest"].get("channels", ()):
            if declared["scheme"] == scheme:
                return RemoteChannel(package_of(extension_id, grant), grant, declared, repo.root)
    return None


def _transition(extension_id: str, grant: Grant, proposed: object) -> Transition:
    """Check what an extension proposed against its grant, and make a transition of it."""

    def refusal(what: str) -> Refused:
        return Refused("transition_refused", f"The extension {extension_id} proposed {what}.", _HINT)

    if not isinstance(proposed, dict) or str(proposed.get("kind")) not in TRANSITIONS:
        raise refusal("something that is not a transition")
    values = dict(proposed)
    name = values.pop("kind")
    if name not in grant["manifest"]["permissions"]:
        raise refusal(f"{name}, which is not among its permissions")
    # An unknown field is refused, not dropped: the extension meant something by it.
    unknown = set(values) - {field.name for field in fields(TRANSITIONS[name])}
    if unknown:
        raise refusal(f"{name} with a field that is not its to set: {min(unknown)}")
    transition: Transition = checked(TRANSITIONS[name], values, f"The proposed {name}")
    return transition


def _fault(package: Package, code: str, what: str) -> Refused:
    return Refused(f"extension_{code}", f"The extension {package.extension_id} {what}.", _HINT)


def _ask(package: Package, root: str, seconds: float, **request: object) -> Any:
    """Run one step of an extension in a worker process, and return its answer."""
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
        if answer.stat().st_size > MAX_BYTES:
            raise _fault(package, "failed", "answered with more than 1 MB")
        reply = json.loads(answer.read_bytes())
    if "error" in reply:
        raise _fault(package, "failed", f"raised {reply['error'].rstrip('.')}")
    return reply["answer"]
