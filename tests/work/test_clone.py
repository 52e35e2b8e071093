import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from loopx.git.checkouts import restore_paths
from loopx.work.clone import Clone, WorkspaceError
from loopx.work.in_place import UserCheckout
from tests.support import Project
from tests.work.folders import (
    candidate,
    captured,
    changes,
    commit,
    found,
    has,
    head,
    opened,
    read,
    sh,
    tree_of,
)


def test_only_files_count_whether_or_not_they_are_committed(repo):
    commit(repo, "echo '*.log' >.gitignore; echo x >old")
    clone = opened(repo)
    assert read(clone, ".git/loopx-project") == str(repo.path)
    assert sh(clone.folder, "git status --porcelain; git remote; git diff main") == ""
    sh(clone.folder, "echo 1 >a; git add a; git commit -qm a; echo 2 >b; rm old; echo 3 >c.log")
    sh(
        clone.folder,
        "echo 4 >wanted.log; git add -f wanted.log; mkdir __pycache__; echo 5 >__pycache__/a.pyc",
    )
    assert captured(repo, clone) == {"A a", "A b", "D old", "A wanted.log"}
    clone.open(head(repo))
    assert [has(clone, name) for name in ("a", "b", "old", "c.log")] == [False, False, True, True]
    assert captured(repo, clone) == set()


def test_a_host_that_goes_back_to_main_does_not_undo_landed_work(repo):
    tip = candidate(repo, "echo landed >landed")
    clone = opened(repo, tip)
    sh(clone.folder, "git checkout -q -b fix main; echo f >f; git add f; git commit -qm f")
    result = clone.capture(tip)
    assert result.base == head(repo)
    assert changes(repo, result.base, result.tree) == {"A f"}


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("git checkout -q --orphan new; git commit -qm new", "unrelated_history"),
        ("rm -rf .git; git init -q", "unrelated_history"),
        ("rm -rf .git", "workspace_removed"),
        ('rm -rf "$PWD"', "workspace_removed"),
    ],
)
def test_work_with_no_base_is_refused_and_the_clone_recovers(repo, script, code):
    clone = opened(repo)
    sh(clone.folder, script)
    with pytest.raises(WorkspaceError) as raised:
        clone.capture(head(repo))
    assert raised.value.code == code
    clone.open(head(repo))
    assert sh(clone.folder, "git status --porcelain; git rev-parse HEAD") == head(repo)


def test_git_in_a_clone_changes_nothing_of_the_users(repo, tmp_path):
    sh(repo.path, f"git config --global core.hooksPath {tmp_path}/hooks; git config user.name 'A \"B\"'")
    sh(repo.path, "echo draft >>README.md; git stash -q; git branch loopx-work/g; git branch loopx/state")
    clone = opened(repo)
    state = "git for-each-ref; git stash list; git config --list; ls .git/hooks"
    before = sh(repo.path, state)
    assert sh(clone.folder, "git config user.name; git branch --list 'loopx/*'") == 'A "B"'
    assert sh(clone.folder, "git rev-parse --git-path hooks") == ".git/hooks"
    script = """git stash; git stash pop; git config core.hooksPath .husky; git config --global user.name Bot
        git checkout loopx-work/g; git commit --allow-empty -m x; git branch -D main
        git push; git gc --prune=now"""
    subprocess.run(
        ["sh", "-c", script], cwd=clone.folder, env={**os.environ, **clone.env}, capture_output=True
    )
    assert sh(repo.path, state) == before
    assert captured(repo, clone) == set()


def test_programs_that_a_host_configured_are_never_run(repo, tmp_path):
    clone = opened(repo)
    mark = f"touch {tmp_path}/ran"
    sh(
        clone.folder,
        f"""git checkout -qb fix; echo '* filter=x' >.gitattributes; git add .
        for hook in post-checkout post-index-change reference-transaction; do
            printf '#!/bin/sh\\n{mark}' >.git/hooks/$hook; chmod +x .git/hooks/$hook; done
        git config filter.x.clean '{mark}; cat'; git config core.fsmonitor '{mark}'; echo f >f""",
    )
    result = clone.capture(head(repo))
    clone.open(head(repo), result.tree)
    assert sh(clone.folder, "git status --porcelain") == "A  .gitattributes\nA  f"
    assert not (tmp_path / "ran").exists()


def test_kept_work_survives_the_users_gc(repo):
    tip = candidate(repo, "echo 1 >one")
    kept = tree_of(repo, candidate(repo, "echo 1 >one; echo '<<<<<<<' >two"))
    clone = opened(repo, tip, tree=kept)
    sh(clone.folder, "echo 3 >three")
    clone.capture(tip)
    sh(repo.path, "git reflog expire --expire=now --all; git gc -q --prune=now")
    sh(clone.folder, "git diff HEAD")
    result = clone.capture(tip)
    shutil.rmtree(clone.folder)
    assert repo.git("show", f"{result.tree}:two", f"{result.tree}:three") == "<<<<<<<\n3"
    clone.remove()
    assert repo.git("for-each-ref", "refs/loopx") == ""


