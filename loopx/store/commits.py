"""Writing a commit of the state, durably, without moving any ref."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from loopx.git import fast_import
from loopx.git.commits import Identity
from loopx.git.objects import blob_id
from loopx.git.repo import write_failure
from loopx.model import layout
from loopx.model.record import Record
from loopx.model.values import clip
from loopx.store.snapshot import Row, Snapshot, row

LONGEST_SUBJECT = 100
failure = write_failure


class File(NamedTuple):
    content: bytes
    record: Record | None = None  # what it decodes to, if that is known


Files = Mapping[str, File | None]  # None removes the file


def message(subject: str, trailers: Mapping[str, str | None], redact: Callable[[str], str] = str) -> str:
    """A commit message with a `Loopx-KEY` trailer for each value that is set.

    Each part is put on one line, so that a user's text cannot pose as a trailer.
    """
    # Shortening can both hide a secret from the scanner and make a new finding, so `redact` runs twice.
    subject = redact(clip(_one_line(redact(subject)), LONGEST_SUBJECT))
    lines = [f"Loopx-{key}: {_one_line(value)}" for key, value in trailers.items() if value]
    return subject + "\n\n" + "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    spaces = {ord(char): " " for char in text if not char.isprintable()}
    return " ".join(text.translate(spaces).split())


def write(base: Snapshot, files: Files, text: str, who: Identity, merged: Sequence[str] = ()) -> str:
    """Commit `base` with these files replaced or removed. `merged` are further parents."""
    parents = list(merged)
    if base.revision:
        parents.insert(0, base.revision)
    contents: dict[str, bytes | None] = dict.fromkeys(files)
    for path, file in files.items():
        if file:
            contents[path] = file.content
    written = fast_import.commit_files(base.store.repo, contents, text, parents, who)
    _fill_cache(base, files, {"": written.commit, **written.trees})
    return written.commit


def _fill_cache(base: Snapshot, files: Files, new_oids: dict[str, str]) -> None:
    """Cache the listing and the records of each changed folder, so that the next command parses nothing."""
    changed_files: dict[str, dict[str, File | None]] = {}
    for path, file in files.items():
        folder, name = layout.split(path)
        changed_files.setdefault(folder, {})[name] = file
    changed_folders: dict[str, list[str]] = {}
    for path in fast_import.folders_above(list(files)):
        changed_folders.setdefault(layout.folder_of(path), []).append(path)

    cache = base.store.cache
    for folder, oid in new_oids.items():
        file_oids, folder_oids = map(dict, base.listing(folder))
        for name, file in changed_files.get(folder, {}).items():
            if file:
                file_oids[name] = blob_id(file.content)
            else:
                file_oids.pop(name, None)
        for path in changed_folders.get(folder, []):
            if path in new_oids:
                folder_oids[layout.name_of(path)] = new_oids[path]
            else:
                folder_oids.pop(layout.name_of(path), None)
        cache.put(f"listing:{folder}", oid, (file_oids, folder_oids))
        rows = _updated_rows(base, folder, changed_files.get(folder, {}), file_oids)
        if rows is not None:
            cache.put(base.key("records", folder), oid, rows)
    cache.flush()


def _updated_rows(
    base: Snapshot, folder: str, changed: Files, file_oids: dict[str, str]
) -> dict[str, Row] | None:
    """A folder's cached records after the change, or None if that would take parsing."""
    rows: dict[str, Row] | None = {}
    old_files, _folders = base.listing(folder)
    if old_files:
        rows = base.store.cache.get(base.key("records", folder), base.oid(folder))
    if rows is None:
        return None
    for name, file in changed.items():
        if not layout.kind_of(layout.join(folder, name)):
            continue
        if file is None:
            rows.pop(name, None)
        elif file.record:
            rows[name] = row(file_oids[name], file.record)
        else:
            return None
    return rows
