"""Reading the state's files and folders from git. Only a cache miss comes here."""

from loopx.errors import Unavailable
from loopx.git import Repo, objects


class Objects:
    """Git's objects, with errors that say how to get the state back."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo

    def listing(self, oid: str) -> tuple[dict[str, str], dict[str, str]]:
        """The ids of the files and of the folders in a tree, or in a commit's tree, by name."""
        try:
            entries = objects.entries(self.repo, oid)
        except objects.MissingObject as error:
            raise _missing(error.oid) from None
        files = {}
        folders = {}
        for name, entry in entries.items():
            if entry.is_tree:
                folders[name] = entry.oid
            elif not entry.is_submodule:
                files[name] = entry.oid
        return files, folders

    def content(self, oid: str, path: str = "") -> bytes:
        """An object's content. `path` only names it in an error."""
        try:
            return objects.read(self.repo, oid)
        except objects.MissingObject:
            raise _missing(oid, path) from None

    def require_whole(self, revision: str) -> None:
        """Raise if git has lost one of a revision's objects."""
        lost = objects.find_missing(self.repo, revision)
        if lost:
            raise _missing(*lost)


def _missing(oid: str, path: str = "") -> Unavailable:
    what = f"Git object {oid} of the state branch"
    if path:
        what += f", {path},"
    hint = "Get it back from another clone: git fetch --refetch --no-filter REMOTE loopx/state"
    return Unavailable("missing_object", f"{what} is missing or damaged.", hint)
