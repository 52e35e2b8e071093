"""`remote set`, `show` and `unset`, and `sync`."""

from dataclasses import replace
from typing import Any

from typing_extensions import TypedDict

from loopx import errors, local, projects
from loopx.commands import init
from loopx.errors import LoopxError, Refused, Unavailable, UsageError
from loopx.git import Repo
from loopx.githooks.install import upkeep
from loopx.kernel import conflicts
from loopx.kernel.operation import Listing, Nothing, argument, option, request, runs
from loopx.model.values import Line
from loopx.session import Session
from loopx.sharing import remote
from loopx.sharing.sync import Link
from loopx.store.redactor import Redactor


class Shown(TypedDict):
    remote: str | None
    url: str | None
    readers: str
    ahead_count: int | None
    last_synced_at: str | None
    revision: str | None


class Chosen(Shown):
    changed: bool
    warnings: list[str]


class Declared(Chosen):
    installed_hooks: list[str]


@request
class RemoteName(init.Hooked):
    name: Line = argument("A git remote, as `git remote` lists it.", label="NAME")


@runs("remote show")
def show(session: Session, request: Nothing) -> Shown:
    """Show where the state goes, and how much has not gone yet."""
    shared, revision = remote.sharing(session.store), session.store.tip().revision
    if shared is None:
        readers = "The state stays on this machine."
        unset: Any = dict.fromkeys(("remote", "url", "ahead_count", "last_synced_at"))
        return {**unset, "readers": readers, "revision": revision}  # type: ignore[typeddict-item]
    declared = local.declared_addresses(session.repo)
    url = Redactor(session.repo).scanner.redact(declared[-1]) if declared else None
    readers = (
        f"Everyone who can read {shared['remote']} can read every goal, todo, question and run, with their "
        "history. If that repository is public, so is the state."
    )
    return {**shared, "url": url, "readers": readers, "revision": revision}


@runs("remote set")
def declare(session: Session, request: RemoteName) -> Declared:
    """Declare the one remote that may receive state, and scan what would go. It pushes nothing.

    In a fresh clone it also does `init`, whose hooks keep the state from every other remote.
    """
    session.actor.require_operator("choose where the state goes")
    store, repo, name = session.store, session.repo, request.name
    warnings = _vet(repo, name)
    changed = remote.declare(repo, name)
    with Link(store, lambda: session.identity) as link:
        try:
            if (theirs := link.fetch()) and remote.seen(repo).revision is None:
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


def _vet(repo: Repo, name: str) -> list[str]:
    """Warnings about a remote that can serve, and a refusal of one that cannot."""
    if name not in (names := repo.git("remote").split()):
        known = f"This repository has: {', '.join(names)}." if names else "This repository has none."
        hint = f"{known} Add one with `git remote add NAME URL`, and give its name."
        raise Refused("remote_not_found", f"There is no git remote named {name}.", hint)
    source, *urls = remote.addresses(repo, name) or [""]
    if len(urls) != 1:
        message = f"{name} pushes to {len(urls)} addresses, and a claim needs one place that decides it."
        raise Refused("remote_ambiguous", message, "Add a remote with one URL, and declare that.")
    split = urls != [source]
    return [f"{name} fetches from one URL and pushes to another. They must be one repository."] * split


@runs("remote unset")
def withdraw(session: Session, request: Nothing) -> Chosen:
    """Stop sharing. What was pushed stays on the remote."""
    session.actor.require_operator("choose where the state goes")
    was = local.declared_remote(session.repo)
    if was:
        remote.withdraw(session.repo)
    warnings = [f"Claims made here no longer count on {was}, and what it has stays there."] if was else []
    return {**show(session, request), "changed": bool(was), "warnings": warnings}


@request
class Sync(Listing):
    all: bool = option("Every listed project that has a declared remote.", default=False)
    redact: bool = option(
        "Replace unpushed history that holds a leak by one clean commit, keeping a backup.", default=False
    )
    restore: bool = option("Put back history that the remote's branch has lost.", default=False)
    dry_run: bool = option("Fetch, and count what would move.", default=False)


