"""Moving files between a folder and a repository's objects, through an index of our own.

Git runs with the repository's settings, and never with those of a `.git` in the folder. So filters, Git LFS
and partial clones work as they do for the user, and nothing that was configured in the folder is run.
"""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from loopx.errors import Unavailable
from loopx.git import config
from loopx.git.repo import Repo, neutral_env, read_text, run, sync_to_disk

SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.splitIndex=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.fsync=objects",
    "index.sparse=false",
    "sparse.expectFilesOutsideOfPatterns=false",
    "submodule.recurse=false",
)
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
BYTECODE = "__pycache__"  # running the tests leaves it, even in a project that does not ignore it

# Rows of `git ls-files -t --stage`.
_CHANGED_ROW = re.compile(r"\0[CM] \d+ \w+ \d\t([^\0]*)")
_UNTRACKED_ROW = re.compile(r"\0\? ([^\0]*)")
_GITLINK_ROW = re.compile(r"\0H 160000 (\w+) \d\t([^\0]*)")


class Status(NamedTuple):
    changed: list[str]  # tracked files that were modified or deleted
    untracked: list[str]  # a nested repository is one entry, which ends in a slash
    gitlinks: dict[str, str]  # the commit that the index has for each submodule


class Checkout:
    """A folder and an index. `objects` names another object folder than the repository's."""

    def __init__(self, repo: Repo, folder: str, index: str, objects: str | None = None) -> None:
        self.repo = repo
        self.folder = folder
        self.index = index
        self.objects = objects

    def git(self, *args: str, stdin: Iterable[str] = ()) -> str:
        """Run git here. Each item of `stdin` is sent with a NUL after it."""
        env = neutral_env()
        env.update(GIT_DIR=self.repo.git_dir, GIT_WORK_TREE=self.folder, GIT_INDEX_FILE=self.index)
        settings = list(SETTINGS)
        if self.objects:
            env["GIT_OBJECT_DIRECTORY"] = self.objects
        if self.objects or not self.sparse:
            settings.append("core.sparseCheckout=false")
        options = [part for setting in settings for part in ("-c", setting)]
        data = b"".join(os.fsencode(item) + b"\0" for item in stdin)
        done = run(*options, *args, cwd=self.folder, env=env, stdin=data, check=False)
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise Unavailable(
                "git_failed", f"Git could not work in {self.folder}: {said}", "Fix that and try again."
            )
        return os.fsdecode(done.stdout).removesuffix("\n")

    def paths(self, command: str, *args: str) -> list[str]:
        return self.git(command, "-z", *args).split("\0")[:-1]

    @property
    def sparse(self) -> bool:
        """Whether the repository has sparse-checkout patterns. They may be switched off."""
        return os.path.exists(os.path.join(self.repo.git_dir, "info", "sparse-checkout"))

    @contextmanager
    def scratch(self) -> Iterator["Checkout"]:
        """The same folder with a copy of the index, which keeps what git knows of unchanged files."""
        with tempfile.TemporaryDirectory() as folder:
            index = os.path.join(folder, "index")
            with suppress(FileNotFoundError):
                shutil.copy2(self.index, index)
            yield Checkout(self.repo, self.folder, index, self.objects)

    def reset_index(self, tree: str) -> None:
        """Make the index that of `tree`, and leave the files alone."""
        self.git("read-tree", "--reset", tree)

    def check_out(self, tree: str) -> None:
        """Make the tracked files those of `tree`. Only files that differ are written."""
        self.git("read-tree", "--reset", "-u", tree)
        if self.sparse and not self.objects:
            self._check_out_beyond_sparse_patterns(tree)

    def _check_out_beyond_sparse_patterns(self, tree: str) -> None:
        """Work has to be in sight wherever it lies, so add every file that differs from the user's HEAD."""
        head = self.repo.resolve("HEAD") or EMPTY_TREE
        differing = self.paths("diff-tree", "-r", "--name-only", "--diff-filter=d", head, tree)
        hidden = [path for path in differing if not os.path.lexists(os.path.join(self.folder, path))]
        if hidden:
            self.git("update-index", "--no-skip-worktree", "-z", "--stdin", stdin=hidden)
            self.git("checkout-index", "-f", "-u", "-z", "--stdin", stdin=hidden)

    def clean(self, spared: Sequence[str]) -> None:
        """Delete untracked files and Python's bytecode, but not other ignored files or the `spared` paths."""
        # Python trusts bytecode by its source's size and time in seconds, which two commits can share.
        patterns = [f"!{BYTECODE}/", "!*.pyc", *map(ignore_pattern, spared)]
        command = ["clean", "-f", "-f", "-d", *(f"--exclude={pattern}" for pattern in patterns)]
        if ".gitignore" in self.git(*command):
            self.git(*command)  # a deleted .gitignore was hiding other files

    def status(self, left_out: Sequence[str] = ()) -> Status:
        """What differs from the index. Unlike `git status`, this starts no git inside a submodule."""
        excludes = [f"--exclude={pattern}" for pattern in (f"{BYTECODE}/", *map(ignore_pattern, left_out))]
        listing = ("-z", "-t", "--stage", "--modified", "--others", "--exclude-standard")
        rows = "\0" + self.git("ls-files", *listing, *excludes)
        gitlinks = {path: commit for commit, path in _GITLINK_ROW.findall(rows)}
        changed = [path for path in dict.fromkeys(_CHANGED_ROW.findall(rows)) if not is_bytecode(path)]
        return Status(changed, _UNTRACKED_ROW.findall(rows), gitlinks)

    def modified(self) -> list[str]:
        return [path for path in self.paths("ls-files", "--modified") if not is_bytecode(path)]

    def tracked(self, paths: Iterable[str]) -> set[str]:
        """Those of the paths that the index has, as a file or as a folder."""
        wanted = set(paths)
        if not wanted:
            return set()
        files = self.paths("ls-files")
        known = set(files)
        for folder in {os.path.dirname(path) for path in files}:
            while folder:
                known.add(folder)
                folder = os.path.dirname(folder)
        return wanted & known

    def stage(self, paths: Iterable[str]) -> None:
        """Put these paths in the index as they are on disk. An unreadable file is passed over."""
        present, gone = [], []
        for path in paths:
            full = os.path.join(self.folder, path)
            if not self._is_storable(path):
                gone.append(path)
            elif os.path.islink(full) or os.access(full, os.R_OK):
                present.append(path)
        if gone:
            self.git("update-index", "--force-remove", "-z", "--stdin", stdin=gone)
        if present:
            self.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=present)

    def _is_storable(self, path: str) -> bool:
        if self.is_beyond_link(path):
            return False
        full = os.path.join(self.folder, path)
        try:
            mode = os.lstat(full).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return False
        except PermissionError:
            return True
        if stat.S_ISDIR(mode):
            return os.path.exists(os.path.join(full, ".git"))
        return stat.S_ISREG(mode) or stat.S_ISLNK(mode)

    def is_beyond_link(self, path: str) -> bool:
        """Whether one of the path's folders is a symbolic link."""
        parent = os.path.dirname(path)
        while parent:
            if os.path.islink(os.path.join(self.folder, parent)):
                return True
            parent = os.path.dirname(parent)
        return False

    def write_tree(self) -> str:
        return self.git("write-tree")

    def snapshot(self, status: Status, left_out: Sequence[str] = (), forced: Sequence[str] = ()) -> str:
        """Store every file that git does not ignore, and the `forced` ones, and return their tree.

        `status` is the current one, without the paths that are `left_out`.
        A nested repository gives its files, since nobody could follow a pointer to its commit. So does a
        submodule that holds anything unpublished. This changes the index, so call it on a `scratch`.
        """
        opened: set[str] = set()
        while True:
            nested = self._unpublished(status, left_out) - opened
            if not nested:
                break
            opened |= nested
            self._treat_as_folders(nested)
            status = self.status(left_out)
        untracked = [path.removesuffix("/") for path in status.untracked]
        self.stage([*status.changed, *untracked, *forced])
        return self.write_tree()

    def _treat_as_folders(self, repositories: Iterable[str]) -> None:
        """Git looks into a nested repository once the index has a file in it. Staging drops that file."""
        rows = []
        for path in repositories:
            rows.append(f"0 {'0' * 40}\t{path}")
            rows.append(f"100644 {EMPTY_BLOB}\t{path}/.loopx-none")
        self.git("update-index", "-z", "--index-info", stdin=rows)

    def _unpublished(self, status: Status, left_out: Sequence[str]) -> set[str]:
        """The repositories in this folder that a pointer to a commit would not describe."""
        candidates = [*status.gitlinks, *(path[:-1] for path in status.untracked if path.endswith("/"))]
        if not candidates:
            return set()
        declared = self.submodules()
        found = set()
        for path in candidates:
            full = os.path.join(self.folder, path)
            if os.path.islink(full) or not os.path.isdir(full) or not os.listdir(full):
                continue
            recorded = status.gitlinks.get(path)
            if path not in declared or not self._is_published(full, recorded, inside(path, left_out)):
                found.add(path)
        return found

    def _is_published(self, folder: str, recorded: str | None, left_out: Sequence[str]) -> bool:
        """Whether a submodule holds just the recorded commit, or one that its remote has."""
        module = repository_at(folder)
        if module is None:
            return False
        head = module.resolve("HEAD")
        if head is None:
            return False
        if head != recorded and module.git("rev-list", "-1", head, "--not", "--remotes"):
            return False
        index, objects = os.path.join(module.git_dir, "index"), os.path.join(module.common_dir, "objects")
        with Checkout(self.repo, folder, index, objects).scratch() as files:
            files.git("read-tree", "--reset", head)
            status = files.status(left_out)
            return not (status.changed or status.untracked or files._unpublished(status, left_out))

    def submodules(self) -> dict[str, str]:
        """The name of each submodule that .gitmodules declares, by its path."""
        file = os.path.join(self.folder, ".gitmodules")
        if not os.path.isfile(file):
            return {}
        found = self.repo.run(
            "config", "-z", "-f", file, "--get-regexp", r"^submodule\..*\.path$", check=False
        )
        names = {}
        for entry in os.fsdecode(found.stdout).split("\0")[:-1]:
            key, _, path = entry.partition("\n")
            names[path] = key.removeprefix("submodule.").removesuffix(".path")
        return names

    def gitlinks(self) -> dict[str, str]:
        """The commit that the index has for each submodule, by its path."""
        rows = "\0" + self.git("ls-files", "-z", "-t", "--stage")
        return {path: commit for commit, path in _GITLINK_ROW.findall(rows)}


