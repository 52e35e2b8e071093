"""`.pre-commit-hooks.yaml`, run by the real pre-commit framework."""

import os
from pathlib import Path

import pytest

from tests.githooks.support import TOKEN, Clone, token

pytest.importorskip("pre_commit")
ROOT = Path(__file__).parents[2]


def adopt(plain, source, override):
    """Use our three hooks from the repository `source`."""
    hooks = "".join(f"  - {{id: loopx-{name}{override}}}\n" for name in ("scan", "message", "push"))
    config = f"repos:\n- repo: {source.path}\n  rev: {source.git('rev-parse', 'HEAD')}\n  hooks:\n{hooks}"
    plain.plant(".pre-commit-config.yaml", config)
    stages = ("-t", "pre-commit", "-t", "commit-msg", "-t", "pre-push")
    assert plain.run("pre-commit", "install", *stages).returncode == 0


@pytest.fixture
def adopter(plain, tmp_path):
    """The manifest as shipped, running the installed package, which needs no network."""
    source = Clone.new(tmp_path / "source")
    source.plant(".pre-commit-hooks.yaml", (ROOT / ".pre-commit-hooks.yaml").read_bytes())
    plain.plant("old.txt", token(9))
    adopt(plain, source, ", language: system")
    return plain


@pytest.mark.slow
def test_commits_answer_for_what_is_new_and_all_files_for_everything(adopter):
    adopter.stage("old.txt", f"{token(9)}\n{TOKEN}\n")
    assert "1 private item" in adopter.stopped("commit", "-m", "Leak")
    adopter.stage("old.txt", f"{token(9)}\nclean\n")
    assert "(commit message)" in adopter.stopped("commit", "-m", f"Use {TOKEN}")
    adopter.git("commit", "-m", "Clean")
    done = adopter.run("pre-commit", "run", "--all-files")
    assert done.returncode == 1 and "old.txt:1" in done.stdout


@pytest.mark.slow
def test_a_push_is_scanned_from_the_root_or_from_the_remotes_tip(adopter):
    adopter.remote("origin")
    assert "old.txt:1" in adopter.stopped("push", "origin", "main")
    adopter.git("push", "--no-verify", "-u", "origin", "main")
    adopter.plant("a.txt", "clean\n")
    adopter.git("push")
    adopter.plant("a.txt", TOKEN)
    assert "1 private item" in adopter.stopped("push")


@pytest.mark.skipif(not os.environ.get("LOOPX_TEST_INSTALL"), reason="needs LOOPX_TEST_INSTALL=1")
def test_the_framework_builds_the_hooks_from_this_repository(plain):
    adopt(plain, Clone(ROOT), "")
    plain.stage("a.txt", TOKEN)
    assert "a.txt:1" in plain.stopped("commit", "-m", "Leak")


def test_this_projects_own_config_is_valid(plain):
    assert plain.run("pre-commit", "validate-config", ROOT / ".pre-commit-config.yaml").returncode == 0
