"""The files that decide whether a validator passes: tests, validator scripts and their settings.

Work that edits them could pass without being right, so this builds its tree with the base's versions.
"""

import json
import re
from collections.abc import Mapping, Sequence
from posixpath import basename
from typing import NamedTuple

from loopx.git import Repo, objects
from loopx.git.objects import Entry
from loopx.work import inline_tests
from loopx.work.check_scripts import TESTS, CheckScripts

SETTINGS = re.compile(
    r"conftest\.py|\.?(pytest|tox|mypy)\.(ini|toml)|noxfile\.py|\.?ruff\.toml|\.flake8|\.coveragerc|\.rspec"
    r"|(jest|vitest|playwright|cypress|eslint|karma)\.(conf|config|setup)\.\w+|\.(mocharc|eslintrc).*"
    r"|phpunit\.xml.*|\.golangci\.\w+|\.pre-commit-config\.yaml"
    r"|(GNU)?makefile"  # a new one would hide the Makefile
)
DEPENDENCIES = re.compile(
    r".*(requirements|constraints).*\.(txt|in)|.*[.-]lock(\.\w+)?|go\.(mod|sum)|Cargo\.toml|Gemfile"
)
# These declare dependencies too, so only their parts about checks are taken from the base.
MIXED_FILES = ("package.json", "pyproject.toml", "setup.cfg")
PACKAGE_KEYS = ("jest", "mocha", "ava", "eslintConfig")
SECTION_START = re.compile(rb"^(?=\[)", re.MULTILINE)
CHECK_SECTION = re.compile(rb"\[+(tool[.:])?(pytest|mypy|pyright|ruff|flake8|pylint|coverage|tox)\b")
IMPORT = re.compile(rb"\s*(import|from|use|using)\b|.*\brequire\(")
DISABLES_TESTS = re.compile(
    rb"skip|xfail|deselect|(collect_|--|#\[|@)ignore|@disabled|\.only\b|\bexit\b|^\s*return;?\s*$"
    rb"|pytest_(collection|runtest|sessionfinish)",
    re.IGNORECASE,
)


class Originals(NamedTuple):
    """What to put in place of a change's edits to the checks."""

    entries: dict[str, Entry | None]  # by path; None for a file that the base lacks
    edited: list[str]  # the paths among them that are more than a new test
    only_adds: bool  # no line is lost, and no new one looks as if it turns a test off


def originals(
    repo: Repo, base: str, work: str, paths: Sequence[str], commands: Sequence[str]
) -> Originals | None:
    """The base's versions of the checks among the changed `paths`. None if there are only new tests."""
    entries: dict[str, Entry | None] = {}
    edited = []
    only_adds = True
    scripts = CheckScripts(repo, base, commands)
    for path in paths:
        name = basename(path)
        is_setting = name in MIXED_FILES or bool(SETTINGS.fullmatch(name))
        is_test = bool(TESTS.search(path)) and not DEPENDENCIES.fullmatch(name)
        is_script = path in scripts and not is_test
        is_check = is_script or is_setting or is_test
        if not (is_check or inline_tests.may_hold_tests(path)):
            continue
        old = _entry(repo, base, path)
        new = _entry(repo, work, path)
        if not is_check:
            restored = inline_tests.with_old_tests(path, _content(repo, old), _content(repo, new))
            if old and restored != _content(repo, new):
                entries[path] = Entry(old.mode, objects.write(repo, "blob", restored))
                edited.append(path)
                only_adds = only_adds and _only_adds(restored, _content(repo, new))
        elif name in MIXED_FILES:
            mixed = _with_old_settings(repo, name, old, new)
            if mixed != new:
                entries[path] = mixed
                edited.append(path)
                only_adds = False
        elif old or is_setting:
            entries[path] = old
            edited.append(path)
            only_adds = only_adds and not is_script and _only_adds(_content(repo, old), _content(repo, new))
        elif not is_script and not any(name in command for command in commands):
            entries[path] = None  # a new test may need a helper that was added to an old file
    if not edited:
        return None
    return Originals(entries, edited, only_adds)


def with_entries(repo: Repo, tree: str | None, entries: Mapping[str, Entry | None]) -> str:
    """The tree with these files replaced, added or removed."""
    by_name = {}
    if tree:
        by_name = objects.entries(repo, tree)
    folders: dict[str, dict[str, Entry | None]] = {}
    for path, entry in entries.items():
        name, _, rest = path.partition("/")
        if rest:
            folders.setdefault(name, {})[rest] = entry
        elif entry:
            by_name[name] = entry
        else:
            by_name.pop(name, None)
    for name, inside in folders.items():
        subtree = None
        if name in by_name and by_name[name].is_tree:
            subtree = by_name.pop(name).oid
        subtree = with_entries(repo, subtree, inside)
        if subtree != objects.EMPTY_TREE:
            by_name[name] = Entry(objects.TREE_MODE, subtree)
    return objects.write_tree(repo, by_name)


def _entry(repo: Repo, tree: str, path: str) -> Entry | None:
    name, _, rest = path.partition("/")
    entry = objects.entries(repo, tree).get(name)
    if entry is None or entry.is_tree != bool(rest):
        return None
    if rest:
        return _entry(repo, entry.oid, rest)
    return entry


def _content(repo: Repo, entry: Entry | None) -> bytes:
    if entry is None or entry.is_submodule:
        return b""
    return objects.read(repo, entry.oid)


def _only_adds(old: bytes, new: bytes) -> bool:
    """Imports are left out, since a new test often extends one."""
    kept = [line for line in old.splitlines() if line.strip() and not IMPORT.match(line)]
    found = 0
    for line in new.splitlines():
        if found < len(kept) and line == kept[found]:
            found += 1
        elif DISABLES_TESTS.search(line):
            return False
    return found == len(kept)


def _with_old_settings(repo: Repo, name: str, old: Entry | None, new: Entry | None) -> Entry | None:
    if old is None:  # a new package, whose settings replace none
        return new
    if new is None or not new.is_regular_file:
        return old
    restore = _with_old_sections
    if name == "package.json":
        restore = _with_old_keys
    content = restore(_content(repo, old), _content(repo, new))
    return Entry(new.mode, objects.write(repo, "blob", content))


def _with_old_sections(old: bytes, new: bytes) -> bytes:
    def about_checks(text: bytes) -> list[bytes]:
        return [section.strip() for section in SECTION_START.split(text) if CHECK_SECTION.match(section)]

    if about_checks(old) == about_checks(new):
        return new
    others = [section for section in SECTION_START.split(new) if not CHECK_SECTION.match(section)]
    return b"\n".join([b"".join(others), *about_checks(old), b""])


def _with_old_keys(old: bytes, new: bytes) -> bytes:
    try:
        before = dict(json.loads(old))
        after = dict(json.loads(new))
        restored = {key: value for key, value in after.items() if key not in PACKAGE_KEYS}
        restored.update({key: before[key] for key in PACKAGE_KEYS if key in before})
        if "scripts" in before:
            restored["scripts"] = {**after.get("scripts", {}), **before["scripts"]}
    except (ValueError, TypeError):  # the ordinary check judges a file that npm cannot read
        return new
    if restored == after:
        return new
    return json.dumps(restored, indent=2).encode() + b"\n"
