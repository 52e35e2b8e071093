import os
import shutil
import sys

import pytest

from loopx import assets
from loopx.githooks.install import installer
from tests.githooks.support import (
    TOKEN,
    Clone,
    assert_commit_stopped,
    assert_guarded,
    assert_push_guarded,
    has_config_hooks,
    needs,
    use_lefthook,
)

pytestmark = pytest.mark.usefixtures("each_git")


def snapshot(clone):
    """Every file of the work tree, and git's hooks and config."""
    paths = [path for path in clone.path.rglob("*") if ".git" not in path.parts and path.is_file()]
    paths += [clone.path / ".git/config", clone.path / ".git/info/exclude", *clone.path.glob(".git/hooks/*")]
    paths += [path for path in clone.path.glob(".git/loopx/*") if path.name not in ("hooks.lock", "no-hooks")]
    return {path: (path.read_bytes(), path.lstat().st_mode) for path in paths}


def test_existing_hooks_run_once_get_their_input_and_can_still_block(plain, log):
    plain.write(".git/hooks/pre-commit", '#!/bin/sh\necho commit >>"$LOG"\nexit 1\n', 0o755)
    plain.write(".git/hooks/pre-push", '#!/bin/sh\necho "$1" >>"$LOG"\ncat >>"$LOG"\n', 0o755)
    assert plain.guard()["changed"] and not plain.guard()["changed"]
    assert plain.hook_status()["hooks"][0]["chained"] and log.read_text() == ""
    assert plain.attempt("commit", "--allow-empty", "-m", "Empty").returncode == 1
    plain.remote("origin")
    head = plain.git("rev-parse", "HEAD")
    plain.git("push", "origin", "main")
    plain.plant("a.txt", TOKEN)
    plain.stopped("push", "origin", "main")
    assert log.read_text() == f"commit\norigin\nrefs/heads/main {head} refs/heads/main {'0' * 40}\n"


def test_what_an_existing_hook_stages_is_scanned(plain):
    plain.write(".git/hooks/pre-commit", f"#!/bin/sh\necho {TOKEN} >made.txt\ngit add made.txt\n", 0o755)
    plain.guard()
    plain.stopped("commit", "--allow-empty", "-m", "Empty")


def test_a_hook_that_acts_on_its_own_name_and_folder_keeps_both(plain, log):
    plain.write(".git/hooks/all", '#!/bin/sh\n. "$(dirname "$0")/helper"\n', 0o755)
    plain.write(".git/hooks/helper", 'basename "$0" >>"$LOG"\n')
    (plain.path / ".git/hooks/pre-commit").symlink_to("all")
    plain.guard()
    plain.git("commit", "--allow-empty", "-m", "Empty")
    assert log.read_text() == "pre-commit\n"
    assert_guarded(plain)


def test_global_hooks_keep_running_and_other_repositories_are_untouched(plain, log, tmp_path):
    shared = Clone(os.path.expanduser("~/hooks"))
    for name in ("pre-commit", "post-commit"):
        shared.write(name, f'#!/bin/sh\necho {name} >>"$LOG"\n', 0o755)
    plain.git("config", "--global", "core.hooksPath", "~/hooks")
    assert "core.hooksPath" in plain.guard()["warnings"][0]
    plain.git("commit", "--allow-empty", "-m", "Empty")
    assert log.read_text() == "pre-commit\npost-commit\n"
    assert sorted(os.listdir(shared.path)) == ["post-commit", "pre-commit"]
    assert_guarded(plain)
    other = Clone.new(tmp_path / "other")
    other.stage("a.txt", TOKEN)
    other.git("commit", "-m", "Not ours")


def test_a_tracked_hooks_path_works_in_worktrees_and_after_a_move(plain, log, tmp_path):
    plain.write(".githooks/pre-commit", '#!/bin/sh\necho ran >>"$LOG"\n', 0o755)
    plain.git("add", ".")
    plain.git("commit", "-m", "Add hooks")
    plain.git("config", "core.hooksPath", ".githooks")
    plain.guard()
    assert plain.git("status", "--porcelain") == ""
    plain.git("worktree", "add", "-q", tmp_path / "linked")
    assert_guarded(Clone(tmp_path / "linked"))
    assert_guarded(Clone(plain.path.rename(tmp_path / "moved")))
    assert log.read_text() == "ran\nran\n"


@pytest.mark.parametrize("setup", ["none", "hook", "hooks path", "linked folder"])
def test_uninstall_restores_hooks_and_config(plain, setup):
    plain.write("scripts/pre-commit", "#!/bin/sh\ntrue\n", 0o755)
    if setup == "hook":
        (plain.path / ".git/hooks/pre-commit").symlink_to("../../scripts/pre-commit")
    elif setup == "hooks path":
        plain.git("config", "core.hooksPath", "scripts")
    elif setup == "linked folder":
        shutil.rmtree(plain.path / ".git/hooks")
        (plain.path / ".git/hooks").symlink_to("../scripts")
    plain.plant("a.txt", "a\n")
    before = snapshot(plain)
    plain.guard()
    assert os.listdir(plain.path / "scripts") == ["pre-commit"]
    assert installer.uninstall(plain.repo)["changed"] and not installer.uninstall(plain.repo)["changed"]
    plain.git("checkout", "-q", "HEAD~1")
    plain.git("checkout", "-q", "main")
    assert snapshot(plain) == before and not plain.hook_status()["active"]


def test_a_hook_written_over_ours_does_not_cost_the_earlier_one(plain):
    plain.write(".git/hooks/pre-commit", "#!/bin/sh\n# first\n", 0o755)
    plain.guard()
    plain.write(".git/hooks/pre-commit", "#!/bin/sh\n# second\n", 0o755)
    plain.guard()
    assert_guarded(plain)
    assert [path.read_text()[-6:] for path in sorted(plain.path.glob(".git/hooks/pre-commit*"))][:2] == [
        "econd\n",
        "first\n",
    ]


