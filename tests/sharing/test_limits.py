"""A merge that could not be read back, and a fetch that this machine cannot store."""

import errno
import json
import os
import resource

import pytest

from loopx.store import codec
from tests.sharing.support import add_many, offline, sync, tree

WORDS = "word " * 1200


@pytest.fixture
def small_files(monkeypatch):
    """The limit on a file's size is 10 KB, so that the tests need not write megabytes."""
    monkeypatch.setattr(codec.text_of, "__defaults__", (10_000,))
    monkeypatch.setattr("loopx.sharing.merge_text.LARGEST_KEPT", 1_000)


def test_notes_that_pass_the_limit_together_are_a_conflict(pair, small_files):
    one, two, todo = pair
    one.ok("todo", "update", todo, "--note", f"one {WORDS}")
    two.ok("todo", "update", todo, "--note", f"two {WORDS}")
    (clash,) = sync(two, one)["conflicts"]
    assert (clash["field"], clash["holds_work"]) == ("file", True) and "larger than" in clash["cause"]
    assert [note["text"][:3] for note in one.show(todo)["notes"]] == ["one"] and tree(one) == tree(two)
    one.ok("conflict", "resolve", clash["conflict_id"], "--take", "ours")
    assert [note["text"][:3] for note in one.show(todo)["notes"]] == ["two"]
    one.ok("check")


def test_a_clash_too_large_to_record_by_field_keeps_both_files(pair, small_files):
    one, two, todo = pair
    one.ok("todo", "update", todo, "--description", f"one {WORDS}")
    two.ok("todo", "update", todo, "--description", f"two {WORDS}")
    (clash,) = sync(two)["conflicts"]
    two.ok("conflict", "resolve", clash["conflict_id"], "--take", "ours")
    assert two.show(todo)["description"].startswith("two")


def test_prose_that_passes_the_limit_together_is_a_conflict(pair, small_files):
    one, two, _ = pair
    for clone, template in ((one, WORDS + "\n{}"), (two, "{}\n" + WORDS)):
        with clone.by_hand() as folder:
            path = folder / "goals/g/STATE.md"
            path.write_text(template.format(path.read_text()))
    (clash,) = sync(one, two)["conflicts"]
    assert "larger than" in clash["cause"] and two.read(clash["path"]) == one.read(clash["path"])


def test_lists_that_pass_their_limit_together_are_a_conflict(pair, monkeypatch):
    one, two, todo = pair
    monkeypatch.setattr("loopx.model.values.MAX_ITEMS", 12)
    for name, clone in (("x", one), ("y", two)):
        clone.ok("todo", "update", todo, *(f"--label={name}{n}" for n in range(6)))
    (clash,) = sync(one, two)["conflicts"]
    assert "limit of 12 items" in clash["cause"] and len(two.show(todo)["labels"]) == 8


def test_a_replacement_is_not_made_unreadable_by_what_it_inherits(pair, small_files):
    one, two, todo = pair
    with offline(two):
        new = two.ok("todo", "supersede", todo)["successor"]["todo_id"]
        two.ok("todo", "update", new, "--note", WORDS)
    one.ok("todo", "update", todo, "--description", WORDS)
    (clash,) = sync(two)["conflicts"]
    assert (clash["todo_id"], clash["holds_work"]) == (new, True) and two.show(new)["notes"]


def test_a_fetch_onto_a_full_disk_names_it(pair, monkeypatch):
    one, two, _ = pair
    one.add("More")
    sync(one)

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    two.git("config", "fetch.unpackLimit", "no number")  # any failure of git's, while the disk is full
    monkeypatch.setattr(os, "fsync", full)
    error = two.fails("sync", code=4)
    assert error["code"] == "disk_full" and "No space left" in error["message"]


def test_a_fetch_past_a_file_size_limit_names_it(pair):
    one, two, _ = pair
    add_many(one, [f"Task {n}" for n in range(150)])
    sync(one)
    limited = two.spawn("sync", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    error = json.loads(limited.communicate(timeout=60)[0])["error"]
    assert limited.returncode == 4 and "File too large" in error["message"]
    assert sync(two)["pulled_count"] == 1


def test_another_local_cause_is_not_blamed_on_the_remote(pair):
    one, two, _ = pair
    one.add("More")
    sync(one)
    two.git("update-ref", "-d", "refs/remotes/origin/loopx/state")
    two.git("update-ref", "refs/remotes/origin/loopx", "HEAD")
    error = two.fails("sync", code=4)
    assert error["code"] == "fetch_failed" and "origin answers" in error["message"]
