"""Installing and removing the git hooks."""

import sys
from pathlib import Path

import loopx
from loopx import local
from loopx.errors import LoopxError, Unavailable
from loopx.git import Repo
from loopx.githooks.install import chain, config, forward, lefthook, record, scripts
from loopx.githooks.install.report import Report, inspect
from loopx.githooks.install.scripts import owner


def install(repo: Repo) -> Report:
    """Install the hooks, or repair them. Safe to repeat. What could not be done is in `warnings`."""
    try:
        with _lock(repo):
            record.set_turned_off(repo, False)
            return _install_and_inspect(repo)
    except (LoopxError, OSError) as error:
        return _failure_report(repo, error)


def uninstall(repo: Repo) -> Report:
    """Put back what was there before, and keep later writes from installing the hooks again."""
    try:
        with _lock(repo):
            record.set_turned_off(repo, True)
            changed = lefthook.remove_jobs(repo)
            for name in (*scripts.CLIENT_HOOKS, *scripts.SERVER_HOOKS):
                changed |= chain.uninstall(scripts.default_folder(repo), name)
            changed |= forward.move_others_out(repo, forward.their_folder(repo))
            changed |= config.uninstall(repo)
            changed |= forward.uninstall(repo)
            changed |= lefthook.uninstall(repo)
    except OSError as error:
        message = f"Could not remove the git hooks: {error.strerror}."
        raise Unavailable("hooks_failed", message, "Make the git folder writable and try again.") from None
    return Report(active=False, changed=changed, hooks=[], warnings=[])


def is_installed(repo: Repo) -> bool:
    """Whether this clone has hooks of ours, whether or not git reaches them."""
    for name in scripts.hook_names(repo):
        places = (
            config.script_path(repo, name),
            chain.script_path(scripts.default_folder(repo), name),
            forward.our_folder(repo) / name,
            lefthook.jobs_folder(repo) / name,
        )
        if any(owner(path) == "loopx" for path in places):
            return True
    return False


def _lock(repo: Repo) -> local.Lock:
    return local.Lock(local.clone_path(repo, "hooks.lock"))


def _install_and_inspect(repo: Repo) -> Report:
    changed = lefthook.remove_jobs(repo)
    theirs = forward.their_folder(repo)
    changed |= forward.move_others_out(repo, theirs)

    can_chain = _can_chain(repo, theirs)
    was_forwarding = forward.our_folder(repo).exists()
    if can_chain:
        changed |= _install_by_chaining(repo)
    else:
        changed |= _install_by_forwarding(repo, theirs)

    # Taken before the inspection, so that a change during it shows at the next write.
    stats = record.stat_all(_watched_paths(repo, theirs))
    report = inspect(repo, probe=False)
    report["changed"] = changed
    if not report["warnings"]:
        record.save(repo, stats)
    if not can_chain and not was_forwarding:
        report["warnings"].append(
            f"The hooks in {scripts.display_path(repo, theirs)} are left as they are. In this clone, "
            "core.hooksPath now leads to a folder of LoopX's that runs them too."
        )
    return report


def _can_chain(repo: Repo, theirs: Path) -> bool:
    folder = scripts.default_folder(repo)
    # `folder` is not resolved: a hooks folder that is a link leads somewhere tracked or shared.
    if theirs.resolve() != folder:
        return False
    # In a fresh clone of such a project, the next `npm install` would displace a chained script.
    if Path(repo.root, ".husky").is_dir() or lefthook.is_used(repo):
        return False
    return all(chain.is_possible(folder, name) for name in scripts.hook_names(repo))


def _install_by_chaining(repo: Repo) -> bool:
    # The new route is complete before the old one goes, so no commit slips between them.
    changed = False
    for name in scripts.hook_names(repo):
        changed |= chain.install(scripts.default_folder(repo), name)
    changed |= config.install(repo, forwarding=False)
    changed |= forward.uninstall(repo)
    if lefthook.rc_path(repo).exists():
        changed |= lefthook.uninstall(repo)
    return changed


def _install_by_forwarding(repo: Repo, theirs: Path) -> bool:
    changed = forward.install(repo, theirs)
    changed |= config.install(repo, forwarding=True)
    for name in scripts.hook_names(repo):
        changed |= chain.uninstall(scripts.default_folder(repo), name)
    if lefthook.is_used(repo):
        changed |= lefthook.install(repo)
    return changed


def _watched_paths(repo: Repo, theirs: Path) -> list[str]:
    """The files and folders whose change can keep git from reaching LoopX."""
    folder = scripts.active_folder(repo)
    paths = [folder, theirs, Path(sys.executable), Path(loopx.__file__)]
    for name in scripts.hook_names(repo):
        paths += [folder / name, chain.script_path(folder, name), config.script_path(repo, name)]
    if lefthook.rc_path(repo).exists():
        paths.append(Path(repo.root, lefthook.NEW_CONFIG))
    return [*map(str, paths), *config.deciding_files(repo)]


def _failure_report(repo: Repo, error: LoopxError | OSError) -> Report:
    if isinstance(error, LoopxError):
        reason = f"{error.message} {error.hint}"
    else:
        reason = f"Could not write the git hooks: {error.strerror}."
    try:
        report = inspect(repo, probe=False)
    except (LoopxError, OSError):
        report = Report(active=False, hooks=[], warnings=[])
    report["changed"] = False
    report["warnings"].insert(0, reason)
    return report
