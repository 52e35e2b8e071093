import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

from loopx.git import Repo
from loopx.work.messages import MessageRejected, landing_message

TRAILERS = {"Loopx-Todo": "todo-1"}
END = "Loopx-Todo: todo-1\n"
CONVENTIONAL = "grep -qE '^(feat|fix): [a-z]' \"$1\" || { echo use a type; exit 1; }"


def work(repo, path="src/a.py"):
    (repo.path / path).parent.mkdir(parents=True, exist_ok=True)
    (repo.path / path).write_text("new\n")
    repo.git("add", path)
    commit = repo.git("commit-tree", repo.git("write-tree"), "-p", "HEAD", "-m", "Work")
    repo.git("rm", "-qf", path)
    return commit


def message(repo, title="Add CSV export", offered=None, commit=None):
    return landing_message(Repo.require(str(repo.path)), commit or work(repo), title, TRAILERS, offered)


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def history(repo, *messages):
    for text in messages:
        repo.git("commit", "-q", "--allow-empty", "-m", text)


def test_with_only_our_hook_the_title_is_the_subject_and_no_hook_runs(repo):
    repo.ok("hooks", "install")
    assert message(repo) == f"Add CSV export\n\n{END}"
    assert not (repo.path / ".git/loopx/message-hook").exists()


@pytest.mark.parametrize(
    ("title", "path", "subject"),
    [
        ("Add CSV export.", "src/a.py", "feat: add CSV export"),
        ("Stop the crash on empty input", "src/a.py", "fix: stop the crash on empty input"),
        ("API guide", "docs/api.md", "docs: API guide"),
        ("Cover the parser", "tests/test_a.py", "test: cover the parser"),
        ("perf(db): cache rows", "src/a.py", "perf(db): cache rows"),
    ],
)
def test_history_gives_the_convention(repo, title, path, subject):
    signed = "\n\nSigned-off-by: dev <dev@example.com>"
    history(repo, f"feat: one{signed}", f"fix(x): two{signed}", *[f"Ours\n\n{END}"] * 3)
    assert message(repo, title, commit=work(repo, path)) == f"{subject}{signed}\n{END}"


@pytest.mark.parametrize(
    ("name", "text", "subject"),
    [
        ("pyproject.toml", "[tool.commitizen]\nversion = '1'", "feat: add CSV export"),
        (
            "commitlint.config.js",
            "export default {extends: ['@commitlint/config-conventional']}",
            "feat: add CSV export",
        ),
        (
            ".commitlintrc.json",
            '{"rules": {"type-enum": [2, "always", ["change"]]}}',
            "change: add CSV export",
        ),
        (
            ".commitlintrc.yml",
            "rules:\n  type-enum:\n  - 2\n  - always\n  - - new\n  header-max-length: [2, always, 14]",
            "new: add CSV",
        ),
    ],
)
def test_settings_give_the_convention(repo, name, text, subject):
    (repo.path / name).write_text(text)
    assert message(repo).partition("\n")[0] == subject


def test_an_offer_comes_first_but_cannot_forge_a_trailer_or_leak(repo):
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    text = message(repo, offered=f"Export rows\n\nWith {token}.\n\nloopx-todo: todo-2\nRefs: #4")
    assert text.startswith("Export rows\n\nWith ") and text.endswith(f"\n\nRefs: #4\n{END}")
    assert token not in text and "todo-2" not in text


def test_a_hooks_edits_are_kept_and_our_trailers_stay_last(repo):
    script(repo.path / ".git/hooks/commit-msg", "printf '\\nChange-Id: I12\\n' >> \"$1\"")
    repo.ok("hooks", "install")
    commit = work(repo)
    with ThreadPoolExecutor(3) as pool:
        texts = list(pool.map(lambda n: message(repo, f"Add {n}", commit=commit), range(3)))
    assert texts == [f"Add {n}\n\nChange-Id: I12\n{END}" for n in range(3)]


def test_a_hook_that_refuses_everything_is_quoted(repo):
    script(repo.path / ".git/hooks/commit-msg", 'grep -q ABC-1 "$1" || { echo name a ticket; exit 1; }')
    with pytest.raises(MessageRejected) as raised:
        message(repo)
    assert raised.value.output == "name a ticket"
    assert message(repo, offered="ABC-1 Add it") == f"ABC-1 Add it\n\n{END}"


def use_hooks_path(repo):
    script(repo.path / "hooks/commit-msg", f"git stash -qu; echo hook > README.md; git add .\n{CONVENTIONAL}")
    repo.git("config", "core.hooksPath", "hooks")


def use_config(repo):
    repo.git("config", "hook.lint.event", "commit-msg")
    repo.git("config", "hook.lint.command", "./lint")
    if "lint" not in repo.git("hook", "list", "commit-msg", check=False):
        pytest.skip("needs git 2.54")


def use_husky(repo):
    run_tool(repo, "husky")
    script(repo.path / "node_modules/.bin/lint-message", CONVENTIONAL)
    (repo.path / ".husky/commit-msg").write_text('lint-message "$1"\n')


def use_lefthook(repo):
    (repo.path / "lefthook.yml").write_text("commit-msg:\n  commands:\n    lint:\n      run: ./lint {1}\n")
    run_tool(repo, "lefthook", "install")


def use_pre_commit(repo):
    if not find_spec("pre_commit"):
        pytest.skip("needs pre-commit")
    hook = "{id: lint, name: lint, entry: ./lint, language: system, stages: [commit-msg]}"
    (repo.path / ".pre-commit-config.yaml").write_text(f"repos: [{{repo: local, hooks: [{hook}]}}]\n")
    run_tool(repo, sys.executable, "-m", "pre_commit", "install", "-t", "commit-msg")


def run_tool(repo, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    subprocess.run(command, cwd=repo.path, check=True)


@pytest.mark.parametrize("use", [use_hooks_path, use_config, use_husky, use_lefthook, use_pre_commit])
def test_the_users_hook_decides_and_their_checkout_is_untouched(repo, use):
    commit = work(repo)
    script(repo.path / "lint", CONVENTIONAL)
    use(repo)
    repo.ok("hooks", "install")
    (repo.path / "README.md").write_text("A draft\n")

    def seen():
        paths = [repo.path / name for name in ("README.md", ".git/index", ".git/config")]
        stamps = [path.stat().st_mtime_ns for path in (*paths, *repo.path.glob(".git/hooks/*"))]
        return stamps, sorted(os.listdir(repo.path)), repo.git("for-each-ref")

    before = seen()
    for _ in range(2):
        assert message(repo, offered="Not typed", commit=commit) == f"feat: add CSV export\n\n{END}"
    assert seen() == before
