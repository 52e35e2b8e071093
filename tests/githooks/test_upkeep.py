"""The guard holds when other tools move the hooks, on a git with config-based hooks and on one without."""

import os
import shutil
import subprocess
import sys

import pytest

from loopx.githooks.install import scripts, upkeep
from tests.githooks.support import (
    LEFTHOOK_CONFIG,
    TOKEN,
    Clone,
    assert_commit_stopped,
    assert_guarded,
    assert_push_guarded,
    needs,
    use_lefthook,
)

BOOTSTRAP = ("bootstrap", "--goal-id", "g", "--objective", "Ship it", "--agent", "a")
LINT = '#!/bin/sh\necho lint >>"$LOG"\n'


def write_state(clone):
    """The warnings of one ordinary write."""
    return clone.loopx.ok("todo", "add", f"Todo {os.urandom(2).hex()}").get("warnings", [])


def install_husky(clone):
    clone.plant(".husky/pre-commit", LINT)
    assert clone.run("husky").returncode == 0


def install_pre_commit(clone):
    hook = """{id: lint, name: lint, language: system, entry: sh -c 'echo lint >>"$LOG"'}"""
    clone.plant(".pre-commit-config.yaml", f"repos:\n- repo: local\n  hooks:\n  - {hook}\n")
    assert clone.run("pre-commit", "install", "--overwrite").returncode == 0


def write_over_ours(clone):
    clone.write(".git/hooks/pre-commit", LINT, 0o755)


def set_global_hooks_path(clone):
    Clone(os.path.expanduser("~/hooks")).write("pre-commit", LINT, 0o755)
    clone.git("config", "--global", "core.hooksPath", "~/hooks")


DISPLACERS = [
    pytest.param(install_husky, marks=needs("husky")),
    pytest.param(use_lefthook, marks=needs("lefthook")),
    pytest.param(install_pre_commit, marks=needs("pre-commit")),
    write_over_ours,
    set_global_hooks_path,
]


@pytest.fixture
def project(plain, log):
    plain.loopx.ok(*BOOTSTRAP)
    return plain


@pytest.fixture
def scans(tmp_path, monkeypatch):
    """A function that gives the hooks that LoopX has been started for since it was last called."""
    site = Clone(tmp_path / "site")
    seen = site.write("seen", "")
    code = f"""
import sys
if sys.argv[0] == "-c":
    with open({str(seen)!r}, "a") as file:
        print(sys.argv[1], file=file)
"""
    site.write("sitecustomize.py", code)
    monkeypatch.setenv("PYTHONPATH", str(site.path))

    def take():
        names = seen.read_text().split()
        seen.write_text("")
        return names

    return take


@pytest.mark.parametrize("displace", DISPLACERS)
def test_a_write_puts_back_what_a_later_tool_displaced(each_git, project, log, displace):
    displace(project)
    if each_git == "new":
        assert_commit_stopped(project)
        assert project.loopx.ok("status")["warnings"] == []
    else:
        assert "does not reach LoopX in pre-commit" in project.loopx.run("status").err
    assert write_state(project)[0] == upkeep.REPAIRED
    assert write_state(project) == []
    assert project.git("status", "--porcelain") == ""
    assert project.loopx.ok("status")["warnings"] == []
    log.write_text("")
    assert_guarded(project)
    assert log.read_text() == "lint\n"
    assert_push_guarded(project)


@pytest.mark.parametrize("displace", DISPLACERS)
def test_each_check_runs_once_whichever_git_commits(use_git, project, log, scans, displace):
    def commit():
        project.stage("a.txt", os.urandom(4).hex())
        project.git("commit", "-m", "Change")
        return scans()

    use_git("new")
    assert commit() == ["pre-commit", "commit-msg"]
    displace(project)
    assert commit() == ["pre-commit", "commit-msg"]
    write_state(project)
    assert commit() == ["pre-commit", "commit-msg"]
    use_git("old")
    assert commit() == ["pre-commit", "commit-msg"]


def test_the_config_based_hook_guards_pushes_worktrees_and_a_moved_clone(use_git, project, tmp_path):
    use_git("new")
    project.git("config", "core.hooksPath", "nowhere")
    assert {hook["via"] for hook in project.hook_status()["hooks"]} == {"config"}
    assert_push_guarded(project)
    assert "push stopped" in project.attempt("push", "origin", "loopx/state").stderr
    project.git("worktree", "add", "-q", tmp_path / "linked")
    assert_commit_stopped(Clone(tmp_path / "linked"))
    moved = Clone(project.path.rename(tmp_path / "moved"))
    assert_commit_stopped(moved)
    moved.stage("a.txt", TOKEN)
    moved.git("-c", "core.hooksPath=/dev/null", "commit", "-m", "Skipped on purpose")


