"""Only `loopx/git/` talks to git."""

import ast
from pathlib import Path

import pytest

import loopx

PACKAGE = Path(loopx.__file__).parent
ALLOWED = ("git/", "demo/")  # the demo shows the git commands that a user would type


def git_calls(source):
    """The lines that run the git program or import libgit2."""
    return [node.lineno for node in ast.walk(ast.parse(source)) if talks_to_git(node)]


def talks_to_git(node):
    match node:
        case ast.Call(func=ast.Attribute(attr="git")):
            return True
        case ast.Attribute(attr="run", value=ast.Name(id="repo" | "git") | ast.Attribute(attr="repo")):
            return True
        case ast.List(elts=[ast.Constant(value="git"), _, *_]):
            return True
        case ast.Import(names=names):
            return any(alias.name.startswith("pygit2") for alias in names)
        case ast.ImportFrom(module="loopx.git" | "loopx.git.repo", names=names):
            return any(alias.name in ("run", "library", "piped") for alias in names)
        case ast.ImportFrom(module=str(module)):
            return module.startswith(("pygit2", "loopx.git.library", "loopx.git.piped"))
    return False


@pytest.mark.slow
def test_no_other_module_talks_to_git():
    calls = []
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        if not name.startswith(ALLOWED):
            calls += [f"{name}:{line}" for line in git_calls(path.read_text())]
    assert calls == []


@pytest.mark.parametrize(
    "source",
    [
        "session.repo.git('status')",
        "session.repo.run('status')",
        "subprocess.run(['git', 'status'])",
        "from loopx.git import run",
        "import pygit2",
    ],
)
def test_each_way_to_reach_git_is_noticed(source):
    assert git_calls(source) == [1]
