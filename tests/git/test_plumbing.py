"""The git package gives the answers that the git program gives."""

import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loopx.errors import Unavailable
from loopx.git import Repo, commits, history, merges, objects, refs, squashes
from loopx.store.store import Store

WHO = commits.Identity("Ann", "Ann <ann@example.com>", "Ann <ann@example.com>", sign=False)
LINES = "".join(f"line {number}\n" for number in range(30))


@pytest.fixture
def repo(tmp_path):
    subprocess.run(["git", "init", "-q", str(tmp_path / "repo")], check=True)
    return Repo.require(str(tmp_path / "repo"))


def tree(repo, files):
    entries = {}
    folders = {}
    for path, text in files.items():
        name, _, rest = path.partition("/")
        if rest:
            folders.setdefault(name, {})[rest] = text
        else:
            entries[name] = objects.Entry(0o100644, objects.write(repo, "blob", text.encode("latin-1")))
    for name, children in folders.items():
        entries[name] = objects.Entry(objects.TREE_MODE, tree(repo, children))
    return objects.write_tree(repo, entries)


def commit(repo, files, *parents, message="Change\n"):
    return commits.scratch(repo, tree(repo, files), parents, message)


def edited(rng, files):
    files = dict(files)
    for _ in range(rng.randint(1, 3)):
        path = rng.choice(sorted(files))
        new_path = rng.choice(["", "a/", "a/b/", "c/", "d/"]) + rng.choice(["a.b", "x", "y", "z"])
        action = rng.choice(["edit", "edit", "edit", "add", "delete", "rename", "move folder"])
        if action == "edit":
            files[path] = files[path].replace(f"line {rng.randrange(30)}\n", rng.choice(["new\n", "\xe9\n"]))
        elif action == "add":
            files[new_path] = f"{rng.random()}\n"
        elif action == "delete":
            del files[path]
        elif action == "rename":
            files[new_path] = files.pop(path)
        else:
            files = {name.replace("c/", "d/"): text for name, text in files.items()}
    return files


@pytest.mark.slow
def test_random_merges_and_diffs_agree_with_git(repo):
    rng = random.Random(1)
    files = {path: LINES.replace("line", f"{path} line") for path in ("x", "a/x", "a/b/x", "c/v", "c/w")}
    base = commit(repo, files)
    for _ in range(120):
        ours = commit(repo, edited(rng, files), base)
        theirs = commit(repo, edited(rng, files), base)
        expected = repo.run("merge-tree", "--write-tree", ours, theirs, check=False)
        merged = merges.merge(repo, ours, theirs)
        assert (merged.tree, bool(merged.conflicts)) == (expected.stdout[:40].decode(), expected.returncode)
        differing = repo.git("diff-tree", "-r", "--name-only", ours, theirs).split()
        assert history.changed_paths(repo, ours, theirs) == sorted(differing)
    assert repo.run("fsck", "--strict").returncode == 0


def test_a_clean_merge_and_its_commit_start_no_process(repo, monkeypatch):
    base = commit(repo, {"f": LINES})
    ours = commit(repo, {"f": "top\n" + LINES}, base)
    theirs = commit(repo, {"f": LINES + "end\n", "g": "new\n"}, base)
    expected = tree(repo, {"f": f"top\n{LINES}end\n", "g": "new\n"})
    merges.merge(repo, ours, theirs)  # the first reads the config
    for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", "")

    def land(_):
        return commits.create(repo, merges.merge(repo, ours, theirs).tree, "Merge\n", [ours, theirs], WHO)

    with ThreadPoolExecutor(4) as pool:
        for merged in pool.map(land, range(8)):
            assert history.tree_of(repo, merged) == expected
            assert history.parents(repo, merged) == [ours, theirs]
            assert history.is_ancestor(repo, base, merged)
            assert not history.is_ancestor(repo, merged, base)


def test_attributes_choose_the_merge_driver(repo):
    base, ours, theirs = (tree(repo, {"f": text}) for text in (LINES, "top\n" + LINES, LINES + "end\n"))
    assert merges.merge(repo, ours, theirs, base).conflicts == []
    Path(repo.root, ".gitattributes").write_text("f binary\n")
    assert merges.merge(repo, ours, theirs, base).conflicts == ["f"]
    Path(repo.root, ".gitattributes").write_text("f merge=mine\n")
    repo.git("config", "merge.mine.driver", "echo driven > %A")
    assert merges.merge(repo, ours, theirs, base) == (tree(repo, {"f": "driven\n"}), [])


