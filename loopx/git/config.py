"""Reading and changing git's configuration, through the git program, which knows all of its sources."""

import os

from loopx.git.repo import Repo


def get(repo: Repo, key: str, *options: str) -> str | None:
    """A key's effective value. `options` are those of `git config`, such as `--local` or `--type=bool`."""
    values = get_all(repo, key, *options)
    if not values:
        return None
    return values[-1]


def get_all(repo: Repo, key: str, *options: str) -> list[str]:
    """Every value of a key, in the order that git reads them."""
    output = repo.run("config", "-z", *options, "--get-all", key, check=False).stdout
    return os.fsdecode(output).split("\0")[:-1]


def matching(repo: Repo, pattern: str) -> dict[str, str]:
    """The effective value of each key that matches a regular expression."""
    output = repo.run("config", "-z", "--get-regexp", pattern, check=False).stdout
    values = {}
    for entry in output.decode(errors="replace").split("\0")[:-1]:
        key, has_value, value = entry.partition("\n")
        if not has_value:
            value = "true"
        values[key] = value
    return values


def add(repo: Repo, key: str, value: str) -> None:
    """Add a value to a key in the clone's own config file."""
    repo.git("config", "--local", "--add", key, value)


def remove(repo: Repo, key: str, value: str) -> None:
    """Remove a value from a key in the clone's own config file, if it is there."""
    if value in get_all(repo, key, "--local"):
        repo.git("config", "--local", "--fixed-value", "--unset-all", key, value)
