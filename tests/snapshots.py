"""Building a fixture's folders once in each test process, and copying them for every later test."""

import os
from pathlib import Path

# A clone that has no list of places is its own original. With the list, a copy would take a new id.
LEFT_OUT = "clone-places"
ROOT_MARK = b"<the test's own folder>"
_saved = {}


def build_once(root, names, build, *arguments):
    """Call `build`, which fills these folders of `root`, or else repeat what it did for an earlier test.

    That is repeated only if the folders held the same beforehand, and `arguments` were the same.
    """
    key = (build.__code__, arguments, tuple(_read(root, names)))
    if key in _saved:
        result, entries = _saved[key]
        _write(root, entries)
        return result
    result = build()
    _saved[key] = result, list(_read(root, names))
    return result


def _read(root, names):
    """The path, mode and content of each file, and of each folder, whose content is None."""
    for name in names:
        for folder, folders, files in os.walk(root / name):
            folders.sort()
            yield Path(folder).relative_to(root), 0, None
            for path in (Path(folder, file) for file in sorted(files) if file != LEFT_OUT):
                content = path.read_bytes().replace(bytes(root), ROOT_MARK)
                yield path.relative_to(root), path.stat().st_mode, content


def _write(root, entries):
    for relative, mode, content in entries:
        path = root / relative
        if content is None:
            path.mkdir(exist_ok=True)
            continue
        path.unlink(missing_ok=True)  # git's objects are read-only
        path.write_bytes(content.replace(ROOT_MARK, bytes(root)))
        path.chmod(mode)
