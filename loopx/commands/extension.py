"""`extension`: which installed packages may run in this clone. Nothing here is shared state."""

import json
from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.capabilities import extensions
from loopx.capabilities.extensions import Grant, Package
from loopx.capabilities.registry import CapabilityRegistry
from loopx.commands.capability import on_or_off
from loopx.errors import LoopxError, Refused
from loopx.kernel.operation import Counted, Listing, argument, request, runs
from loopx.model.values import Line, clip
from loopx.session import Session
from loopx.text import Result, fields, paint, renders, table


class ExtensionSummary(TypedDict):
    extension_id: str
    distribution: str | None
    version: str | None
    summary: str | None
    installed: bool
    enabled: bool
    permissions: list[str]
    capabilities: list[str]
    providers: list[str]
    channels: list[str]  # the schemes of the URLs that `notify add` takes for it


class Listed(Counted):
    extensions: list[ExtensionSummary]


class Switched(TypedDict):
    changed: bool
    extension: ExtensionSummary


def _summary(extension_id: str, package: Package | None, grant: Grant | None) -> ExtensionSummary:
    summary: ExtensionSummary = {
        "extension_id": extension_id,
        "distribution": None,
        "version": None,
        "summary": None,
        "installed": package is not None,
        "enabled": grant is not None,
        "permissions": [],
        "capabilities": [],
        "providers": [],
        "channels": [],
    }
    if package:
        summary["distribution"] = package.distribution
        summary["version"] = package.version
        summary["summary"] = package.summary
    if grant:
        manifest = grant["manifest"]
        summary["permissions"] = list(manifest["permissions"])
        summary["capabilities"] = [capability["id"] for capability in manifest["capabilities"]]
        summary["providers"] = [provider["id"] for provider in manifest["providers"]]
        summary["channels"] = [channel["scheme"] for channel in manifest.get("channels", ())]
    return summary


@runs("extension list")
def list_extensions(session: Session, request: Listing) -> Listed:
    """List the installed extensions, without running any of their code."""
    packages = extensions.installed()
    grants = extensions.grants(session.repo)
    summaries = [
        _summary(name, packages.get(name), grants.get(name)) for name in sorted({*packages, *grants})
    ]
    return {"extensions": list(request.cut(summaries)), **request.counted(len(summaries))}


@renders("extension list")
def render_list(result: Result) -> Iterator[str]:
    if not result["extensions"]:
        yield "No extension is installed. One is a Python package with a `loopx.extensions` entry point."
    rows = []
    for extension in result["extensions"]:
        name = paint(extension["extension_id"], "cyan")
        version = extension["version"] or "not installed"
        rows.append((name, on_or_off(extension["enabled"]), version, extension["summary"]))
    yield from table(rows)


@request
class ExtensionRef:
    extension_id: Line = argument("The extension.", label="ID")


def _require_shell(session: Session) -> None:
    if session.confined:
        raise Refused("confined", "An extension does not run through this door.", "Do this from a shell.")


def _grant(session: Session, package: Package) -> Grant:
    """Load the package, and record what it declares now."""
    manifest = extensions.describe(package, session.repo.root)
    return {"distribution": package.distribution, "version": package.version, "manifest": manifest}


@runs("extension enable")
def enable(session: Session, request: ExtensionRef) -> Switched:
    """Let an installed extension run in this clone, with the permissions that it declares."""
    session.actor.require_operator("enable an extension")
    _require_shell(session)
    name = request.extension_id
    before = extensions.grants(session.repo)
    package = extensions.package_of(name)
    grant = _grant(session, package)
    CapabilityRegistry({**before, name: grant})  # refuses a name that is taken
    extensions.set_grant(session.repo, name, grant)
    return {"changed": extensions.grants(session.repo) != before, "extension": _summary(name, package, grant)}


@runs("extension disable")
def disable(session: Session, request: ExtensionRef) -> Switched:
    """Stop an extension from running in this clone."""
    session.actor.require_operator("disable an extension")
    name = request.extension_id
    enabled = name in extensions.grants(session.repo)
    if enabled:
        package = extensions.installed().get(name)  # it may have been uninstalled since
    else:
        package = extensions.package_of(name)
    extensions.set_grant(session.repo, name, None)
    return {"changed": enabled, "extension": _summary(name, package, None)}


@renders("extension enable", "extension disable")
def render_switched(result: Result) -> Iterator[str]:
    extension = result["extension"]
    yield f"{paint(extension['extension_id'], 'cyan')}  {on_or_off(extension['enabled'])} in this clone"
    yield from fields(
        {key: extension[key] for key in ("permissions", "capabilities", "providers", "channels")}, indent="  "
    )
    if extension["capabilities"]:
        yield paint(f"Next: loopx capability enable {extension['capabilities'][0]}", "dim")
    elif extension["channels"]:
        yield paint(f"Next: loopx notify add {extension['channels'][0]}://...", "dim")


@request
class Examine:
    extension_id: Line | None = argument(
        "The extension; all enabled ones unless given.", default=None, label="ID"
    )


class Finding(TypedDict):
    extension_id: str
    healthy: bool
    message: str
    hint: str | None


class Examined(TypedDict):
    healthy: bool
    extensions: list[Finding]


@runs("extension doctor", exit_code=lambda _, result: int(not result["healthy"]))
def doctor(session: Session, request: Examine) -> Examined:
    """Check that each enabled extension is installed, loads, and asks for what it was granted."""
    _require_shell(session)
    grants = extensions.grants(session.repo)
    findings: list[Finding] = []
    names = sorted(grants)
    if request.extension_id:
        names = [request.extension_id]
    for name in names:
        try:
            _examine(session, name, grants.get(name))
            findings.append({"extension_id": name, "healthy": True, "message": "It loads.", "hint": None})
        except LoopxError as error:
            message = clip(session.safe(error).message, 500)
            findings.append({"extension_id": name, "healthy": False, "message": message, "hint": error.hint})
    return {"healthy": all(finding["healthy"] for finding in findings), "extensions": findings}


def _examine(session: Session, name: str, grant: Grant | None) -> None:
    """Raise an error that says what is wrong with the extension, if anything is."""
    package = extensions.package_of(name, grant)
    hint = f"An operator can run: loopx extension enable {name}"
    if grant is None:
        raise Refused("extension_disabled", "It is not enabled, so it was not loaded.", hint)
    if json.dumps(_grant(session, package)["manifest"]) != json.dumps(grant["manifest"]):
        raise Refused("extension_changed", "What it declares has changed since it was enabled.", hint)


@renders("extension doctor")
def render_examined(result: Result) -> Iterator[str]:
    if not result["extensions"]:
        yield "No extension is enabled."
    for finding in result["extensions"]:
        mark = paint("failed", "red")
        if finding["healthy"]:
            mark = paint("ok", "green")
        yield f"{paint(finding['extension_id'], 'cyan')}  {mark}  {finding['message']}"
        if finding["hint"]:
            yield paint(f"  {finding['hint']}", "dim")