def own_checkout(repo: Repo) -> Checkout:
    """A repository's own folder and index. Change the index only in a `scratch`."""
    return Checkout(repo, repo.root, os.path.join(repo.git_dir, "index"))


def repository_at(folder: str) -> Repo | None:
    """The repository whose top folder this is. No parent folder is searched."""
    git_dir = os.path.join(folder, ".git")
    link = read_text(git_dir)
    if link:
        git_dir = os.path.realpath(os.path.join(folder, link.removeprefix("gitdir: ")))
    if not os.path.isfile(os.path.join(git_dir, "HEAD")):
        return None
    return Repo(folder, git_dir)


def restore_paths(repo: Repo, tree: str, source: str, paths: Iterable[str]) -> str:
    """`tree`, with these files or folders as they are in `source`. One that `source` lacks is removed."""
    wanted = set(paths)
    with tempfile.TemporaryDirectory() as folder:
        files = Checkout(
            repo, folder, os.path.join(folder, "index"), os.path.join(repo.common_dir, "objects")
        )
        fields = files.paths("diff-tree", "-r", "--no-renames", "--ignore-submodules=none", tree, source)
        rows = []
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            if is_within(path, wanted):
                _, mode, _, oid, _ = header.split()
                rows.append(f"{mode} {oid}\t{path}")
        files.git("read-tree", tree)
        files.git(
            "update-index", "-z", "--index-info", stdin=sorted(rows)
        )  # removals have mode 0, so go first
        return files.git("write-tree", "--missing-ok")  # a partial clone need not fetch the other files


