"""`remote show`, `set` and `unset`: the git remotes that may receive the state and the code."""

import shlex
from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx import local
from loopx.commands import init
from loopx.commands.sync import render_findings
from loopx.errors import Refused, Unavailable
from loopx.githooks.install import upkeep
from loopx.kernel.operation import Nothing, argument, option, request, runs
from loopx.model.values import Line
from loopx.session import Session
from loopx.sharing import code_remote, remote
from loopx.sharing.link import Link
from loopx.store.redactor import Redactor
from loopx.text import Result, paint, renders


class Shown(TypedDict):
    remote: str | None
    url: str | None
    readers: str
    ahead_count: int | None
    last_synced_at: str | None
    revision: str | None
    code_remote: str | None


class Chosen(Shown):
    changed: bool
    warnings: list[str]


class Declared(Chosen):
    installed_hooks: list[str]


@request
class RemoteName(init.Hooked):
    name: Line = argument("A git remote, as `git remote` lists it.", label="NAME")
    code: bool = option("Send the work branches there, and leave the state's remote as it is.", default=False)


@request
class Withdraw:
    code: bool = option("Stop sharing the work branches, and not the state.", default=False)


@runs("remote show")
def show(session: Session, request: Nothing) -> Shown:
    """Show where the state goes, and how much has not gone yet."""
    shared = remote.sharing(session.store)
    revision = session.store.tip().revision
    code = code_remote.declared(session.repo)
    code_name = None
    if code:
        code_name = code.name
    if shared is None:
        return {
            "remote": None,
            "url": None,
            "ahead_count": None,
            "last_synced_at": None,
            "readers": "The state stays on this machine.",
            "revision": revision,
            "code_remote": code_name,
        }
    url = None
    addresses = local.declared_addresses(session.repo)
    if addresses:
        url = Redactor(session.repo).scanner.redact(addresses[-1])
    readers = (
        f"Everyone who can read {shared['remote']} can read every goal, todo, question and run, with their "
        "history. If that repository is public, so is the state."
    )
    return {**shared, "url": url, "readers": readers, "revision": revision, "code_remote": code_name}


@runs("remote set")
def declare(session: Session, request: RemoteName) -> Declared:
    """Declare the one remote that may receive state, and scan what would go. It pushes nothing.

    In a fresh clone it also does `init`, whose hooks keep the state from every other remote.
    """
    session.actor.require_operator("choose where the state goes")
    store = session.store
    repo = session.repo
    warnings = remote.require_usable(repo, request.name)
    if request.code:
        changed = code_remote.declare(repo, request.name)
        return {**show(session, Nothing()), "changed": changed, "warnings": warnings, "installed_hooks": []}
    changed = remote.declare(repo, request.name)
    with Link(store, lambda: session.identity) as link:
        try:
            theirs = link.fetch()
            if theirs and remote.seen(repo).revision is None:
                remote.remember(repo, remote.Seen(theirs))
        except Unavailable as error:
            theirs = remote.seen(repo).revision
            warnings.append(session.safe(error).message)
        shown = show(session, Nothing())
        try:
            if shown["revision"]:
                link.require_clean(shown["revision"], theirs)
        except Refused as error:
            error.details.update(shown, changed=changed)
            raise
    if request.no_hooks:
        upkeep.decline(repo)
    hooks = []
    if shown["revision"] and store.tip().branch is None:
        joined = session.child().run(init.init, init.Init(no_hooks=request.no_hooks))
        hooks = joined.get("installed_hooks", [])
        warnings += joined["warnings"]
    return {**shown, "changed": changed, "warnings": warnings, "installed_hooks": hooks}


@runs("remote unset")
def withdraw(session: Session, request: Withdraw) -> Chosen:
    """Stop sharing. What was pushed stays on the remote."""
    session.actor.require_operator("choose where the state goes")
    if request.code:
        was_declared = code_remote.declared(session.repo) is not None
        code_remote.withdraw(session.repo)
        return {**show(session, Nothing()), "changed": was_declared, "warnings": []}
    name = local.declared_remote(session.repo)
    warnings = []
    if name:
        remote.withdraw(session.repo)
        warnings.append(f"Claims made here no longer count on {name}, and what it has stays there.")
    return {**show(session, Nothing()), "changed": bool(name), "warnings": warnings}


@renders("remote show", "remote set", "remote unset", on_failure=True)
def render_remote(result: Result) -> Iterator[str]:
    if result.get("code_remote"):
        yield f"Work branches go to {paint(result['code_remote'], 'bold')}, as each todo lands."
    if result.get("remote"):
        yield f"State goes to {paint(result['remote'], 'bold')} ({result['url']})."
        yield result["readers"]
        yield from init.render_hooks(result)
        yield remote.standing(result)
        if result["ok"] and (result["ahead_count"] or not result["last_synced_at"]):
            yield paint("Next: loopx sync", "dim")
    elif "readers" in result:
        yield result["readers"]
        yield paint("To share it with a team: loopx remote set NAME", "dim")
    if result.get("remote") and result["ok"]:
        yield paint(f"A teammate joins, in a clone, with: {_join_command(result)}", "dim")
    yield from render_findings(result)


def _join_command(result: Result) -> str:
    """Every clone has `origin`. Another remote is known to a teammate only by its URL."""
    state = result["url"] or "URL"
    if result["remote"] == "origin":
        state = "origin"
    words = ["loopx", "init", "--state", state]
    if result["code_remote"]:
        words += ["--code", result["code_remote"]]
    return shlex.join(words)
