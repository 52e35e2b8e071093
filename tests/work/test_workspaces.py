"""Nothing that a host does in its folder hurts anyone, and validators see only the candidate."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import Project, cli
from tests.turns.support import WORK, alive, wait_for
from tests.work.rig import Rig, answers

DONE = "validated_completion"


@pytest.mark.slow
def test_a_host_that_branches_from_main_does_not_undo_landed_work(rig):
    rig.add("one")
    rig.add("two", does="git checkout -qb fix main; echo ok > two.txt; git add .; git commit -qm Two")
    assert [rig.once()["result_kind"], rig.once()["result_kind"]] == [DONE, DONE]
    assert rig.files() == ["one.txt", "two.txt"]
    assert rig.project.git("branch", "--list", "fix") == ""


def test_a_host_cannot_reach_the_users_stash_config_or_hooks(rig):
    project = rig.project
    (project.path / "README.md").write_text("My draft\n")
    project.git("stash", "-q")
    before = project.git("config", "--list"), project.git("stash", "list")
    settings = "git config core.hooksPath .husky; git config user.name Bot; git config --global user.name Bot"
    rig.add("one", does=f"git stash; git stash pop; {settings}; echo ok > one.txt")
    assert rig.once()["result_kind"] == DONE
    assert (project.git("config", "--list"), project.git("stash", "list")) == before
    assert rig.text("README.md") == "# Project"
    assert project.git("log", "-1", "--format=%an", WORK) == "dev"


@pytest.mark.slow
def test_a_hosts_commit_on_the_work_branch_stays_in_its_clone(rig):
    rig.add("one")
    rig.add(
        "two", does=f"git checkout -qB {WORK}; echo bad > two.txt; git add .; git commit -qm Bad; git push"
    )
    rig.once()
    assert rig.once()["result_kind"] == "validation_failed"
    assert rig.landed() == ["one"]


def test_work_outside_a_sparse_checkout_lands(rig):
    rig.commit({"app/a": "a\n", "docs/d": "d\n"})
    rig.project.git("sparse-checkout", "set", "app")
    rig.add("one", does="mkdir tests; echo b > app/b; echo t > tests/t")
    rig.once()
    assert rig.files() == ["app/a", "app/b", "docs/d", "tests/t"]


def test_a_child_in_its_own_session_ends_with_the_turn(rig):
    rig.add(
        "one",
        does="""setsid sh -c 'echo $$ > "$0/p"; mv "$0/p" "$0/pid"; exec sleep 60' "$RIG" \
        > /dev/null 2>&1 & await pid; echo ok > one.txt""",
    )
    assert rig.once()["result_kind"] == DONE
    wait_for(lambda: not alive(int(rig.lines("pid")[0])), 5)


@pytest.mark.slow
def test_pruning_during_a_turn_in_place_loses_nothing(rig):
    (rig.project.path / "draft").write_text("mine\n")
    rig.add("one", does="echo ok > one.txt; git gc -q --prune=now")
    rig.add("two")
    assert [rig.once("--in-place")["result_kind"], rig.once()["result_kind"]] == [DONE, DONE]
    assert rig.files() == ["one.txt", "two.txt"]


def test_installed_packages_go_back_to_be_ignored(rig):
    install = "mkdir -p node_modules/p; for n in $(seq 60); do echo $n > node_modules/p/$n.js; done"
    rig.add("one", first=f"{install}; echo ok > one.txt", does=f"{install}; echo node_modules > .gitignore")
    assert rig.once()["result_kind"] == "validation_failed"
    assert rig.once()["result_kind"] == DONE
    assert "node_modules" in rig.requests("one")[1]["resume"]["failure"]
    assert rig.files() == [".gitignore", "one.txt"]


@pytest.mark.slow
def test_validators_test_the_candidate_despite_an_editable_install(rig, monkeypatch):
    rig.commit({"src/shop/__init__.py": "total = 3\n", ".gitignore": ".venv\n"})
    root = rig.project.path
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)
    (packages,) = root.glob(".venv/lib/python3*/site-packages")
    (packages / "__editable__.shop-0.1.pth").write_text(f"{root}/src\n")
    monkeypatch.setenv("PATH", f"{root}/.venv/bin{os.pathsep}{os.environ['PATH']}")
    rig.configure("--validate", "python -c 'import shop'")
    rig.add(
        "one", first="echo 'def (' > src/shop/__init__.py", does="echo 'total = 4' > src/shop/__init__.py"
    )
    assert [rig.once()["result_kind"], rig.once()["result_kind"]] == ["validation_failed", DONE]
    assert "SyntaxError" in rig.requests("one")[1]["resume"]["failure"]


@pytest.mark.slow
def test_an_ignored_file_that_tests_need_is_named_before_any_spend_and_never_lands(rig):
    rig.commit({".gitignore": ".env\n"})
    (rig.project.path / ".env").write_text("MODE=dev\n")
    rig.validator_also("cat .env || exit 1")
    rig.add_all("one", "two")
    assert rig.project.fails("run", "--check", "--host-command", rig.host)["code"] == "base_red"
    rig.run()
    (gate,) = rig.gates()
    assert "cat: .env" in gate["question"]
    assert ".worktreeinclude" in gate["question"]
    assert rig.turns == []
    (rig.project.path / ".worktreeinclude").write_text(".env\n")
    assert rig.run()["completed_count"] == 2
    assert (rig.files(), rig.gates()) == ([".gitignore", "one.txt", "two.txt"], [])


def test_validators_and_hosts_see_submodules(rig, tmp_path):
    library = Project.create(tmp_path / "library")
    rig.project.git("submodule", "-q", "add", library.path, "third/library")
    rig.commit({})
    rig.validator_also("test -s third/library/README.md || exit 1")
    rig.add("one", does="cp third/library/README.md one.txt")
    assert rig.once()["result_kind"] == DONE
    assert rig.text("one.txt") == "# Project"


def test_work_in_place_that_needs_an_ignored_file_does_not_land(rig):
    rig.commit({".gitignore": "lib/\n"})
    rig.add(
        "one", "--validate", "sh main.sh", does="mkdir lib; echo : > lib/u.sh; echo '. lib/u.sh' > main.sh"
    )
    assert rig.once("--in-place")["result_kind"] == "validation_failed"
    assert rig.files() == []


@pytest.mark.slow
def test_a_flood_of_output_is_not_kept_and_its_last_failure_is_still_named(rig):
    rig.validator_also("if [ -e one.txt ]; then yes | head -c 100000000; fi")
    rig.add("one", does="echo bad > one.txt")
    result = rig.once()
    assert "test_one" in result["reason"]
    assert len(result["detail"]) < 10_000
    assert max(file.stat().st_size for file in rig.folder.parent.rglob("*") if file.is_file()) < 1_000_000


@pytest.mark.slow
def test_a_goal_made_in_a_subfolder_runs_its_commands_there(repo, tmp_path):
    web = repo.path / "apps" / "web"
    web.mkdir(parents=True)
    (web / "check.sh").write_text("test -e installed && ! grep -qs bad page\n")
    (web / "install.sh").write_text("touch installed\n")
    repo.git("add", ".")
    repo.git("commit", "-qm", "Add web")
    inside = Project(web)
    goal = ("--goal-id", "g", "--objective", "Ship it", "--agent", "a", "--no-hooks")
    inside.ok("bootstrap", *goal, "--validate", "sh check.sh", "--setup", "sh install.sh")
    inside.add("Write the page")
    host = """echo ok > apps/web/page; echo '{"result_kind": "validated_completion", "summary": "Did it."}'"""
    summary = inside.ok("run", "--host-command", host, "--until-idle")
    assert (summary["turn_count"], summary["completed_count"]) == (1, 1)


STORED = {
    "sh check.sh": "cd 'my web' && sh check.sh",
    "./check.sh --all": "cd 'my web' && ./check.sh --all",
    "sh ../top.sh": "cd 'my web' && sh ../top.sh",
    "sh check.sh; true": "cd 'my web' || exit; sh check.sh; true",
    "CI=1 npm test 2>&1": "cd 'my web' && CI=1 npm test 2>&1",
    "pytest -q": "cd 'my web' && pytest -q",
    "pytest test/a.py::test_b": "cd 'my web' && pytest test/a.py::test_b",
    "cd test && ls": "cd 'my web' && cd test && ls",
    "sh top.sh": "sh top.sh",
    "make test": "make test",
    "test -f README.md": "test -f README.md",
    "cd 'my web' && npm test": "cd 'my web' && npm test",
    "npm --prefix 'my web' test": "npm --prefix 'my web' test",
    "echo " + "x" * 300: "echo " + "x" * 300,
}


def test_only_a_command_that_is_meant_for_the_subfolder_is_stored_with_a_cd(rig):
    names = ("check.sh", "package.json", "pyproject.toml", "test/a.py")
    rig.commit({"top.sh": "", "Makefile": "", **{f"my web/{name}": "" for name in names}})
    inside = Project(rig.project.path / "my web")
    for typed, stored in STORED.items():
        assert inside.show(inside.add("Check", "--validate", typed))["validators"] == [stored]
    watch = inside.add("Watch", "--cadence", "1h", "--probe", "sh check.sh")
    assert inside.show(watch)["probe"] == STORED["sh check.sh"]
    ran = cli("--format", "json", "goal", "configure", "--validate-path", "**=npm test", cwd=inside.path)
    assert "cd 'my web' && npm test" in rig.project.git("grep", "npm test", "loopx/state", "--", "*goal.*"), (
        ran
    )
    assert rig.project.show(rig.project.add("Check", "--validate", "npm test"))["validators"] == ["npm test"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_landed_commits_are_signed_if_the_user_signs(rig):
    key = rig.folder / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (rig.folder / "signers").write_text(f"dev@example.com {key.with_suffix('.pub').read_text()}")
    settings = {
        "gpg.format": "ssh",
        "gpg.ssh.allowedSignersFile": rig.folder / "signers",
        "user.signingKey": key,
        "commit.gpgSign": "true",
    }
    for name, value in settings.items():
        rig.project.git("config", name, value)
    rig.add_all("one", "two")
    rig.run()
    assert rig.project.git("log", "--format=%G?", f"main..{WORK}").split() == ["G", "G"]


@pytest.mark.slow
def test_a_landed_message_has_passed_the_commit_msg_hook(rig):
    hook = rig.project.path / ".git" / "hooks" / "commit-msg"
    hook.write_text("""#!/bin/sh\ngrep -q '^SHOP-[0-9]' "$1" || { echo 'Start with a ticket'; exit 1; }\n""")
    hook.chmod(0o755)
    rig.add("one", first="echo ok > one.txt", does=answers(result_kind=DONE, commit_message="SHOP-1 Add one"))
    rig.run()
    assert "Start with a ticket" in rig.requests("one")[1]["resume"]["failure"]
    assert (rig.landed(), rig.files()) == (["shop-1 add one"], ["one.txt"])


@pytest.mark.slow
def test_a_run_in_a_partial_clone(repo, tmp_path):
    repo.git("config", "uploadpack.allowFilter", "true")
    for name in ("app/a", "docs/d"):
        (repo.path / name).parent.mkdir()
        (repo.path / name).write_text(f"{name}\n")
    repo.git("add", ".")
    repo.git("commit", "-qm", "Add more")
    partial = repo.clone(tmp_path / "partial", "--filter=blob:none", "--sparse")
    assert "?" in partial.git("rev-list", "--objects", "--missing=print", "HEAD")
    partial.ok(
        "bootstrap", "--goal-id", "g", "--objective", "Ship", "--agent", "a", "--agent", "b", "--no-hooks"
    )
    rig = Rig(partial, tmp_path / "rig")
    rig.add("one")
    rig.add("two", does="mkdir -p docs; echo new > docs/d")
    assert rig.run()["completed_count"] == 2
    assert (rig.files(), rig.text("docs/d")) == (["app/a", "docs/d", "one.txt"], "new")
