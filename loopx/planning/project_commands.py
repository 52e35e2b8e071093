"""Guessing how a project is set up and tested, from its committed files. Nothing is run."""

import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from loopx.git import Repo, objects

TEST_GROUPS = ("test", "tests", "testing", "dev")  # the usual names of the packages that tests need
REQUIREMENTS = ("*requirements*.txt", "requirements/*.txt")
PYTEST_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "setup.py")
NO_NPM_TEST = "no test specified"  # in the script that `npm init` writes
# By lock file: the command that installs exactly what it lists, and the one that runs the tests.
NODE_TOOLS = {
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install --frozen-lockfile", "yarn test"),
    "bun.lock*": ("bun install --frozen-lockfile", "bun run test"),
    "package-lock.json": ("npm ci", "npm test"),
    "npm-shrinkwrap.json": ("npm ci", "npm test"),
}


class ProjectCommands(NamedTuple):
    validators: tuple[str, ...] = ()
    setup: str | None = None


# By a file at the root. Within a row, the first file that is there decides.
BY_MANIFEST: list[dict[str, ProjectCommands]] = [
    {"Cargo.toml": ProjectCommands(("cargo test",), "cargo fetch")},
    {"go.mod": ProjectCommands(("go test ./...",), "go mod download")},
    {
        "gradlew": ProjectCommands(("./gradlew test",)),
        "mvnw": ProjectCommands(("./mvnw -B test",)),
        "build.gradle*": ProjectCommands(("gradle test",)),
        "pom.xml": ProjectCommands(("mvn -B test",)),
        "build.sbt": ProjectCommands(("sbt test",)),
    },
    {
        ".rspec": ProjectCommands(("bundle exec rspec",), "bundle install"),
        "Rakefile": ProjectCommands(("bundle exec rake test",), "bundle install"),
    },
    {"phpunit.xml*": ProjectCommands(("vendor/bin/phpunit",), "composer install")},
    {"mix.exs": ProjectCommands(("mix test",), "mix deps.get")},
    {"deno.json*": ProjectCommands(("deno test",))},
    {"Package.swift": ProjectCommands(("swift test",))},
    {"build.zig": ProjectCommands(("zig build test",))},
    {
        "*.sln": ProjectCommands(("dotnet test",), "dotnet restore"),
        "*.csproj": ProjectCommands(("dotnet test",), "dotnet restore"),
    },
]
CMAKE = "cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure"


class Files:
    """A commit's files at its root, and in the few folders that say how it is tested."""

    def __init__(self, repo: Repo, commit: str) -> None:
        self._repo = repo
        self._entries = objects.entries(repo, commit)
        for folder in ("test", "tests", "requirements"):
            if folder in self._entries and self._entries[folder].is_tree:
                inside = objects.entries(repo, self._entries[folder].oid)
                self._entries.update({f"{folder}/{name}": entry for name, entry in inside.items()})

    def matching(self, *patterns: str) -> list[str]:
        return [
            path
            for path in sorted(self._entries)
            if any(fnmatchcase(path, each) and path.count("/") == each.count("/") for each in patterns)
        ]

    def text(self, path: str) -> str:
        entry = self._entries.get(path)
        if entry is None or not entry.is_regular_file:
            return ""
        return objects.read(self._repo, entry.oid).decode("utf-8-sig", errors="replace")

    def table(self, path: str, parse: Callable[[str], Any], *keys: str) -> dict[str, Any]:
        """The mapping under these keys of a manifest. It is empty if there is none, or the file is broken."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            found = parse(self.text(path))
            for key in keys:
                found = found[key]
            return dict(found)
        return {}


def detect(repo: Repo, commit: str) -> ProjectCommands:
    """The commands for each language that the project uses. Failing those, its build tool's."""
    files = Files(repo, commit)
    found = [_python(files), _node(files), *(_by_manifest(files, row) for row in BY_MANIFEST)]
    validators = tuple(command for each in found for command in each.validators)
    if not validators:
        return ProjectCommands(_build_tool(files))
    return ProjectCommands(validators, " && ".join(each.setup for each in found if each.setup) or None)


def _by_manifest(files: Files, row: dict[str, ProjectCommands]) -> ProjectCommands:
    for pattern, commands in row.items():
        if files.matching(pattern):
            return commands
    return ProjectCommands()


