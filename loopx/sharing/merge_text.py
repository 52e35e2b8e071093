"""Merging what is not a field: prose, comments, unknown keys and files that loopx does not read."""

import os
import tempfile
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from loopx import git
from loopx.model.record import Record
from loopx.store import codec
from loopx.store.commits import blob_id

LARGEST_KEPT = 250_000  # of a file that is copied into a conflict


class Version(NamedTuple):
    """A file as it is stored, with nothing redacted."""

    path: str
    content: bytes
    record: Record | None


def merge_lines(base: bytes, ours: bytes, theirs: bytes, favour: Literal["ours", "theirs", "union"]) -> bytes:
    """A three-way merge in which `favour` decides the lines that both changed, so no marker is left."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
            with open(os.path.join(folder, name), "wb") as file:
                file.write(content)
        arguments = ("merge-file", "-p", f"--{favour}", "ours", "base", "theirs")
        done = git.run(*arguments, cwd=folder, env=git.neutral_env(), check=False)
    if done.returncode:  # binary
        return ours if favour == "ours" else theirs
    return done.stdout


def restate(version: Version | None, record: Record) -> bytes:
    """The file, made to say `record`, with whatever a person added to it."""
    if version is None or version.record is None or codec.encode(version.record) == version.content:
        return codec.encode(record)
    content = codec.rewrite(version.content, version.record, record)
    return content if says(content, record) else codec.encode(record)


def says(content: bytes, record: Record) -> bool:
    found = codec.decode(record.path, content)
    return found is not None and replace(found, found_at=record.found_at) == record


def merge_remarks(
    base: Version | None, ours: Version, theirs: Version, record: Record
) -> tuple[bytes, bytes]:
    """Our file and theirs for a merged record. They differ only if a person's additions clash.

    Once all three say the same fields, what still differs between them is comments and unknown keys.
    """
    was, mine, other = (restate(each, record) for each in (base, ours, theirs))
    lines = [sorted(each.splitlines()) for each in (was, mine, other)]
    if lines[1] in (lines[0], lines[2]):
        return other, other
    if lines[2] == lines[0]:
        return mine, mine
    both = merge_lines(was, mine, other, "union")
    return (both, both) if says(both, record) else (mine, other)


def as_value(content: bytes | None) -> Any:
    """A file as a conflict keeps it: its text, or the id of an object that the merge's parents hold."""
    if content is None:
        return None
    text = content.decode(errors="replace")
    readable = len(content) <= LARGEST_KEPT and "\0" not in text and text.encode() == content
    return text if readable else {"object": blob_id(content)}
