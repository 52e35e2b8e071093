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


def origins(repo: Repo) -> list[tuple[str, str]]:
    """Each key that is set, after where it is set, such as `file:.git/config`."""
    fields = repo.git("config", "--list", "--name-only", "--show-origin", "-z").split("\0")
    return list(zip(fields[0::2], fields[1::2], strict=False))


def editor(repo: Repo) -> str:
    """The shell command that git would edit a message with."""
    return repo.git("var", "GIT_EDITOR")


def strip_comments(repo: Repo, message: str) -> str:
    """A commit message without the lines that the config marks as comments."""
    return repo.git("stripspace", "--strip-comments", stdin=os.fsencode(message))


def hooks_folder(repo: Repo) -> str:
    """Where git looks for hooks."""
    return os.path.join(repo.root, repo.git("rev-parse", "--git-path", "hooks"))


def hook_names(repo: Repo, event: str) -> list[str]:
    """The config-based hooks that are enabled for an event. Git before 2.54 has none."""
    return os.fsdecode(repo.run("hook", "list", event, check=False).stdout).splitlines()