def test_a_commit_flushes_the_objects_that_are_new(repo, monkeypatch):
    base = commit(repo, {"old/f": "old\n"})
    new_tree = tree(repo, {"old/f": "old\n", "new/f": "new\n"})
    flushed = set()
    monkeypatch.setattr(objects, "sync_to_disk", lambda path: flushed.add("".join(path.split(os.sep)[-2:])))
    created = commits.create(repo, new_tree, "Add\n", [base], WHO)
    expected = repo.git("rev-list", "--objects", "--no-object-names", created, f"^{base}").split()
    assert set(filter(objects.is_id, flushed)) == set(expected)


def test_refs_move_together_or_not_at_all(repo):
    first = commit(repo, {"f": "1"})
    second = commit(repo, {"f": "2"}, first)
    assert refs.update(repo, {"refs/heads/a": (None, first)})
    assert not refs.update(repo, {"refs/heads/b": (None, first), "refs/heads/a": (second, first)})
    assert repo.refs("refs/") == {"refs/heads/a": first}
    assert refs.update(repo, {"refs/heads/a": (first, None), "refs/heads/b": (refs.ANY, second)})
    assert repo.refs("refs/") == {"refs/heads/b": second}
    with pytest.raises(Unavailable):
        refs.update(repo, {"refs/heads/b/c": (None, first)})


def test_a_walk_reads_trailers_and_takes_paths_literally(repo):
    first = commit(repo, {"f": "1"}, message="One\n\nLoopx-Todo: in the body\n\nLoopx-Todo: t1\n")
    second = commit(repo, {"f": "1", "*": "2"}, first, message="Two\n")
    walked = history.walk(repo, second)
    assert [(each.id, each.trailer("Loopx-Todo")) for each in walked] == [(second, None), (first, "t1")]
    assert history.ids(repo, second, paths=["*"]) == [second]
    assert history.count(repo, second, paths=["f"]) == 1


def test_a_squash_is_recognised_after_later_edits(repo):
    base = commit(repo, {"f": "0"})
    first = commit(repo, {"f": "1"}, base)
    second = commit(repo, {"f": "2"}, first)
    unmerged = commit(repo, {"f": "2", "g": "3"}, second)
    main = commit(repo, {"f": "edited"}, commit(repo, {"f": "2"}, base, message="Squash\n"))
    assert squashes.merged_up_to(repo, unmerged, main) == second
    assert squashes.merged_up_to(repo, unmerged, base) is None


@pytest.mark.parametrize("option", ["--filter=blob:none", "--depth=2", "--ref-format=reftable"])
def test_merging_and_moving_a_ref_work_in_unusual_clones(repo, tmp_path, option):
    root = commit(repo, {"f": "first\n"})
    base = commit(repo, {"f": LINES}, root)
    ours = commit(repo, {"f": "top\n" + LINES}, base)
    theirs = commit(repo, {"f": LINES + "end\n"}, base)
    refs.update(repo, {"refs/heads/ours": (None, ours), "refs/heads/theirs": (None, theirs)})
    repo.git("config", "uploadpack.allowFilter", "true")
    folder = str(tmp_path / "clone")
    options = ("--no-checkout", "--no-single-branch", option)
    if repo.run("clone", *options, f"file://{repo.root}", folder, check=False).returncode == 129:
        pytest.skip(f"this git lacks {option}")
    clone = Repo.require(folder)
    merged = merges.merge(clone, ours, "origin/theirs")
    assert merged == (tree(repo, {"f": f"top\n{LINES}end\n"}), [])
    landed = commits.create(clone, merged.tree, "Merge\n", [ours, theirs], WHO)
    assert refs.update(clone, {"refs/heads/landed": (None, landed)})
    assert clone.ref("refs/heads/landed") == landed
    assert history.merge_base(clone, ours, theirs) == base
    assert history.changed_paths(clone, base, landed) == ["f"]
    assert history.is_ancestor(clone, root, landed) == (not clone.is_shallow)


def test_each_thread_gets_one_store_of_its_own(repo):
    ours = Store.for_thread(repo)
    assert Store.for_thread(Repo.require(repo.root)) is ours
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(Store.for_thread, repo).result() is not ours


@pytest.mark.parametrize("packed", [False, True])
def test_refs_are_listed_as_git_lists_them(repo, packed):
    tip = commit(repo, {"f": "first\n"})
    names = ("refs/heads/a/b", "refs/heads/ab", "refs/remotes/up/stream/loopx/state", "refs/loopx/kept/1")
    refs.update(repo, dict.fromkeys(names, (None, tip)))
    if packed:
        repo.git("pack-refs", "--all")
    starts = ("refs/heads/a", "refs/heads/ab", "refs/remotes/**/loopx/state", "refs/loopx/kept", "refs/none")
    for pattern in (start + end for start in starts for end in ("", "/", "*", "/[0-9]", "/?")):
        assert list(repo.refs(pattern)) == repo.git("for-each-ref", "--format=%(refname)", pattern).split()
