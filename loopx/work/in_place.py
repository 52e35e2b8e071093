"""The user's own checkout as a workspace, for `--in-place`."""

from collections.abc import Iterable

from loopx.git import Repo
from loopx.git.checkouts import own_checkout
from loopx.work import ignored
from loopx.work.problems import package_problems, submodule_problems


class UserCheckout:
    """Reads the user's files. Their HEAD and index are never touched."""

    def __init__(self, repo: Repo) -> None:
        self.folder = repo.root
        self._files = own_checkout(repo)

    def snapshot(self) -> str:
        """The tree of every file that git does not ignore and can store."""
        with self._files.scratch() as files:
            return files.snapshot(files.status())

    def ignored_files(self, since: float) -> list[str]:
        """Those that a host may have written since then."""
        return ignored.written_files(self._files, (), since)

    def problems(self, paths: Iterable[str]) -> dict[str, str]:
        """Why any of these changed paths cannot land."""
        changed = list(paths)
        return submodule_problems(self._files.submodules(), changed) | package_problems(self._files, changed)