def test_the_config_based_hook_guards_a_server(use_git, plain):
    use_git("new")
    server = plain.remote("origin")
    server.guard()
    server.git("config", "core.hooksPath", "nowhere")
    plain.plant("a.txt", TOKEN)
    plain.stopped("push", "origin", "main")


@needs("lefthook")
@pytest.mark.parametrize("own_rc", ["", "rc: ./env.sh\n"])
def test_under_lefthook_every_branch_and_worktree_is_guarded(each_git, plain, log, tmp_path, own_rc):
    plain.git("branch", "before-lefthook")
    use_lefthook(plain)
    plain.plant("lefthook.yml", LEFTHOOK_CONFIG + own_rc + "# Old\n")
    plain.git("branch", "old")
    plain.plant("lefthook.yml", LEFTHOOK_CONFIG + own_rc + "colors: false\n")
    plain.loopx.ok(*BOOTSTRAP)
    assert plain.git("status", "--porcelain") == ""
    assert (plain.path / "lefthook-local.yml").exists() == (not own_rc)
    plain.git("worktree", "add", "-q", "--detach", tmp_path / "linked", "old")
    for branch in ("main", "old", "before-lefthook"):
        plain.git("checkout", "-q", branch)
        for clone in (plain, plain, Clone(tmp_path / "linked"), plain):
            # lefthook reinstalls its hooks when it runs with a config that is newer and different.
            for config in clone.path.glob("lefthook.yml"):
                os.utime(config, (2**31, 2**31))
            assert_commit_stopped(clone)
    assert log.read_text() == "lint\n" * 9


@needs("lefthook")
@pytest.mark.parametrize("name", ["lefthook.yml", "lefthook.toml"])
def test_lefthook_set_up_after_the_first_write_displaces_nothing(each_git, plain, log, name):
    toml = "[pre-commit.commands.lint]\nrun = 'echo lint >>\"$LOG\"'\n"
    plain.plant(name, toml if name.endswith(".toml") else LEFTHOOK_CONFIG)
    plain.loopx.ok(*BOOTSTRAP)
    assert plain.run("lefthook", "install").returncode == 0
    assert_commit_stopped(plain)
    assert_guarded(plain)
    assert log.read_text() == "lint\nlint\n"


@needs("lefthook")
def test_a_tracked_local_config_of_lefthooks_is_not_edited(plain, log):
    use_lefthook(plain)
    plain.plant("lefthook-local.yml", "colors: false\n")
    plain.loopx.ok(*BOOTSTRAP)
    assert plain.git("status", "--porcelain") == ""
    assert plain.run("lefthook", "install", "--force").returncode == 0
    assert write_state(plain) == [upkeep.REPAIRED]
    assert_guarded(plain)


@pytest.mark.parametrize("flags", [(), ("--propose", "idea")])
def test_a_fresh_clone_is_guarded_from_its_first_write(each_git, project, tmp_path, flags):
    fresh = Clone(project.loopx.clone(tmp_path / "fresh").path)
    assert fresh.loopx.ok("status")["warnings"] == []
    fresh.loopx.ok("todo", "add", "x", "--dry-run")
    assert not (fresh.path / ".git/hooks/pre-push").exists()
    assert upkeep.INSTALLED in fresh.loopx.ok("todo", "add", "x", *flags)["warnings"]
    assert_guarded(fresh)
    public = fresh.remote("public")
    fresh.stopped("push", "--all", "public")
    assert public.refs() == []


@pytest.mark.parametrize("way", ["--no-hooks", "uninstall"])
def test_turning_the_hooks_off_lasts_until_hooks_install(each_git, plain, way):
    if way == "uninstall":
        plain.loopx.ok(*BOOTSTRAP)
        plain.loopx.ok("hooks", "uninstall")
    else:
        plain.loopx.ok(*BOOTSTRAP, way)
    assert write_state(plain) == []
    assert plain.loopx.ok("init")["warnings"] == [upkeep.TURNED_OFF]
    plain.loopx.ok("doctor", "--fix")
    assert plain.loopx.ok("status")["warnings"] == []
    plain.stage("a.txt", TOKEN)
    plain.git("commit", "-m", "Unguarded")
    plain.loopx.ok("hooks", "install")
    shutil.rmtree(plain.path / ".git/hooks")
    assert write_state(plain) == [upkeep.REPAIRED]
    assert_guarded(plain)


def test_no_hooks_in_a_guarded_clone_leaves_it_guarded(project):
    project.loopx.ok("init", "--no-hooks")
    write_over_ours(project)
    assert write_state(project) == [upkeep.REPAIRED]