@pytest.mark.parametrize(
    "damage",
    [
        "echo junk >../.private/a/index",
        "echo junk >../.private/a/setup.json",
        "touch .git/index.lock ../.private/a/index.lock; echo junk >.git/config",
        "mkdir -p d/e; touch d/e/f; chmod 500 d/e d",
        "mkdir d; echo y >d/.gitignore; touch d/y",
        "git update-index --assume-unchanged README.md; echo x >README.md",
    ],
)
def test_a_damaged_clone_opens_clean(repo, damage):
    clone = opened(repo)
    sh(clone.folder, damage)
    clone.open(head(repo))
    assert sh(clone.folder, "git status --porcelain; ls; cat README.md") == "README.md\n# Project"


def test_a_released_worktree_is_captured_and_then_replaced(repo):
    clone = Clone(found(repo), "g", "a", None)
    repo.git("worktree", "add", "--detach", clone.folder)
    sh(clone.folder, "echo f >f; echo m >made; echo /made >$(git rev-parse --git-dir)/loopx-excludes")
    assert captured(repo, clone) == {"A f"}
    clone.open(head(repo))
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert (Path(clone.folder) / ".git").is_dir()


def test_a_nested_repository_lands_as_files(repo):
    clone = opened(repo)
    sh(
        clone.folder,
        "git init -q lib; cd lib; echo 1 >a; git add a; git commit -qm a; git init -q in; echo 2 >in/b",
    )
    sh(clone.folder, "rm -rf lib/in/.git; git add lib 2>&1; git init -q lib/in")
    assert captured(repo, clone) == {"A lib/a", "A lib/in/b"}


def test_installed_packages_are_a_problem_unless_the_project_tracks_them(repo):
    install = (
        "mkdir -p web/node_modules/p src; for n in $(seq 60); do touch web/node_modules/p/$n src/$n; done"
    )
    clone = opened(repo)
    sh(clone.folder, f"{install}; git add .")
    result = clone.capture(head(repo))
    assert list(result.problems) == ["web/node_modules"]
    assert changes(repo, "HEAD", result.tree) == {f"A src/{number}" for number in range(1, 61)}
    sh(repo.path, install)
    checkout = UserCheckout(found(repo))
    paths = repo.git("diff-tree", "-r", "--name-only", "HEAD", checkout.snapshot()).splitlines()
    assert checkout.problems(paths) == result.problems
    clone.open(commit(repo, "rm web/node_modules/p/*; touch web/node_modules/vendored"))
    sh(clone.folder, install)
    assert clone.capture(head(repo)).problems == {}


@pytest.fixture
def with_submodule(repo, tmp_path):
    library = Project.create(tmp_path / "library")
    commit(library, "echo 2 >version")
    commit(repo, f"git submodule -q add {library.path} third/lib; git -C third/lib checkout -q HEAD^")
    shutil.rmtree(library.path)
    return repo


def test_a_submodule_comes_from_the_users_copy_and_may_move_to_a_published_commit(with_submodule):
    repo = with_submodule
    clone = opened(repo)
    assert read(clone, "third/lib/README.md") == "# Project"
    assert sh(clone.folder, "git submodule -q update --init; git status --porcelain") == ""
    assert captured(repo, clone) == set()
    sh(clone.folder, "git -C third/lib checkout -q origin/main")
    assert captured(repo, clone) == {"M third/lib"}
    assert clone.capture(head(repo)).problems == {}
    clone.open(head(repo))
    assert not has(clone, "third/lib/version")


@pytest.mark.parametrize(
    "script", ["echo x >new", "echo x >README.md", "echo x >README.md; git commit -qam x"]
)
def test_other_changes_in_a_submodule_are_problems(with_submodule, script):
    repo = with_submodule
    clone = opened(repo)
    sh(f"{clone.folder}/third/lib", script)
    result = clone.capture(head(repo))
    assert "third/lib" in result.problems
    assert restore_paths(found(repo), result.tree, result.base, result.problems) == tree_of(repo, "HEAD")
    clone.open(head(repo))
    assert captured(repo, clone) == set()
    sh(repo.path / "third/lib", script)
    checkout = UserCheckout(found(repo))
    paths = repo.git("diff-tree", "-r", "--name-only", "HEAD", checkout.snapshot()).splitlines()
    assert checkout.problems(paths) == result.problems


