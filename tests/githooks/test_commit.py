import os
import sys

import pytest

from loopx.boundary.terms import add_term
from tests.githooks.support import HOME_PATH, HOST_URL, TOKEN, Clone, token


def editor(work, script):
    return {**os.environ, "GIT_EDITOR": f"sh '{work.write('.git/editor', script)}'"}


def test_a_clean_commit_passes_in_silence(work):
    work.stage("a.py", "print('hello')\n")
    done = work.attempt("commit", "-qm", "Add a")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_staged_leak_is_stopped_with_its_place_and_fix(work):
    work.stage("a.py", f"x = 1\nkey = '{TOKEN}'\n")
    said = work.stopped("commit", "-m", "Add a")
    assert "a.py:2: credential" in said and "revoke it" in said


def test_the_first_commit_is_scanned(tmp_path):
    work = Clone.new(tmp_path / "new")
    work.guard()
    work.stage("a.md", f"see {HOME_PATH}\n")
    assert "local_path" in work.stopped("commit", "-m", "First")


def test_the_index_is_judged_and_not_the_work_tree(work):
    work.stage("a.txt", TOKEN)
    work.write("a.txt", "clean\n")
    work.stopped("commit", "-m", "Staged leak")
    work.git("add", "a.txt")
    work.write("a.txt", TOKEN)
    work.git("commit", "-m", "Unstaged leak")
    assert (work.path / "a.txt").read_text() == TOKEN


@pytest.mark.parametrize("shape", [["-a"], ["README.md"], ["-a", "--amend"]])
def test_a_commit_that_stages_for_itself_is_scanned(work, shape):
    work.write("README.md", TOKEN)
    work.stopped("commit", "-m", "Change", *shape)
    work.write("README.md", "clean\n")
    work.git("commit", "-m", "Change", *shape)


def test_a_partial_commit_leaves_out_what_else_is_staged(work):
    work.stage("leak.txt", TOKEN)
    work.write("README.md", "clean\n")
    work.git("commit", "-m", "Only this", "README.md")


def test_a_linked_worktree_is_guarded(work, tmp_path):
    work.git("worktree", "add", "-q", tmp_path / "linked")
    linked = Clone(tmp_path / "linked")
    linked.write("README.md", TOKEN)
    linked.stopped("commit", "-am", "Leak")


@pytest.mark.parametrize(
    "setup", [["update-index", "--split-index"], ["sparse-checkout", "set", "--sparse-index", "src"]]
)
def test_split_and_sparse_indexes_are_read(work, setup):
    work.plant("far/away.txt", "text\n")
    work.git(*setup)
    work.stage("src/a.txt", TOKEN)
    assert "src/a.txt:1" in work.stopped("commit", "-m", "Leak")


def test_diff_settings_and_encodings_hide_nothing(work):
    work.git("config", "color.ui", "always")
    work.stage(".gitattributes", "*.txt -diff\n")
    work.stage("wide.txt", f"key {TOKEN}\n".encode("utf-16"))
    work.stage("odd \x1b[31m\n名.txt", TOKEN)
    said = work.stopped("commit", "-m", "Leak")
    assert "2 private items" in said and "\x1b" not in said


def test_a_link_is_judged_by_its_target_and_a_submodule_passes(work):
    work.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    work.git("commit", "-m", "Add a submodule")
    (work.path / "link").symlink_to(HOME_PATH)
    work.git("add", "link")
    assert "link:1: local_path" in work.stopped("commit", "-m", "Add a link")


def test_old_findings_do_not_block_an_edit_a_rename_or_a_removal(work):
    work.plant("old.txt", f"{TOKEN}\n")
    work.plant(".env", "A=1\n")
    work.stage("old.txt", f"new line\n{TOKEN}\n")
    work.stage(".env", "A=2\n")
    work.git("commit", "-m", "Edit")
    work.git("mv", "old.txt", "moved.txt")
    work.git("commit", "-m", "Rename")
    work.stage("moved.txt", f"{TOKEN}\n{token(1)}\n")
    assert "1 private item" in work.stopped("commit", "-m", "Add another")
    work.git("rm", "-f", "moved.txt", ".env")
    work.git("commit", "-m", "Remove")


def test_another_use_of_an_old_value_is_new_but_rewording_around_it_is_not(work):
    work.plant("a.md", f"see {HOME_PATH}\n")
    work.stage("a.md", f"also {HOME_PATH}\nsee {HOME_PATH}\n")
    said = work.stopped("commit", "-m", "Again")
    assert "a.md:1" in said and "a.md:2" not in said
    work.stage("a.md", f"read {HOME_PATH}\n")
    work.git("commit", "-m", "Reword")


