"""Writing a commit from file contents, with `git fast-import`. No ref moves.

One short process costs less than importing libgit2's bindings, and it stores a large change as one pack.
"""

import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from loopx.git import commits
from loopx.git.repo import DURABLE, Repo, write_failure

_SCRATCH_REF = b"refs/loopx/building"  # fast-import needs a name; it is reset before anything is saved


class Written(NamedTuple):
    commit: str
    trees: dict[str, str]  # the id of each folder above a changed file, unless the folder is gone


def commit_files(
    repo: Repo, files: Mapping[str, bytes | None], message: str, parents: Sequence[str], who: commits.Identity
) -> Written:
    """Durably commit the first parent's tree with these files replaced, or removed where they are None."""
    when = f"{int(time.time())} +0000"
    stream = [
        b"commit %s\nmark :1\n" % _SCRATCH_REF,
        f"author {who.author} {when}\ncommitter {who.committer} {when}\n".encode(),
        _data(message.encode()),
    ]
    stream += [f"from {parent}\n".encode() for parent in parents[:1]]
    stream += [f"merge {parent}\n".encode() for parent in parents[1:]]
    # Removals go first, so that a file can take the place of a folder.
    stream += [b"D %s\n" % _quoted(path) for path, content in files.items() if content is None]
    for path, content in files.items():
        if content is not None:
            stream += [b"M 100644 inline %s\n" % _quoted(path), _data(content)]
    stream.append(b"\nget-mark :1\n")
    folders = folders_above(list(files))
    stream += [b"ls :1 %s\n" % _quoted(folder) for folder in folders]
    stream.append(b"reset %s\n\n" % _SCRATCH_REF)

    commit, *listed = _run(repo, stream).splitlines()
    if who.sign:
        commit = commits.create_with_git(repo, commit, message, parents, who)
    trees = {}
    for folder, line in zip(folders, listed, strict=True):
        if line.startswith("040000"):
            _mode, _kind, oid, *_ = line.split()
            trees[folder] = oid
    return Written(commit, trees)


def folders_above(paths: Sequence[str]) -> list[str]:
    """Every folder that holds one of the paths, at any depth, except the root."""
    folders = set()
    for path in paths:
        folder = os.path.dirname(path)
        while folder.strip("/"):
            folders.add(folder)
            folder = os.path.dirname(folder)
    return sorted(folders)


def _run(repo: Repo, stream: list[bytes]) -> str:
    # From a file, not a pipe: if we are killed, git must not take half a stream for a whole one.
    path = os.path.join(repo.common_dir, "objects", f"tmp_loopx_{os.urandom(6).hex()}")
    with open(path, "w+b") as source:
        os.remove(path)
        source.writelines(stream)
        source.seek(0)
        process = subprocess.run(
            ["git", *DURABLE, "fast-import", "--quiet", "--depth=0"],
            cwd=repo.root,
            env=repo.env(),
            stdin=source,
            capture_output=True,
            start_new_session=True,
        )
    if process.returncode:
        raise write_failure("store the commit", process.stderr)
    return process.stdout.decode()


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def _quoted(path: str) -> bytes:
    raw = path.encode(errors="surrogateescape")
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % ord(match.group()), raw)
