"""Saving refs, with all their history, in one file that `git fetch` can read."""

from collections.abc import Iterable

from loopx.git.repo import Repo, sync_to_disk


def create(repo: Repo, path: str, names: Iterable[str]) -> None:
    repo.git(
        "bundle", "create", "--quiet", path, "--stdin", stdin="".join(f"{name}\n" for name in names).encode()
    )
    repo.git("bundle", "verify", "--quiet", path)
    sync_to_disk(path)