def test_a_write_on_a_server_adds_no_hook(project, tmp_path):
    server = Clone(project.loopx.clone(tmp_path / "server.git", "--bare").path)
    assert write_state(server) == []
    server.loopx.ok("bootstrap", "--goal-id", "h", "--objective", "More")
    assert not (server.path / "hooks/pre-receive").exists()


def test_the_write_and_status_say_when_the_hooks_cannot_be_put_back(use_git, project):
    use_git("old")
    project.git("config", "extensions.worktreeConfig", "true")
    project.git("config", "--worktree", "core.hooksPath", "nowhere")
    for _ in range(2):
        assert "not installed in nowhere" in write_state(project)[0]
    assert "not installed in nowhere" in project.loopx.ok("status")["warnings"][0]
    project.git("config", "--worktree", "--unset", "core.hooksPath")
    write_state(project)
    assert_guarded(project)


def test_a_hook_that_calls_ours_by_a_new_name_is_not_chained_into_a_loop(project, log):
    (project.path / ".git/hooks/pre-commit").rename(project.path / ".git/hooks/pre-commit.saved")
    project.write(".git/hooks/pre-commit", LINT + ".git/hooks/pre-commit.saved\n", 0o755)
    write_state(project)
    project.git("commit", "--allow-empty", "-m", "Empty", timeout=20)
    assert log.read_text() == "lint\n"


@pytest.mark.parametrize("hooks_path", [None, "tracked"])
def test_a_hook_written_into_our_folder_keeps_running(project, log, hooks_path):
    project.write(".git/hooks/commit-msg", '#!/bin/sh\n: "$0"\n', 0o755)
    if hooks_path:
        project.git("config", "core.hooksPath", hooks_path)
    write_state(project)
    project.write(".git/loopx/hooks/pre-commit", LINT, 0o755)
    assert write_state(project) == [upkeep.REPAIRED]
    assert_guarded(project)
    assert log.read_text() == "lint\n" and project.git("status", "--porcelain") == ""


def test_when_all_is_well_the_check_starts_no_process_and_loads_no_installer(project):
    code = """
import sys
from loopx.git import Repo
from loopx.githooks.install import upkeep
assert upkeep.ensure_installed(Repo.require()) == upkeep.warnings(Repo.require()) == []
assert not {"subprocess", "loopx.githooks.install.scripts"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=project.path, check=True)


def test_status_and_doctor_run_nobody_elses_hook(each_git, project, log):
    for name in scripts.CLIENT_HOOKS:
        project.git("config", f"hook.mine-{name}.event", name)
        project.git("config", f"hook.mine-{name}.command", 'echo mine >>"$LOG"')
    write_over_ours(project)
    for command in (("hooks", "status"), ("doctor",), ("status",)):
        project.loopx.run(*command)
    checks = project.loopx.ok("doctor", "--fix")["checks"]
    assert {check["name"]: check["status"] for check in checks}["hooks"] == "fixed"
    assert project.loopx.ok("hooks", "status")["active"]
    assert log.read_text() == ""


@needs("lefthook")
def test_hooks_of_release_0_1_under_lefthook_upgrade_at_a_write(each_git, plain, log, scans):
    """That release registered jobs in tracked files, which called scripts in the git folder."""
    plain.loopx.ok(*BOOTSTRAP, "--no-hooks")
    (plain.path / ".git/loopx/no-hooks").unlink()
    relay = 'hook="$(git rev-parse --git-common-dir)/loopx/lefthook/pre-commit"\n'
    relay += '[ ! -x "$hook" ] || exec "$hook"\n'
    plain.write(".lefthook/pre-commit/loopx.sh", relay, 0o755)
    plain.git("add", ".")
    plain.plant("lefthook.yml", "pre-commit:\n  scripts:\n    loopx.sh:\n      runner: sh\n")
    assert plain.run("lefthook", "install").returncode == 0
    plain.write(".git/loopx/lefthook/pre-commit", scripts.render("installed.sh", "pre-commit"), 0o755)
    redirect = f"{scripts.SIGNATURE}\n[core]\n\thooksPath = {plain.path}/.git/loopx/lefthook\n"
    plain.write(".git/loopx/lefthook.config", redirect)
    plain.git("config", "includeIf.onbranch:loopx/**.path", "loopx/lefthook.config")

    assert write_state(plain)[0] == upkeep.REPAIRED
    assert plain.git("status", "--porcelain") == ""
    assert "onbranch" not in plain.git("config", "--list")
    plain.stage("a.txt", "clean\n")
    plain.git("commit", "-m", "Clean")
    assert scans() == ["pre-commit", "commit-msg"]
    assert_guarded(plain)