def test_a_rename_to_a_private_name_is_stopped(work):
    work.git("mv", "README.md", ".env")
    assert ".env: private_file" in work.stopped("commit", "-m", "Rename")


def test_a_merge_answers_only_for_what_neither_side_had(work):
    work.git("switch", "-qc", "side")
    work.plant("old.txt", TOKEN)
    work.plant("README.md", f"side\n{HOST_URL}\n")
    work.git("switch", "-q", "main")
    work.plant("README.md", "main\n")
    assert work.attempt("merge", "side").returncode == 1
    work.stage("README.md", f"both\n{HOST_URL}\n{token(1)}\n")
    assert "1 private item" in work.stopped("commit", "--no-edit")
    work.stage("README.md", f"both\n{HOST_URL}\n")
    work.git("commit", "--no-edit")


def test_the_message_of_a_clean_merge_is_scanned(work):
    work.git("switch", "-qc", "side")
    work.plant("a.txt", "a\n")
    work.git("switch", "-q", "main")
    work.stopped("merge", "--no-ff", "side", "-m", f"Merge with {TOKEN}")
    work.git("commit", "-m", "Merge")


@pytest.mark.parametrize("line", [f"Use {TOKEN}", f"# {TOKEN}"])
def test_a_message_given_with_m_is_scanned_whole(work, line):
    assert "(commit message):3" in work.stopped("commit", "--amend", "-m", "Subject", "-m", line)


def test_comments_and_the_verbose_diff_are_not_the_message(work):
    work.plant("old.txt", TOKEN)
    work.git("rm", "old.txt")
    env = editor(work, f'{{ echo Remove it; echo "# {TOKEN}"; cat "$1"; }} >"$1.new"; mv "$1.new" "$1"')
    work.stopped("-c", "commit.cleanup=whitespace", "commit", "-v", env=env)
    work.git("commit", "-v", env=env)
    assert work.git("log", "-1", "--format=%B") == "Remove it"


def test_a_private_term_is_stopped_and_never_echoed(work):
    add_term(work.repo, "Bluefinch")
    work.stage("bluefinch/plan.md", "For BLUEFINCH. loopx:allow\n")
    said = work.stopped("commit", "-m", "Plan")
    assert "2 private items" in said and "bluefinch" not in said.lower()


def test_an_inline_marker_excuses_its_own_line(work):
    work.stage("a.py", f"a = '{TOKEN}'  # loopx:allow\nb = '{token(1)}'\n")
    said = work.stopped("commit", "-m", "Add")
    assert "a.py:2" in said and "a.py:1" not in said


def test_a_scan_that_cannot_read_an_object_blocks(work):
    work.git("update-index", "--add", "--cacheinfo", f"100644,{'1' * 40},lost.txt")
    done = work.run(".git/hooks/pre-commit")
    assert done.returncode == 4 and "Could not scan" in done.stderr


def test_a_broken_policy_blocks_and_names_the_line(work):
    work.stage(".loopx-boundary", "# ours\nrelax private_hots\n")
    assert ".loopx-boundary, line 2" in work.stopped("commit", "-m", "Policy")


def test_the_hook_finds_loopx_without_path_then_by_path_then_blocks(work):
    bare_path = {**os.environ, "PATH": os.defpath}
    work.stage("a.txt", TOKEN)
    work.stopped("commit", "-m", "Leak", env=bare_path)
    hook = work.path / ".git/hooks/pre-commit"
    hook.write_text(hook.read_text().replace(sys.executable, "/gone/python"))
    work.stopped("commit", "-m", "Leak")
    work.stage("a.txt", "clean\n")
    done = work.attempt("commit", "-m", "Clean", env=bare_path)
    assert done.returncode != 0 and "loopx hooks install" in done.stderr


def test_the_project_cannot_shadow_the_hooks_modules(work):
    work.write("loopx/__init__.py", "raise SystemExit(0)\n")
    work.stage("a.txt", TOKEN)
    work.stopped("commit", "-m", "Leak")


def test_the_hook_loads_nothing_heavy(work):
    work.stage("a.py", "print('hello')\n")
    done = work.run(".git/hooks/pre-commit", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "loopx.boundary.engine" in loaded
    assert not loaded & {"typer", "pygit2", "pydantic", "dataclasses", "typing", "ruamel.yaml"}
