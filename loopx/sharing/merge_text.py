"""Merging what is not a field: prose, comments, unknown keys and files that loopx does not read."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

from loopx.git import merges
from loopx.git.objects import blob_id
from loopx.model.record import Record
from loopx.store import codec

LARGEST_KEPT = 250_000  # bytes of a file whose text is copied into a conflict


class Version(NamedTuple):
    """A file as it is stored, with nothing redacted."""

    path: str
    content: bytes
    record: Record | None


def merge_lines(base: bytes, ours: bytes, theirs: bytes, favour: Literal["ours", "theirs", "union"]) -> bytes:
    """A three-way merge in which `favour` decides the lines that both changed, so no marker is left."""
    merged = merges.merge_lines(base, ours, theirs, favour)
    if merged is not None:
        return merged
    # Git does not merge binary files, so one side is taken whole.
    if favour == "ours":
        return ours
    return theirs


def merge_lines_both_ways(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bytes]:
    """The merge that favours our side, and the one that favours theirs. They differ if the sides clash."""
    return merge_lines(base, ours, theirs, "ours"), merge_lines(base, ours, theirs, "theirs")


def restate(version: Version | None, record: Record) -> bytes:
    """The file with the fields of `record`, keeping the comments and unknown keys that a person added."""
    if version is None or version.record is None or codec.encode(version.record) == version.content:
        return codec.encode(record)
    content = codec.rewrite(version.content, version.record, record)
    if _decodes_to(content, record):
        return content
    return codec.encode(record)


def _decodes_to(content: bytes, record: Record) -> bool:
    decoded = codec.decode(record.path, content)
    return decoded is not None and replace(decoded, found_at=record.found_at) == record


def merge_remarks(
    base: Version | None, ours: Version, theirs: Version, record: Record
) -> tuple[bytes, bytes]:
    """Our file and theirs for a merged record. They differ only if their comments or unknown keys clash."""
    # Once all three files have the same fields, only comments and unknown keys can differ.
    files = [restate(version, record) for version in (base, ours, theirs)]
    base_file, our_file, their_file = files
    base_lines, our_lines, their_lines = (sorted(file.splitlines()) for file in files)
    if our_lines in (base_lines, their_lines):
        return their_file, their_file
    if their_lines == base_lines:
        return our_file, our_file
    union = merge_lines(base_file, our_file, their_file, "union")
    if _decodes_to(union, record):
        return union, union
    return our_file, their_file


def as_value(content: bytes | None) -> Any:
    """A file as a conflict keeps it: its text or, if it is large or binary, the id of its git object."""
    if content is None:
        return None
    text = content.decode(errors="replace")
    if len(content) <= LARGEST_KEPT and "\0" not in text and text.encode() == content:
        return text
    return {"object": blob_id(content)}