def _python(files: Files) -> ProjectCommands:
    is_package = bool(
        files.matching("setup.py") or _pyproject(files, "project") or _pyproject(files, "build-system")
    )
    requirements = [path for path in files.matching(*REQUIREMENTS) if _is_for_tests(path)]
    tests = files.matching("test*.py", "test*/test*.py", "test*/*_test.py", "manage.py")
    if not (is_package or tests):
        return ProjectCommands()
    runner = "-m pytest"
    if "manage.py" in tests and not _uses_pytest(files, requirements):
        runner = "manage.py test"
    if files.matching("uv.lock"):
        extras = "".join(
            f" --extra {name}" for name in _test_groups(files, "project", "optional-dependencies")
        )
        groups = "".join(f" --group {name}" for name in _test_groups(files, "dependency-groups"))
        return ProjectCommands((f"uv run --with pytest python {runner}",), f"uv sync{extras}{groups}")
    if files.matching("poetry.lock"):
        setup = "python3 -m venv .venv && VIRTUAL_ENV=.venv poetry install && .venv/bin/pip install -q pytest"
        return ProjectCommands((f".venv/bin/python {runner}",), setup)
    if not (is_package or requirements or _uses_pytest(files, requirements)):
        return ProjectCommands((_standard_library_only(files, tests),))
    wanted = [f"-r {path}" for path in requirements]
    if is_package:
        wanted.append(f"-e {_with_extra(files)}")
    setup = "python3 -m venv .venv"
    for group in _test_groups(files, "dependency-groups")[:1]:
        setup += " && .venv/bin/pip install -q -U pip"  # --group came with pip 25.1
        wanted.append(f"--group {group}")
    setup += f" && .venv/bin/pip install -q {' '.join([*wanted, 'pytest'])}"
    return ProjectCommands((f".venv/bin/python {runner}",), setup)


def _pyproject(files: Files, *keys: str) -> dict[str, Any]:
    return files.table("pyproject.toml", tomllib.loads, *keys)


def _test_groups(files: Files, *keys: str) -> list[str]:
    declared = _pyproject(files, *keys)
    return [name for name in TEST_GROUPS if name in declared]


def _with_extra(files: Files) -> str:
    for name in _test_groups(files, "project", "optional-dependencies"):
        return f"'.[{name}]'"
    return "."


def _is_for_tests(path: str) -> bool:
    """Whether a requirements file is the main one or one for tests, as opposed to one for docs, say."""
    words = set(re.split(r"[/_.-]", path))
    return words <= {"requirements", "txt", "base", *TEST_GROUPS}


def _uses_pytest(files: Files, requirements: list[str]) -> bool:
    """Tests that are plain functions count too, since unittest would not find them."""
    if files.matching("pytest.ini", "conftest.py", "test*/conftest.py"):
        return True
    if any("pytest" in files.text(path) for path in (*PYTEST_SETTINGS, *requirements)):
        return True
    tests = files.matching("test*.py", "test*/test*.py", "test*/*_test.py")
    return any(re.search(r"^(def test|import pytest)", files.text(path), re.MULTILINE) for path in tests)


def _standard_library_only(files: Files, tests: list[str]) -> str:
    if "manage.py" in tests:
        return "python3 manage.py test"
    folder, slash, _ = tests[0].partition("/")
    if slash and not files.matching(f"{folder}/__init__.py"):
        return f"python3 -m unittest discover -s {folder}"
    return "python3 -m unittest"


def _node(files: Files) -> ProjectCommands:
    script = files.table("package.json", json.loads, "scripts").get("test")
    if not script or NO_NPM_TEST in str(script):
        return ProjectCommands()
    for lock_file, (install, test) in NODE_TOOLS.items():
        if files.matching(lock_file):
            return ProjectCommands((test,), install)
    if any(files.table("package.json", json.loads, key) for key in ("dependencies", "devDependencies")):
        return ProjectCommands(("npm test",), "npm install --no-package-lock")
    return ProjectCommands(("npm test",))


def _build_tool(files: Files) -> tuple[str, ...]:
    for tool, names in (("make", ("GNUmakefile", "[Mm]akefile")), ("just", ("[Jj]ustfile",))):
        recipes = "\n".join(map(files.text, files.matching(*names)))
        for target in ("test", "check"):
            if re.search(rf"^{target}\s*:(?!=)", recipes, re.MULTILINE):
                return (f"{tool} {target}",)
    if re.search(r"enable_testing|include\(CTest", files.text("CMakeLists.txt"), re.IGNORECASE):
        return (CMAKE,)
    return ()
