"""A `.git` folder that borrows another repository's objects, and has no other tie to it.

It is written as plain files, which costs far less than `git clone`, so it can be made anew for every use.
"""

import json
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress

from loopx.git.checkouts import Checkout, ignore_pattern
from loopx.git.repo import Repo, read_text, run

# Who the user is, and what decides how files are stored, compared and merged.
COPIED_SETTINGS = re.compile(
    r"(user|author|committer)\.(name|email)|(filter|diff|merge|i18n)\..*|submodule\..*\.url"
    r"|core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|whitespace|checkroundtripencoding"
    r"|excludesfile|attributesfile|sparsecheckout|sparsecheckoutcone)"
)
OWN_SETTINGS = (
    ("core.repositoryformatversion", "0"),
    ("core.bare", "false"),
    ("core.fsmonitor", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    # Its commits are thrown away, so they need not wait for a key or its passphrase.
    ("commit.gpgsign", "false"),
    ("tag.gpgsign", "false"),
)


def settings_to_copy(repo: Repo) -> list[tuple[str, str]]:
    """The settings that a borrowing repository takes over from this one."""
    fields = repo.git("config", "-z", "--list", "--show-scope").split("\0")[:-1]
    settings = []
    for scope, entry in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if COPIED_SETTINGS.fullmatch(key):
            if not has_value:  # git reads a bare key as true
                value = "true"
            settings.append((key, value))
        elif key == "core.hookspath" and scope in ("system", "global"):
            settings.append((key, ".git/hooks"))  # or a hook installer would write to the user's own folder
        elif key == "extensions.partialclone" or re.fullmatch(r"remote\..*\.promisor", key):
            settings.append(("extensions.partialclone", "no-remote"))  # so that git expects missing objects
        elif key == "lfs.storage":
            settings.append((key, "lfs"))
    return settings


def write_git_dir(
    files: Checkout, head: str, settings: Sequence[tuple[str, str]], ignored: Sequence[str]
) -> None:
    """Replace the `.git` in a checkout with one that has `head` detached, and the checkout's index."""
    source = files.repo
    git_dir = os.path.join(files.folder, ".git")
    _empty(git_dir)
    for folder in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
        os.makedirs(os.path.join(git_dir, folder))
    excludes = [read_text(os.path.join(source.common_dir, "info", "exclude")) or ""]
    excludes += map(ignore_pattern, ignored)
    contents = {
        "config": config_text([*settings, *OWN_SETTINGS]),
        "objects/info/alternates": os.path.join(source.common_dir, "objects") + "\n",
        "packed-refs": _packed_refs(source),
        "info/exclude": "\n".join(excludes) + "\n",
        "HEAD": f"{head}\n",
    }
    for name, text in contents.items():
        write_file(os.path.join(git_dir, name), text)
    copies = {
        "index": files.index,
        "shallow": os.path.join(source.common_dir, "shallow"),
        "info/attributes": os.path.join(source.common_dir, "info", "attributes"),
        "info/sparse-checkout": os.path.join(source.git_dir, "info", "sparse-checkout"),
    }
    for name, original in copies.items():
        with suppress(FileNotFoundError):
            shutil.copy2(original, os.path.join(git_dir, name))


def _empty(git_dir: str) -> None:
    if os.path.islink(git_dir) or not os.path.isdir(git_dir):
        delete(git_dir)
        return
    for name in os.listdir(git_dir):
        if name != "modules":  # submodules that a set-up command fetched
            delete(os.path.join(git_dir, name))


def _packed_refs(repo: Repo) -> str:
    """Branches and tags, so that `git diff main` and `git describe` work. LoopX's state is left out."""
    listed = repo.git(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"
    )
    ours = re.compile(r" refs/(heads|remotes/[^/]+)/loopx/")
    return "".join(f"{row}\n" for row in listed.split("\n") if row and not ours.search(row))


def config_text(settings: Sequence[tuple[str, str]]) -> str:
    """The settings in the syntax of a git config file."""
    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        if subsection:
            section = f"{section} {_quoted(subsection)}"
        lines.append(f"[{section}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def global_config_files() -> list[str]:
    """The files that `git config --global` stands for."""
    if "GIT_CONFIG_GLOBAL" in os.environ:
        return [os.environ["GIT_CONFIG_GLOBAL"]]
    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [os.path.join(config_home, "git", "config"), os.path.expanduser("~/.gitconfig")]


def head_commit(repo: Repo) -> str | None:
    """The commit that HEAD names, or None on a branch with no commit."""
    head = read_text(os.path.join(repo.git_dir, "HEAD")) or ""
    if re.fullmatch(r"[0-9a-f]{40}", head):
        return head
    return repo.resolve("HEAD")


def merge_base(source: Repo, commit: str, borrower: Repo, its_commit: str) -> str | None:
    """The merge base of a commit of `source` and one that only the borrower may have."""
    if commit == its_commit:
        return commit
    objects = json.dumps(
        os.path.join(borrower.common_dir, "objects"), ensure_ascii=False
    )  # it may hold a colon
    env = {**source.env(), "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects}
    found = run("merge-base", commit, its_commit, cwd=source.root, env=env, check=False)
    return found.stdout.decode().strip() or None


def unregister_worktree(repo: Repo, folder: str) -> None:
    """Make the repository forget a linked worktree at this folder, if it has one."""
    registry = os.path.join(repo.common_dir, "worktrees")
    if not os.path.isdir(registry):
        return
    for name in os.listdir(registry):
        entry = os.path.join(registry, name)
        link = read_text(os.path.join(entry, "gitdir"))
        if link and os.path.normpath(os.path.join(entry, link)) == os.path.join(folder, ".git"):
            delete(entry)


def write_file(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(os.fsencode(text))


def delete(path: str) -> None:
    """Remove whatever is at the path, read-only folders included. A link is not followed."""
    if os.path.islink(path) or not os.path.isdir(path):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.remove(path)
        return
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(path, 0o700)
    for name in os.listdir(path):
        delete(os.path.join(path, name))
    os.rmdir(path)