@pytest.mark.parametrize("fault", ["hooks path", "not executable", "replaced", "loopx gone"])
def test_status_notices_that_git_no_longer_reaches_us_and_install_repairs_it(work, fault, monkeypatch):
    hook = work.path / ".git/hooks/pre-push"
    if fault == "hooks path":
        work.git("config", "core.hooksPath", ".elsewhere")
    elif fault == "not executable":
        hook.chmod(0o644)
    elif fault == "replaced":
        hook.write_text("#!/bin/sh\n")
    else:
        hook.write_text(hook.read_text().replace(sys.executable, "/gone/python"))
        monkeypatch.setenv("PATH", os.defpath)
    report = work.hook_status()
    assert report["active"] == (has_config_hooks() and fault != "loopx gone")
    assert "pre-push" in report["warnings"][0]
    work.guard()
    assert work.hook_status()["active"]


def test_install_reports_a_failure_and_does_not_raise(plain):
    shutil.rmtree(plain.path / ".git/hooks")
    plain.write(".git/hooks", "not a folder")
    report = installer.install(plain.repo)
    assert not report["active"] and "Could not write" in report["warnings"][0]


def test_hooks_are_lf_even_from_a_crlf_checkout(plain, monkeypatch, tmp_path):
    crlf = Clone(tmp_path).write("crlf.sh", assets.text("hooks/installed.sh").replace("\n", "\r\n"))
    real_path = assets.path
    monkeypatch.setattr(assets, "path", lambda name: str(crlf) if "installed" in name else real_path(name))
    plain.git("config", "core.autocrlf", "true")
    plain.guard()
    assert b"\r" not in (plain.path / ".git/hooks/pre-commit").read_bytes()
    assert_guarded(plain)


@needs("husky")
@pytest.mark.parametrize("husky_first", [True, False])
def test_husky_keeps_running_and_may_regenerate_its_folder(plain, log, husky_first):
    plain.plant(".husky/pre-push", 'cat >>"$LOG"\n')
    if not husky_first:
        plain.guard()
    assert plain.run("husky").returncode == 0
    if husky_first:
        plain.guard()
    assert_guarded(plain)
    assert plain.run("husky").returncode == 0
    assert plain.git("status", "--porcelain") == ""
    assert_guarded(plain)
    assert_push_guarded(plain)
    assert log.read_text().count("refs/heads/") == 2  # the one push that was let through
    installer.uninstall(plain.repo)
    assert plain.git("config", "--get-all", "core.hooksPath") == ".husky/_"


@needs("lefthook")
@pytest.mark.parametrize("local_config", [None, "colors: false\n"])
def test_lefthook_keeps_running_may_reinstall_and_uninstall_restores_it(plain, log, local_config):
    use_lefthook(plain)
    if local_config:
        plain.write("lefthook-local.yml", local_config)
    before = snapshot(plain)
    status = plain.git("status", "--porcelain")
    assert plain.guard()["changed"] and not plain.guard()["changed"]
    assert plain.git("status", "--porcelain") == status
    assert_guarded(plain)
    assert log.read_text() == "lint\n"
    installer.uninstall(plain.repo)
    assert snapshot(plain) == before

    plain.guard()
    for _ in range(2):  # as each `npm ci` does
        assert plain.run("lefthook", "install", "--force").returncode == 0
        log.write_text("")
        assert_commit_stopped(plain)
        assert log.read_text() == "lint\n"
    assert_push_guarded(plain)
    installer.uninstall(plain.repo)
    plain.stage("a.txt", TOKEN)
    plain.git("commit", "-m", "Unguarded")
    assert log.read_text() == "lint\nlint\n"


@needs("lefthook")
def test_under_lefthook_a_checkout_of_the_state_is_guarded_too(plain, log, tmp_path):
    use_lefthook(plain)
    plain.remote("origin")
    config = plain.git("config", "--local", "--list")
    plain.loopx.ok("init")
    assert plain.run("lefthook", "install", "--force").returncode == 0
    plain.git("worktree", "add", state := tmp_path / "state", "loopx/state")
    (state / "README.md").write_text(TOKEN)
    assert "commit stopped" in plain.run("git", "-C", state, "commit", "-am", "Leak").stderr
    assert "push stopped" in plain.run("git", "-C", state, "push", "origin", "HEAD").stderr
    installer.uninstall(plain.repo)
    assert plain.git("config", "--local", "--list") == config


LOCAL_HOOK = """repos:
- repo: local
  hooks:
  - {id: lint, name: lint, language: system, entry: sh -c 'echo lint >>"$LOG"', stages: [pre-commit]}
"""


@needs("pre-commit")
@pytest.mark.parametrize("framework_first", [True, False])
def test_the_pre_commit_framework_and_we_both_run(plain, log, framework_first):
    plain.plant(".pre-commit-config.yaml", LOCAL_HOOK)
    plain.write(".git/hooks/pre-commit", '#!/bin/sh\necho own >>"$LOG"\n', 0o755)
    if not framework_first:
        plain.guard()
    assert plain.run("pre-commit", "install", "-t", "pre-commit", "-t", "pre-push").returncode == 0
    assert plain.guard()["changed"] == framework_first
    assert_guarded(plain)
    assert log.read_text() == "own\nlint\n"
    assert_push_guarded(plain)
    installer.uninstall(plain.repo)
    assert "echo own" in (plain.path / ".git/hooks/pre-commit.legacy").read_text()
    assert not (plain.path / ".git/hooks/pre-push.legacy").exists()