def flush_lfs_content(repo: Repo, old: str, new: str) -> None:
    """Flush the Git LFS content that a tree has gained. Git LFS does not wait for the disk."""
    store = os.path.join(repo.common_dir, config.get(repo, "lfs.storage") or "lfs", "objects")
    if not os.path.isdir(store):
        return
    patch = repo.git("diff-tree", "-r", "-p", "-G^oid sha256:", old, new)
    for oid in re.findall(r"^\+oid sha256:([0-9a-f]{64})$", patch, re.MULTILINE):
        folder = os.path.join(store, oid[:2], oid[2:4])
        sync_to_disk(os.path.join(folder, oid))
        sync_to_disk(folder)


def matching_files(repo: Repo, tree: str, pathspecs: Sequence[str]) -> str:
    """A listing of the tree's files that match, which changes whenever one of them does."""
    return repo.git("diff-tree", "-r", "-z", EMPTY_TREE, tree, "--", *pathspecs)


def ignore_pattern(path: str) -> str:
    """The gitignore pattern for exactly this path."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?")


def inside(folder: str, paths: Iterable[str]) -> list[str]:
    """The paths that lie in a folder, relative to it."""
    return [path.removeprefix(f"{folder}/") for path in paths if path.startswith(f"{folder}/")]


def is_within(path: str, roots: set[str]) -> bool:
    """Whether the path is one of `roots`, or lies in one."""
    while path:
        if path in roots:
            return True
        path = os.path.dirname(path)
    return False


def is_bytecode(path: str) -> bool:
    return BYTECODE in path.split("/")


def status_paths(repo: Repo) -> list[str]:
    """What `git status` lists in the user's checkout. An untracked folder is one entry."""
    output = repo.run(
        "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", check=False
    ).stdout
    return [row[3:] for row in os.fsdecode(output).split("\0")[:-1]]


def uncommitted_paths(repo: Repo) -> list[str]:
    """The files of the user's checkout that differ from HEAD, untracked ones included."""
    status = ("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty")
    output = repo.run("--no-optional-locks", "-c", "core.fsmonitor=false", *status, check=False).stdout
    return [row[3:] for row in os.fsdecode(output).split("\0")[:-1]]
