"""What is wrong with a change whatever its tests say: scope, private text and installed packages."""

import re
from collections.abc import Mapping, Sequence
from posixpath import normpath
from typing import NamedTuple

from loopx.boundary import sources
from loopx.boundary.objects import Objects, TooLarge
from loopx.boundary.report import printable
from loopx.boundary.scan import Scan
from loopx.git import Repo
from loopx.model import scopes
from loopx.model.values import clip
from loopx.shell import SCRIPTS

# Whoever edits these can make a validator pass without doing the work.
TESTS_AND_BUILD_FILES = re.compile(
    r"(^|/)(tests?|__tests__|specs?|testdata|\.github|\.ci|\.circleci)/|[._-](test|spec)s?\.\w+$"
    r"|(^|/)(test_[^/]*|conftest\.py|(GNU)?makefile|justfile|Dockerfile|CMakeLists\.txt|meson\.build|pom\.xml"
    r"|pyproject\.toml|setup\.(py|cfg)|(tox|pytest)\.ini|noxfile\.py|requirements[^/]*\.txt|package(-lock)?\.json"
    r"|tsconfig[^/]*\.json|[^/]*\.config\.[cm]?[jt]s|Cargo\.toml|build\.(rs|gradle(\.kts)?)|go\.mod|[^/]*\.lock"
    r"|Gemfile|Rakefile|\.gitlab-ci\.yml|\.pre-commit-config\.yaml|\.loopx-boundary|\.gitignore)$",
    re.IGNORECASE,
)
INSTALLED_PACKAGES = re.compile(r"(.*/)?(node_modules|site-packages|\.?venv)(?=/)")
MOST_NEW_FILES = 1_000
MOST_FLAGGED = 20


class Inspected(NamedTuple):
    paths: list[str]  # every file that differs
    violations: dict[str, str]  # why a file may not land


def inspect(
    repo: Repo, base: str, tree: str, goal_scopes: Sequence[str], todo_scopes: Sequence[str]
) -> Inspected:
    """Look at the difference from `base` to `tree`. The user's checkout gives the scan's policy."""
    with Objects(repo) as objects:
        diff = sources.between(objects, base, tree)
        paths = [change.path for change in diff.changes]
        added = [change.path for change in diff.changes if change.added]
        violations = _to_be_ignored(added, todo_scopes)
        for path in paths:
            if not (scopes.contains(goal_scopes, path) and scopes.contains(todo_scopes, path)):
                violations.setdefault(path, f"{printable(path)} is outside the write scope.")
        diff.changes = [change for change in diff.changes if change.path not in violations]
        violations.update(_private_text(objects, diff))
    return Inspected(paths, violations)


def _to_be_ignored(added: list[str], todo_scopes: Sequence[str]) -> dict[str, str]:
    """Installed packages and other floods of new files. A todo allows them with a scope of their own."""
    by_folder: dict[str, list[str]] = {}
    for path in added:
        packages = INSTALLED_PACKAGES.match(path)
        folder = path.partition("/")[0]
        if packages:
            folder = packages[0]
        by_folder.setdefault(folder, []).append(path)
    violations = {}
    for folder, files in by_folder.items():
        is_flood = len(files) > MOST_NEW_FILES or INSTALLED_PACKAGES.match(f"{folder}/")
        if is_flood and not any(scope.startswith(folder) for scope in todo_scopes):
            reason = (
                f"{printable(folder)} has {len(files):,} new files that look installed or generated. "
                "Add them to .gitignore, or if they are to land, name the folder in the todo's --write-scope."
            )
            violations.update(dict.fromkeys(files, reason))
    return violations


def _private_text(objects: Objects, diff: sources.Commit) -> dict[str, str]:
    scan = Scan(objects)
    paths = [change.path for change in diff.changes]
    try:
        scan.changes([diff])
    except TooLarge as error:
        oversized = [path for path in paths if error.name.startswith(path)]
        return dict.fromkeys(oversized or paths, error.message)
    violations = {}
    for finding in scan.findings:
        what = f"{finding.category.replace('_', ' ')} ({finding.rule}, fingerprint {finding.fingerprint})"
        for path in paths:
            if finding.path in (path, scan.scanner.redact(path)):
                violations[path] = f"{printable(finding.path)} holds a {what}."
    return violations


def summarize(violations: Mapping[str, str]) -> str:
    return clip(" ".join(dict.fromkeys(violations.values())), 600)


def flagged(paths: Sequence[str], validators: Sequence[str]) -> list[str]:
    """The tests, build files and validator scripts among these paths, for a person to look at."""
    scripts: set[str] = set()
    for command in validators:
        for pattern in SCRIPTS:
            scripts.update(normpath(match["path"]) for match in pattern.finditer(command))
    sensitive = [path for path in paths if path in scripts or TESTS_AND_BUILD_FILES.search(path)]
    return [printable(path) for path in sensitive[:MOST_FLAGGED]]
