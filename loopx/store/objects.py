"""Reading git objects, through libgit2. Only a cache miss comes here."""

import os

import pygit2

from loopx.errors import Refused
from loopx.git import Repo
from loopx.store.store import missing

# libgit2 refuses a repository with an extension that it does not know. These leave objects alone.
pygit2.option(pygit2.enums.Option.SET_EXTENSIONS, ["refstorage", "partialclone", "relativeworktrees"], 3)
pygit2.option(pygit2.enums.Option.ENABLE_CACHING, False)
# `Repo` has asked git about ownership, and git reads `safe.directory` from more places.
pygit2.option(pygit2.enums.Option.SET_OWNER_VALIDATION, False)


class Objects:
    def __init__(self, repo: Repo) -> None:
        try:
            self.git = pygit2.Repository(repo.common_dir, pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
        except pygit2.GitError as error:
            raise Refused(
                "unsupported_repository", f"Cannot open this repository: {error}.", "Run `git fsck`."
            ) from None
        if quarantine := os.environ.get("GIT_QUARANTINE_PATH"):  # a push that is not accepted yet
            self.git.odb.add_disk_alternate(os.path.abspath(quarantine))

    def listing(self, oid: str) -> tuple[dict[str, str], dict[str, str]]:
        """The files and the folders of a tree, or of a commit's tree."""
        found = self._get(oid)
        tree = self._get(str(found.tree_id)) if isinstance(found, pygit2.Commit) else found
        files: dict[str, str] = {}
        folders: dict[str, str] = {}
        for entry in tree.peel(pygit2.Tree):
            if entry.type_str != "commit":
                name = (entry.raw_name or b"").decode(errors="surrogateescape")
                (folders if entry.type_str == "tree" else files)[name] = str(entry.id)
        return files, folders

    def content(self, oid: str, path: str = "") -> bytes:
        return self._get(oid, path).read_raw()

    def _get(self, oid: str, path: str = "") -> pygit2.Object:
        try:
            return self.git[oid]
        except (KeyError, OSError, pygit2.GitError):
            raise missing(oid, path) from None