@runs("sync")
def sync(session: Session, request: Sync) -> dict[str, Any]:
    """Fetch the state, merge it by record and field, and push. Exits 3 while a conflict is unsettled."""
    if request.redact + request.restore + request.all > 1:
        raise UsageError("invalid_usage", "--all, --redact and --restore do not combine.", "Give one.")
    if request.all:
        return _everywhere(session, request)
    if request.restore:
        session.actor.require_operator("put back what the remote has dropped")
    result = _exchange(session, request)
    if not request.dry_run:
        session.keep_hooks(result)
    found = conflicts.listed(session.store.current(), request)
    if count := found["matched_count"]:
        raise errors.ConflictError(
            "unsettled_conflicts",
            f"{count} conflict(s) wait for a person to take ours or theirs. Nothing else is held back.",
            f"loopx conflict resolve {found['conflicts'][0]['conflict_id']} --take SIDE",
            **result,
            **found,
        )
    return {**result, **found}


def _exchange(session: Session, request: Sync) -> dict[str, Any]:
    store, extra = session.store, dict[str, Any]()
    with Link(store, lambda: session.identity) as link:
        session.progress(f"Syncing with {link.name}")
        link.restoring, before = request.restore, link.ours()
        if request.dry_run:
            found, ours, extra["dry_run"] = link.fetch(), before, True
            link.require_whole(ours, found)
        else:
            if request.redact:
                from loopx.sharing.sync_redact import redact, redact_proposals

                extra["backup"] = redact(link)
                extra["redacted_proposals"] = [*map(session.redactor.redact, redact_proposals(link))]
            ours = link.ours()
            found = link.exchange().found
            extra.update(_proposals(session, link))
    after = store.current().revision
    pulled, pushed = remote.count(store, found, before), remote.count(store, ours, found)
    if before and after != before:
        extra["warnings"] = [*extra.get("warnings", ()), *_flaws(session, before, after)]
    proposed = any(extra.get(f"{how}_proposals") for how in ("fetched", "closed", "redacted"))
    changed = not request.dry_run and (after != before or after != found or proposed)
    counts = {"pulled_count": pulled, "pushed_count": pushed}
    return {"changed": changed, "revision": after, "remote": link.name, **counts, **extra}


def _flaws(session: Session, before: str, after: str | None) -> list[str]:
    from loopx.sharing import audit

    store = session.store
    if not (found := list(audit.flaws(store.snapshot(before, keep=False), store.snapshot(after)))):
        return []
    more = f", and {len(found) - 1} more file(s) are at fault" if found[1:] else ""
    return [session.redactor.redact(f"In what came in, {found[0]}{more}. See `loopx check`.")]


def _proposals(session: Session, link: Link) -> dict[str, Any]:
    """The state is shared by now, so trouble here is only a warning."""
    from loopx.sharing import proposal_remote

    try:
        fetched, closed = proposal_remote.fetch(link)
    except (LoopxError, OSError) as error:
        why = error.message if isinstance(error, LoopxError) else f"{error.strerror}."
        warning = f"The state is synced, but the proposals are not. {why}"
        return {
            "fetched_proposals": [],
            "closed_proposals": {},
            "warnings": [session.redactor.redact(warning)],
        }
    return {
        "fetched_proposals": [session.redactor.redact(each.name) for each in fetched],
        "closed_proposals": {session.redactor.redact(each.name): each.status for each in closed},
    }


def _everywhere(session: Session, request: Sync) -> dict[str, Any]:
    """One project's trouble does not stop the others. The exit code is the gravest of theirs."""
    rows: list[dict[str, Any]] = []
    failures: list[tuple[str, LoopxError]] = []
    for entry, clones in ((each, group) for group in projects.projects().values() for each in group):
        name, clone = entry.name, projects.label(entry, clones)
        which = {"project": name, "clone": clone}
        try:
            if (repo := entry.find()) is None:
                hint = f"Drop it with `loopx registry remove {'FOLDER' if clone else name}`."
                raise Refused("project_not_found", "Its folder has moved or is gone.", hint)
            if not local.declared_remote(repo):
                rows.append({**which, "ok": True, "remote": None})
                continue
            child = Session(replace(session.call, project=entry.folder), confined=session.confined)
            child.progress = session.progress
            rows.append({**which, **child.run(sync, replace(request, all=False))})
        except LoopxError as error:
            failures.append((f"{name} ({clone})" if clone else name, error))
            rows.append({**which, **error.payload()})
    found = ({"project": row["project"], **each} for row in rows for each in row.pop("conflicts", ()))
    clashes = list({(each["project"], each["conflict_id"]): each for each in found}.values())
    result = {"changed": any(row.get("changed") for row in rows), "projects": rows, "conflicts": clashes}
    if failures:
        name, worst = max(failures, key=lambda pair: pair[1].exit_code)
        raise type(worst)(worst.code, f"{name}: {worst.message}", worst.hint, **result)
    return result
