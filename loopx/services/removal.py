"""Taking LoopX out of a clone: what there is, what exists nowhere else, and deleting it."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from loopx import local, projects
from loopx.errors import Refused, Unavailable
from loopx.git import STATE_BRANCH, STATE_REF, Repo, bundles, history, refs, remotes, transport, worktrees
from loopx.git.borrowing import delete
from loopx.githooks.install import installer as hooks
from loopx.hosts import files, installer
from loopx.hosts.surfaces import HOSTS
from loopx.model.record import digest
from loopx.services import managers, records
from loopx.sharing import remote
from loopx.text import count
from loopx.work import branch, running

OWN_REFS = ("refs/heads/loopx/", "refs/loopx/", "refs/remotes/*/loopx/**")
ASKED_REF = "refs/loopx/asked-before-removal"
# Refs that only help LoopX along. What they lead to is scratch, or is also under another ref.
BOOKKEEPING = ("refs/loopx/clones/", "refs/loopx/spares/", "refs/loopx/asked-", "refs/loopx/building")
# What people put in the clone's private folder, as a pattern and in words.
OWN_FILES = {
    "private-terms": "its private terms",
    "boundary": "its boundary exceptions",
    "inbox/*/*": "the operator's inbox",
    "notify/*.json": "its notification URLs",
    "edits/*/*": "unsaved edits",
    "turns/*.log": "the turns' logs",
}


class Removal:
    """It reads no record, so a state that is damaged or too new can be removed too."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.require_idle()
        self.refs = {name: tip for pattern in OWN_REFS for name, tip in repo.refs(pattern).items()}
        for name in self.refs:
            if name.startswith("refs/heads/") and worktrees.on_branch(repo, name):
                message = f"{name.removeprefix('refs/heads/')} is checked out."
                raise Refused("branch_checked_out", message, "Nothing was removed. `git switch` away first.")
        self.services = [each for each in records.listed(repo) if not records.is_orphan(each)]
        self.host_files = self._plan_host_files()
        self.added_remote = remote.added(repo)
        self.is_listed = any(
            entry.folder == repo.main_checkout for clones in projects.projects().values() for entry in clones
        )
        self.clones = self._agents_clones()
        self.unfinished = [clone for clone in self.clones if self._has_unfinished_turn(clone)]
        self.only_here = self._only_here()

    def require_idle(self) -> None:
        goal_ids = running.goal_ids(self.repo)
        if goal_ids:
            hint = "Nothing was removed. End it with `loopx run --stop`, or `loopx service uninstall`."
            raise Refused("run_alive", f"A run of {', '.join(goal_ids)} is alive in this clone.", hint)

    def _plan_host_files(self) -> list[installer.Plan]:
        plans = []
        for checkout in worktrees.all_of(self.repo):
            wanted = files.skills(*HOSTS)
            for adapter in installer.installed(checkout.root).values():
                wanted.update(adapter)
            plans.append(installer.Plan(checkout, checkout.root, wanted, "uninstall"))
        return plans

    def _agents_clones(self) -> list[Path]:
        """They are known by the objects that they borrow, or, once the clone has moved, by their folder."""
        objects = os.path.join(self.repo.common_dir, "objects")
        key = digest(self.repo.common_dir, local.known_clone_id(self.repo), size=8)
        found = []
        for clone in sorted(Path(local.user_path("worktrees")).glob("*/*/*")):
            lenders = clone / ".git/objects/info/alternates"
            borrows = lenders.is_file() and objects in lenders.read_text().splitlines()
            if borrows or clone.parent.parent.name.endswith(f"-{key}"):
                found.append(clone)
        return found

    def _has_unfinished_turn(self, clone: Path) -> bool:
        return os.path.exists(
            local.clone_path(self.repo, "turns", "lanes", clone.parent.name, f"{clone.name}.json")
        )

    def _only_here(self) -> list[str]:
        """The refs with commits that no remote has, and no branch or tag that stays."""
        elsewhere = ["--exclude=loopx/*", "--branches", "--tags", *self._state_on_remotes()]
        candidates = (name for name in self.refs if not name.startswith(BOOKKEEPING))
        return [name for name in candidates if history.count(self.repo, self.refs[name], "--not", *elsewhere)]

    def _state_on_remotes(self) -> list[str]:
        """Each remote is asked, since it may have lost the branch since we last fetched."""
        tips = []
        for name in remotes.names(self.repo):
            if transport.tracking_ref(name, STATE_REF) in self.refs:
                with suppress(Unavailable):
                    tips.append(transport.fetch(self.repo, name, STATE_REF, into=ASKED_REF))
                refs.force(self.repo, ASKED_REF, None)
        return [tip for tip in tips if tip]

    # What it would do

    def deletes(self) -> list[str]:
        lines = [f"The service {service.name}" for service in self.services]
        if hooks.is_installed(self.repo):
            lines.append("LoopX's git hooks and their settings; your own hooks are put back")
        for plan in self.host_files:
            paths = (os.path.relpath(os.path.join(plan.root, path), self.repo.root) for path in plan.contents)
            lines += [f"LoopX's part of {path}" for path in paths]
        if STATE_REF in self.refs:
            lines.append(f"The branch {STATE_BRANCH}: every goal, todo, gate and run")
        others = len(self.refs.keys() - {STATE_REF})
        if others:
            lines.append(f"{count(others, 'other ref')}: bookkeeping, and any proposals and unlanded work")
        if self.added_remote:
            lines.append(f"The git remote {self.added_remote}, which LoopX added")
        if any(clone not in self.unfinished for clone in self.clones):
            lines.append("The agents' clones and caches")
        private = Path(local.clone_path(self.repo))
        if private.is_dir():
            held = [what for pattern, what in OWN_FILES.items() if any(private.glob(pattern))]
            line = "The folder loopx in the git folder"
            if held:
                line += f". There is no other copy of {', '.join(held)}"
            lines.append(line)
        if self.is_listed:
            lines.append("This clone's line in your list of projects")
        return lines

    def sole_copies(self) -> list[str]:
        """What exists nowhere else, in words."""
        lines = []
        for name in self.only_here:
            if name == STATE_REF:
                lines.append(f"The state ({STATE_BRANCH}) has commits that no remote is known to have")
            elif name.startswith("refs/loopx/kept/"):
                lines.append(f"Work on {name.rpartition('/')[2]} has not landed")
            elif name.startswith("refs/heads/loopx/proposals/"):
                lines.append(f"The proposal {name.rpartition('/')[2]} is open")
        if self.only_here and not lines:
            lines.append(f"Earlier work, proposals or state, in {count(len(self.only_here), 'ref')}")
        return lines

    def keeps(self) -> list[str]:
        names = (name.removeprefix("refs/heads/") for name in self.repo.refs(f"refs/heads/{branch.PREFIX}"))
        lines = [f"The branch {name}, which is code" for name in names]
        lines += [f"{clone}, which has the only files of an unfinished turn" for clone in self.unfinished]
        edited = (each for plan in self.host_files for each in plan.statuses if each["status"] == "kept")
        return lines + [f"{each['path']}, which has your edits" for each in edited]

    # Doing it

    def carry_out(self, time: str) -> str | None:
        """Remove everything. Returns the bundle that holds the sole copies, if there are any."""
        repo = self.repo
        self.require_idle()
        for service in self.services:
            managers.uninstall(managers.current(), service)
        bundle = self._save(time)
        # A write that came while the person was reading the question is in no bundle.
        if not refs.update(repo, {name: (tip, None) for name, tip in self.refs.items()}):
            hint = "Only the services were removed. Run it again."
            raise Refused("state_changed", "LoopX's refs have changed since they were listed.", hint)
        hooks.uninstall(repo)
        for plan in self._plan_host_files():
            plan.write()
        if self.added_remote:
            remotes.remove(repo, self.added_remote)
        for clone in self.clones:
            if clone not in self.unfinished:
                _delete_clone(clone)
        if self.is_listed:
            projects.remove(repo.main_checkout)
        for folder in (local.clone_path(repo), *Path(repo.common_dir).glob("worktrees/*/loopx")):
            delete(str(folder))
        return bundle

    def _save(self, time: str) -> str | None:
        if not self.only_here:
            return None
        name = f"{records.name_for(self.repo)}-{time[:19].replace(':', '')}.bundle"
        path = os.path.abspath(local.user_path("removed", name))
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        bundles.create(self.repo, path, self.only_here)
        return path


def _delete_clone(clone: Path) -> None:
    for kind in ("caches", "gemini"):
        delete(local.user_path(kind, digest(os.path.realpath(clone))))
    delete(str(clone))
    with suppress(OSError):  # at the first folder that holds something else
        clone.parent.rmdir()
        clone.parent.parent.rmdir()


def restore_command(bundle: str) -> str:
    return f"git fetch {shlex.quote(bundle)} 'refs/*:refs/*'"
