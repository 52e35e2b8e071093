"""Writing a commit of an existing tree. No ref moves and no hook runs.

State commits are built from file contents instead, by `fast_import`.
"""

import os
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from loopx.errors import Refused
from loopx.git import config, objects
from loopx.git.repo import DURABLE, Repo, run, write_failure


class Identity(NamedTuple):
    """Who commits. `author` and `committer` have the form `Name <email>`."""

    name: str
    author: str
    committer: str
    sign: bool


NOBODY = Identity("loopx", "loopx <loopx>", "loopx <loopx>", sign=False)


def identity(repo: Repo) -> Identity:
    """Git's configured identity. It is never guessed from the host's name, which would publish that."""
    settings = config.matching(repo, r"^(user|author|committer)\.|^commit\.gpgsign$")

    def lookup(role: str, field: str) -> str:
        value = (
            os.environ.get(f"GIT_{role}_{field}".upper())
            or settings.get(f"{role}.{field}")
            or settings.get(f"user.{field}")
        )
        if not value and field == "email":
            value = os.environ.get("EMAIL")
        return re.sub(r"[<>\x00-\x1f]", "", value or "").strip()

    def person(role: str) -> str | None:
        name = lookup(role, "name")
        email = lookup(role, "email")
        if name and email:
            return f"{name} <{email}>"
        return None

    author = person("author")
    if author is None:
        raise Refused(
            "no_identity",
            "Git does not know who you are, and every state change is a commit.",
            "Run: git config --global user.name NAME && git config --global user.email you@example.com",
        )
    sign = settings.get("commit.gpgsign", "").lower() not in ("", "false", "no", "off", "0")
    return Identity(lookup("author", "name"), author, person("committer") or author, sign)


def create(repo: Repo, tree: str, message: str, parents: Sequence[str], who: Identity) -> str:
    """Write a durable commit, signed if `who.sign`, and return its id.

    The tree is made durable too. The parents must be durable already, so none may be a scratch commit.
    """
    objects.make_durable(repo, tree, known=parents)
    if who.sign or "GIT_AUTHOR_DATE" in os.environ or "GIT_COMMITTER_DATE" in os.environ:
        commit = create_with_git(repo, tree, message, parents, who)
    else:
        commit = _write(repo, tree, message, parents, who)
    objects.flush(repo, [commit])
    return commit


def scratch(
    repo: Repo, tree: str, parents: Sequence[str], message: str = "Trial\n", who: Identity = NOBODY
) -> str:
    """Write a commit cheaply, to merge or check out. It is never signed, and a power cut can lose it."""
    return _write(repo, tree, message, parents, who)


def _write(repo: Repo, tree: str, message: str, parents: Sequence[str], who: Identity) -> str:
    when = f"{int(time.time())} {time.strftime('%z')}"
    lines = [f"tree {objects.tree_id(repo, tree)}"]
    for parent in dict.fromkeys(parents):
        if not objects.is_id(parent):
            raise ValueError(f"A parent must be a full commit id, not {parent!r}")
        lines.append(f"parent {parent}")
    lines += [f"author {who.author} {when}", f"committer {who.committer} {when}", "", message]
    # Git and the forges refuse a commit that holds a NUL.
    text = "\n".join(lines).replace("\0", " ")
    return objects.write(repo, "commit", text.encode(errors="replace"))


def create_with_git(repo: Repo, tree: str, message: str, parents: Sequence[str], who: Identity) -> str:
    """Have the git program write the commit. It can sign, and it reads dates from the environment."""
    env = repo.env()
    for role, person in (("AUTHOR", who.author), ("COMMITTER", who.committer)):
        name, _, email = person.removesuffix(">").partition(" <")
        env[f"GIT_{role}_NAME"] = name
        env[f"GIT_{role}_EMAIL"] = email
    command = [*DURABLE, "commit-tree", f"{tree}^{{tree}}"]
    for parent in parents:
        command += ["-p", parent]
    action = "store the commit"
    if who.sign:
        command.append("-S")
        action = "sign the commit, as commit.gpgsign asks"
    process = run(*command, cwd=repo.root, env=env, stdin=message.encode(errors="replace"), check=False)
    if process.returncode:
        raise write_failure(action, process.stderr)
    return process.stdout.decode().strip()
