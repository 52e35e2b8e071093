"""The user's own checkout as a workspace, for `--in-place`."""

from collections.abc import Iterable

from loopx.boundary.report import printable
from loopx.git import Repo
from loopx.git.checkouts import own_checkout


class UserCheckout:
    """Reads the user's files. Their HEAD and index are never touched."""

    def __init__(self, repo: Repo) -> None:
        self.folder = repo.root
        self._files = own_checkout(repo)

    def snapshot(self) -> str:
        """The tree of every file that git does not ignore and can store."""
        with self._files.scratch() as files:
            return files.snapshot()

    def problems(self, paths: Iterable[str]) -> dict[str, str]:
        """Why any of these changed paths cannot land."""
        return submodule_problems(self._files.submodules(), paths)


def submodule_problems(submodules: Iterable[str], paths: Iterable[str]) -> dict[str, str]:
    """The changed paths that lie inside a submodule, and that submodule, each with the reason."""
    changed = list(paths)
    problems = {}
    for module in submodules:
        within = [path for path in changed if path.startswith(f"{module}/")]
        if within:
            reason = (
                f"The submodule {printable(module)} has changes that its own remote lacks, "
                "and they cannot land from this repository."
            )
            problems.update(dict.fromkeys((module, *within), reason))
    return problems
