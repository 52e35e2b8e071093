"""Filling a clone's submodules from the user's own copies, with no network."""

import os
from collections.abc import Sequence

from loopx.git import Repo, borrowing
from loopx.git.borrowing import delete
from loopx.git.checkouts import Checkout, inside, repository_at
from loopx.model.record import digest


def check_out(parent: Checkout, spared: Sequence[str]) -> None:
    """Make each submodule hold the commit that the index names. It is left empty if nobody has that."""
    declared = parent.submodules()
    if not declared:
        return
    for path, commit in parent.gitlinks().items():
        folder = os.path.join(parent.folder, path)
        if os.path.islink(folder) or not os.path.isdir(folder):
            delete(folder)
            os.makedirs(folder)
        index = _index_of(parent, path)
        delete(f"{index}.lock")
        users = _users_copy(parent.repo, path, declared.get(path))
        fetched = repository_at(folder)  # by the set-up command
        spared_here = inside(path, spared)
        if users and _has(users, commit):
            files = Checkout(users, folder, index)
            files.check_out(commit)
            files.clean(spared_here)
            borrowing.write_git_dir(files, commit, borrowing.settings_to_copy(users), spared_here)
        elif fetched and borrowing.head_commit(fetched) == commit and ".git" in spared_here:
            files = Checkout(parent.repo, folder, index, os.path.join(fetched.common_dir, "objects"))
            files.check_out(commit)
            files.clean(spared_here)
        else:
            delete(index)
            delete(folder)
            os.makedirs(folder)
            continue
        check_out(files, spared_here)


def untracked(files: Checkout) -> list[str]:
    """Every path that no commit holds, ignored or not, in submodules too. A folder stands for its content."""
    found = files.paths("ls-files", "--others", "--directory")
    for path in files.submodules():
        module = repository_at(os.path.join(files.folder, path))
        if module is None:
            continue
        if module.git_dir != os.path.join(module.root, ".git"):
            found.append(f"{path}/.git")  # a link that `git submodule update` made
        index, objects = os.path.join(module.git_dir, "index"), os.path.join(module.common_dir, "objects")
        found += [f"{path}/{inner}" for inner in untracked(Checkout(files.repo, module.root, index, objects))]
    return found


def _index_of(parent: Checkout, path: str) -> str:
    return f"{parent.index}-{digest(path, size=8)}"


def _users_copy(repo: Repo, path: str, name: str | None) -> Repo | None:
    checked_out = repository_at(os.path.join(repo.root, path))
    if checked_out or name is None or ".." in name.split("/"):
        return checked_out
    # It is kept here while the user is on a branch that lacks the submodule.
    git_dir = os.path.join(repo.git_dir, "modules", name.lstrip("/"))
    if os.path.isfile(os.path.join(git_dir, "HEAD")):
        return Repo(git_dir, git_dir)
    return None


def _has(repo: Repo, commit: str) -> bool:
    return repo.resolve(f"{commit}^{{commit}}") is not None
