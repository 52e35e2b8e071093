"""The remotes that a clone is configured with. URLs are given after git's `insteadOf` rules."""

import os

from loopx.git.repo import Repo


def names(repo: Repo) -> list[str]:
    return repo.git("remote").split()


def add(repo: Repo, name: str, url: str) -> None:
    repo.git("remote", "add", "--", name, url)


def remove(repo: Repo, name: str) -> None:
    """Remove a remote, with its tracking refs."""
    repo.git("remote", "remove", "--", name)


def fetch_url(repo: Repo, remote: str) -> str | None:
    """Where git fetches from, or None if there is no such remote."""
    return next(iter(_urls(repo, remote)), None)


def push_urls(repo: Repo, remote: str) -> list[str]:
    """Each place that git pushes to."""
    return _urls(repo, remote, "--push", "--all")


def _urls(repo: Repo, remote: str, *options: str) -> list[str]:
    output = repo.run("remote", "get-url", *options, "--", remote, check=False).stdout
    return os.fsdecode(output).splitlines()


def all_urls(repo: Repo, remote: str) -> list[str]:
    """The fetch URL and then the push URLs, for the price of one process."""
    import re

    return re.findall(rf"(?m)^{re.escape(remote)}\t(.*) \((?:fetch|push)\)", repo.git("remote", "-v"))