def test_a_submodule_that_set_up_fetches_is_kept_and_reset(repo, tmp_path):
    library = Project.create(tmp_path / "library")
    commit(repo, f"git submodule -q add {library.path} lib")
    user = repo.clone(tmp_path / "user")
    setup = f"echo >>{tmp_path}/runs; git submodule -q update --init; echo built >lib/built"
    clone = opened(user, setup=setup)
    assert captured(user, clone) == set()
    sh(clone.folder, "echo x >lib/README.md")
    clone.open(head(user))
    assert (read(clone, "lib/README.md"), read(clone, "lib/built")) == ("# Project", "built")
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize("flags", [(), ("--filter=blob:none",)])
def test_work_outside_a_sparse_cone_lands_and_is_shown_again(repo, tmp_path, flags):
    commit(repo, "mkdir app docs; echo a >app/a; echo d >docs/d; echo e >docs/e")
    repo.git("config", "uploadpack.allowFilter", "true")
    user = repo.clone(tmp_path / "user", "--sparse", *flags)
    user.git("sparse-checkout", "set", "--sparse-index", "app")
    clone = opened(user)
    assert not has(clone, "docs")
    assert sh(clone.folder, "git status --porcelain") == ""
    edit = "echo b >app/b; mkdir tests docs; echo t >tests/t; echo new >docs/d"
    sh(clone.folder, edit)
    tree = clone.capture(head(user)).tree
    assert changes(user, "HEAD", tree) == {"A app/b", "A tests/t", "M docs/d"}
    clone.open(head(user), tree)
    assert (read(clone, "tests/t"), read(clone, "docs/d")) == ("t", "new")
    sh(clone.folder, "rm tests/t")
    assert captured(user, clone) == {"A app/b", "M docs/d"}
    clone.open(head(user))
    assert captured(user, clone) == set()
    sh(user.path, edit)
    assert UserCheckout(found(user)).snapshot() == tree
    sh(clone.folder, "mkdir -p docs; echo mine >docs/mine; git add --sparse docs/mine; git commit -qm mine")
    assert sh(clone.folder, "git remote") == ""
    if flags:
        assert "?" in user.git("rev-list", "--objects", "--missing=print", "HEAD")


@pytest.mark.parametrize("flags", [("--depth=1",), ("--ref-format=reftable",)])
def test_shallow_and_reftable_repositories(repo, tmp_path, flags):
    if "reftable" in flags[0] and "ref-format" not in sh(repo.path, "git clone -h 2>&1 || true"):
        pytest.skip("needs git 2.45")
    commit(repo, "echo 1 >one")
    user = repo.clone(tmp_path / "us:er", *flags)
    clone = opened(user)
    sh(clone.folder, "git log main; echo f >f; git add f; git commit -qm f")
    assert captured(user, clone) == {"A f"}


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_lfs_content_comes_from_and_goes_to_the_users_store(repo):
    commit(repo, "git lfs install --local; git lfs track '*.bin'; echo old >old.bin")
    clone = opened(repo)
    assert read(clone, "old.bin") == "old"
    sh(clone.folder, "rm old.bin; git checkout old.bin; echo new >new.bin; git add .; git commit -qm new")
    assert captured(repo, clone) == {"A new.bin"}
    tree = clone.capture(head(repo)).tree
    clone.remove()
    assert repo.git("show", f"{tree}:new.bin").startswith("version https://git-lfs")
    assert repo.git("cat-file", "--filters", f"{tree}:new.bin") == "new"


def test_a_snapshot_in_place_leaves_head_and_the_index_alone(repo):
    sh(repo.path, "echo 1 >staged; git add staged; echo 2 >staged; echo 3 >new; rm README.md")
    index = (repo.path / ".git/index").read_bytes()
    tree = UserCheckout(found(repo)).snapshot()
    assert changes(repo, "HEAD", tree) == {"A staged", "A new", "D README.md"}
    assert repo.git("show", f"{tree}:staged") == "2"
    assert (repo.path / ".git/index").read_bytes() == index


def test_paths_are_put_back_without_a_checkout(repo):
    base = commit(repo, "mkdir d; echo 1 >d/a; echo 1 >'*'; echo 1 >f")
    work = candidate(
        repo, "rm -r d f; echo 2 >d; mkdir f; echo 2 >f/x; echo 2 >'*'; echo 2 >new; echo 2 >stays"
    )
    tree = restore_paths(found(repo), work, base, ["d", "f", "*", "new", "nowhere"])
    assert changes(repo, base, tree) == {"A stays"}


@pytest.mark.slow
def test_random_edits_are_captured_as_git_add_would_and_open_again(repo, tmp_path):
    chance = random.Random(7)
    names = ["a", "b", "a/b", "a/b/c", "b/é *", "b/new\nline", "-c"]
    clone = opened(repo)
    tree = None
    for _ in range(20):
        clone.open(head(repo), tree)
        assert clone.capture(head(repo)).tree == (tree or tree_of(repo, "HEAD"))
        for name in chance.sample(names, 3):
            _edit(Path(clone.folder), name, chance)
        captured_tree = clone.capture(head(repo)).tree
        assert captured_tree == sh(clone.folder, "rm .git/index; git add -A; git write-tree")
        tree = chance.choice([tree, captured_tree, captured_tree])


def _edit(folder, name, chance):
    path = folder / name
    for parent in reversed(Path(name).parents[:-1]):
        if (folder / parent).is_symlink() or (folder / parent).is_file():
            (folder / parent).unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["rm", "-rf", path], check=True)
    kind = chance.choice(["file", "file", "program", "link", "gone"])
    if kind == "link":
        path.symlink_to(chance.choice(["a", "b", "."]))
    elif kind != "gone":
        path.write_text(str(chance.randrange(10)))
        path.chmod(0o755 if kind == "program" else 0o644)
