"""Stored commands run at the root of the work tree, so one that was typed for a subfolder gets a `cd`."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The files by which a tool finds its project, and the tools that look for them.
PROJECT_FILES = {
    "package.json": "npm npx pnpm yarn bun node jest vitest mocha eslint tsc",
    "deno.json deno.jsonc": "deno",
    "pyproject.toml setup.py setup.cfg pytest.ini tox.ini noxfile.py Pipfile requirements.txt": (
        "pytest python python3 pip uv poetry pdm hatch pipenv tox nox mypy ruff"
    ),
    "Cargo.toml": "cargo",
    "go.mod": "go golangci-lint",
    "Makefile GNUmakefile makefile": "make",
    "justfile Justfile": "just",
    "Gemfile Rakefile": "bundle rake rspec",
    "pom.xml": "mvn",
    "build.gradle build.gradle.kts": "gradle",
    "build.sbt": "sbt",
    "composer.json": "composer",
    "mix.exs": "mix",
    "pubspec.yaml": "dart flutter",
    "Package.swift": "swift",
    "*.sln *.csproj *.fsproj": "dotnet",
}
# After one of these, a bare word such as `test` is a target or a subcommand, even if a folder has that name.
TAKE_TARGETS = ("make", "just", "npm", "pnpm", "yarn", "cargo", "go", "mvn", "gradle", "rake", "run")


def with_cd(values: Mapping[str, Any], typed_in: str | None) -> dict[str, Any]:
    """The options that hold stored commands, as they have to be to run from the root."""
    folder = Path(typed_in or ".").resolve()
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    if root == folder or not folder.is_dir():
        return {}
    changed: dict[str, Any] = {}
    for name, value in values.items():
        if name in ("setup", "probe", "next_probe"):
            changed[name] = _from_root(value, folder, root)
        elif name == "validators":
            changed[name] = tuple(_from_root(command, folder, root) for command in value)
        else:
            pairs = [text.partition("=") for text in value]
            changed[name] = tuple(
                key + sign + _from_root(command, folder, root) for key, sign, command in pairs
            )
    return changed


def _from_root(command: str, folder: Path, root: Path) -> str:
    if not _is_for_the_folder(_words(command), folder, root):
        return command
    path = folder.relative_to(root).as_posix()
    if path.startswith("-"):
        path = f"./{path}"
    if re.search(r"[;\n]|\|\||(?<![&>])&(?![&>])", command):  # its later parts would run even if `cd` failed
        return f"cd {shlex.quote(path)} || exit; {command.strip()}"
    return f"cd {shlex.quote(path)} && {command.strip()}"


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # an unclosed quote, which the shell will report
        return []


def _is_for_the_folder(words: list[str], folder: Path, root: Path) -> bool:
    """The first path that it names decides. With none, it does if it runs a tool whose project is there."""
    for previous, word in zip(["", *words], words, strict=False):
        path = word.partition("::")[0]  # a pytest node id
        is_name = "/" not in path and (previous in ("", "&&", "||", ";", "|") or previous in TAKE_TARGETS)
        if path.startswith("/") or path in ("", ".") or (is_name and "." not in path):
            continue
        if _exists(folder, path):
            return True
        if _exists(root, path):
            return False
    below_root = [each for each in (folder, *folder.parents) if root in each.parents]
    programs = {word.rpartition("/")[2] for word in words}
    for files, tools in PROJECT_FILES.items():
        if programs.isdisjoint(tools.split()):
            continue
        if any(any(each.glob(name)) for each in below_root for name in files.split()):
            return True
    return False


def _exists(folder: Path, path: str) -> bool:
    try:
        return (folder / path).exists() or ("*" in path and any(folder.glob(path)))
    except (OSError, ValueError):  # a word that cannot be a path, such as a long inline script
        return False
