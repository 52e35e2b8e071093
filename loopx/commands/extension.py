"""`extension`: which installed packages may run in this clone. Nothing here is shared state."""

import json

from typing_extensions import TypedDict

from loopx.capabilities import extensions
from loopx.capabilities.extensions import Grant, Package
from loopx.capabilities.registry import CapabilityRegistry
from loopx.errors import LoopxError, Refused
from loopx.kernel.operation import Counted, Listing, argument, request, runs
from loopx.model.values import Line, clip
from loopx.session import Session


class ExtensionCard(TypedDict):
    extension_id: str
    distribution: str | None
    version: str | None
    summary: str | None
    installed: bool
    enabled: bool
    permissions: list[str]
    capabilities: list[str]
    providers: list[str]


class Listed(Counted):
    extensions: list[ExtensionCard]


class Switched(TypedDict):
    changed: bool
    extension: ExtensionCard


def _card(extension_id: str, package: Package | None, grant: Grant | None) -> ExtensionCard:
    manifest = grant["manifest"] if grant else None
    return {
        "extension_id": extension_id,
        "distribution": package.distribution if package else None,
        "version": package.version if package else None,
        "summary": package.summary if package else None,
        "installed": package is not None,
        "enabled": grant is not None,
        "permissions": list(manifest["permissions"]) if manifest else [],
        "capabilities": [each["id"] for each in manifest["capabilities"]] if manifest else [],
        "providers": [each["id"] for each in manifest["providers"]] if manifest else [],
    }


@runs("extension list")
def list_extensions(session: Session, request: Listing) -> Listed:
    """List the installed extensions, without running any of their code."""
    packages, grants = extensions.installed(), extensions.grants(session.repo)
    cards = [_card(each, packages.get(each), grants.get(each)) for each in sorted({*packages, *grants})]
    return {"extensions": list(request.cut(cards)), **request.counted(len(cards))}


@request
class ExtensionRef:
    extension_id: Line = argument("The extension.", label="ID")


def _require_shell(session: Session) -> None:
    if session.confined:
        raise Refused("confined", "An extension does not run through this door.", "Do this from a shell.")


def _grant(session: Session, package: Package) -> Grant:
    manifest = extensions.describe(package, session.repo.root)
    return {"distribution": package.distribution, "version": package.version, "manifest": manifest}


@runs("extension enable")
def enable(session: Session, request: ExtensionRef) -> Switched:
    """Let an installed extension run in this clone, with the permissions that it declares."""
    session.actor.require_operator("enable an extension")
    _require_shell(session)
    name, before = request.extension_id, extensions.grants(session.repo)
    package = extensions.package_of(name)
    grant = _grant(session, package)
    CapabilityRegistry({**before, name: grant})  # refuses a name that is taken
    extensions.set_grant(session.repo, name, grant)
    return {"changed": extensions.grants(session.repo) != before, "extension": _card(name, package, grant)}


@runs("extension disable")
def disable(session: Session, request: ExtensionRef) -> Switched:
    """Stop an extension from running in this clone."""
    session.actor.require_operator("disable an extension")
    name = request.extension_id
    enabled = name in extensions.grants(session.repo)
    package = extensions.installed().get(name) if enabled else extensions.package_of(name)
    extensions.set_grant(session.repo, name, None)
    return {"changed": enabled, "extension": _card(name, package, None)}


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
    for name in [request.extension_id] if request.extension_id else sorted(grants):
        try:
            _examine(session, name, grants.get(name))
            findings.append({"extension_id": name, "healthy": True, "message": "It loads.", "hint": None})
        except LoopxError as error:
            message = clip(session.safe(error).message, 500)
            findings.append({"extension_id": name, "healthy": False, "message": message, "hint": error.hint})
    return {"healthy": all(each["healthy"] for each in findings), "extensions": findings}


def _examine(session: Session, name: str, grant: Grant | None) -> None:
    package, hint = extensions.package_of(name, grant), f"An operator can run: loopx extension enable {name}"
    if grant is None:
        raise Refused("extension_disabled", "It is not enabled, so it was not loaded.", hint)
    if json.dumps(_grant(session, package)["manifest"]) != json.dumps(grant["manifest"]):
        raise Refused("extension_changed", "What it declares has changed since it was enabled.", hint)
