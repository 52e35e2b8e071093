"""Writing a commit, durably, without moving any ref.

`git fast-import` does it: one short process costs less than importing libgit2's bindings, and it
stores a large change as one pack.
"""

import hashlib
import os
import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from loopx.errors import Refused, Unavailable
from loopx.git import Repo
from loopx.kernel.tree import join
from loopx.model import layout
from loopx.model.record import Record
from loopx.model.values import clip
from loopx.store.snapshot import Snapshot, row

# The second setting is for git before 2.36. Left to itself, git does not sync loose objects or refs.
DURABLE = ("-c", "core.fsync=objects,derived-metadata,reference", "-c", "core.fsyncObjectFiles=true")
_SCRATCH_REF = b"refs/loopx/building"  # fast-import needs a name; it is reset before anything is saved


class Identity(NamedTuple):
    name: str
    author: str
    committer: str
    sign: bool


class File(NamedTuple):
    content: bytes
    record: Record | None = None  # what it decodes to, if that is known


def identity(repo: Repo) -> Identity:
    """Git's configured identity. It is never guessed from the host's name, which would publish that."""
    listed = repo.run(
        "config", "-z", "--get-regexp", r"^(user|author|committer)\.|^commit\.gpgsign$", check=False
    )
    pairs = (entry.partition("\n") for entry in listed.stdout.decode(errors="replace").split("\0"))
    config = {key: value if given else "true" for key, given, value in pairs}

    def part(role: str, field: str) -> str:
        found = os.environ.get(f"GIT_{role}_{field}".upper()) or config.get(f"{role}.{field}")
        found = (
            found or config.get(f"user.{field}") or (os.environ.get("EMAIL") if field == "email" else None)
        )
        return re.sub(r"[<>\x00-\x1f]", "", found or "").strip()

    author, committer = ((part(role, "name"), part(role, "email")) for role in ("author", "committer"))
    if not all(author):
        raise Refused(
            "no_identity",
            "Git does not know who you are, and every state change is a commit.",
            "Run: git config --global user.name NAME && git config --global user.email you@example.com",
        )
    sign = config.get("commit.gpgsign", "").lower() not in ("", "false", "no", "off", "0")
    return Identity(
        author[0],
        "{} <{}>".format(*author),
        "{} <{}>".format(*(committer if all(committer) else author)),
        sign,
    )


def message(subject: str, trailers: Mapping[str, str | None], redact: Callable[[str], str] = str) -> str:
    """Each part is one line, so that a user's text cannot pose as a trailer.

    Cutting can both hide a secret from the scanner and make a new finding, so `redact` runs twice.
    """
    lines = (f"Loopx-{key}: {_one_line(value)}" for key, value in trailers.items() if value)
    return redact(clip(_one_line(redact(subject)), 100)) + "\n\n" + "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def write(
    base: Snapshot,
    files: Mapping[str, File | None],
    text: str,
    who: Identity,
    merged: Sequence[str] = (),
) -> str:
    """Commit `base` with these files replaced or removed. `merged` are further parents."""
    folders = sorted({path[:end] for path in files for end in range(len(path)) if path[end] == "/"})
    when = f"{int(time.time())} +0000"
    stream = [b"commit %s\nmark :1\n" % _SCRATCH_REF]
    stream += [
        f"author {who.author} {when}\ncommitter {who.committer} {when}\n".encode(),
        _data(text.encode()),
    ]
    stream += [f"from {base.revision}\n".encode()] if base.revision else []
    stream += [f"merge {parent}\n".encode() for parent in merged]
    for path, file in sorted(files.items(), key=lambda pair: pair[1] is not None):
        stream += (
            [b"M 100644 inline %s\n" % _quoted(path), _data(file.content)]
            if file
            else [b"D %s\n" % _quoted(path)]
        )
    stream += [b"\nget-mark :1\n", *(b"ls :1 %s\n" % _quoted(folder) for folder in folders)]
    stream += [b"reset %s\n\n" % _SCRATCH_REF]
    revision, *listed = _import(base.store.repo, stream).splitlines()
    if who.sign:
        revision = _signed(base.store.repo, revision, text, who, [*filter(None, [base.revision]), *merged])
    oids = {
        folder: line.split()[2]
        for folder, line in zip(folders, listed, strict=True)
        if line.startswith("040000")
    }
    _remember(base, files, {"": revision, **oids}, folders)
    return revision


def _import(repo: Repo, stream: list[bytes]) -> str:
    # From a file, not a pipe: if we are killed, git must not take half a stream for a whole one.
    path = os.path.join(repo.common_dir, "objects", f"tmp_loopx_{os.urandom(6).hex()}")
    with open(path, "w+b") as source:
        os.remove(path)
        source.writelines(stream)
        source.seek(0)
        command = ["git", *DURABLE, "fast-import", "--quiet", "--depth=0"]
        done = subprocess.run(
            command, cwd=repo.root, env=repo.env(), stdin=source, capture_output=True, start_new_session=True
        )
    if done.returncode:
        raise failure("store the commit", done.stderr)
    return done.stdout.decode()


def failure(act: str, stderr: bytes) -> Unavailable:
    """Git's own words, less its notice about the older of the two sync settings."""
    lines = (line for line in stderr.decode(errors="replace").splitlines() if "fsyncObjectFiles" not in line)
    said = " ".join(filter(None, lines))
    hint = "Nothing was written. Fix that (a full disk or a read-only .git, say) and try again."
    return Unavailable("git_failed", f"Git could not {act}: {said}", hint)


def _signed(repo: Repo, unsigned: str, text: str, who: Identity, parents: list[str]) -> str:
    name, _, email = who.committer.removesuffix(">").partition(" <")
    command = ["-c", f"committer.name={name}", "-c", f"committer.email={email}", "commit-tree", "-S"]
    command += [f"{unsigned}^{{tree}}", *(part for parent in parents for part in ("-p", parent))]
    done = repo.run(*DURABLE, *command, stdin=text.encode(), check=False)
    if done.returncode:
        raise failure("sign the commit, as commit.gpgsign asks", done.stderr)
    return done.stdout.decode().strip()


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def _quoted(path: str) -> bytes:
    raw = path.encode(errors="surrogateescape")
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], raw)


def _remember(
    base: Snapshot, files: Mapping[str, File | None], oids: dict[str, str], folders: list[str]
) -> None:
    """Put the new folders in the cache, so that the next command parses nothing."""
    listings = {folder: tuple(map(dict, base.listing(folder))) for folder in ("", *folders)}
    changed: dict[str, dict[str, File | None]] = {folder: {} for folder in listings}
    for path, file in files.items():
        folder, _, name = path.rpartition("/")
        changed[folder][name] = file
        _put(listings[folder][0], name, file and blob_id(file.content))
    for path in folders:
        folder, _, name = path.rpartition("/")
        _put(listings[folder][1], name, oids.get(path))
    cache = base.store.cache
    for folder, oid in oids.items():
        cache.put(f"listing:{folder}", oid, listings[folder])
        key, before = base.key("records", folder), base.oid(folder)
        rows = cache.get(key, before) if before and base.listing(folder)[0] else {}
        news = {name: file for name, file in changed[folder].items() if layout.kind_of(join(folder, name))}
        if rows is not None and all(file is None or file.record for file in news.values()):
            for name, file in news.items():
                _put(rows, name, file and file.record and row(listings[folder][0][name], file.record))
            cache.put(key, oid, rows)
    cache.flush()


def _put(mapping: dict[str, Any], key: str, value: object) -> None:
    if value:
        mapping[key] = value
    else:
        mapping.pop(key, None)
