import errno
import os
import resource
import shutil
import subprocess
import time

import pytest

from tests.support import Project, cli

BOOTSTRAP = "bootstrap", "--goal-id", "g", "--objective", "Ship it", "--agent", "a", "--no-hooks"


def everything(project):
    reads = (
        ["status"],
        ["todo", "list", "--status", "all"],
        ["gate", "list"],
        ["history"],
        ["goal", "show"],
        ["log"],
    )
    return [project.ok(*read) for read in reads]


def some_work(goal):
    done, claimed = goal.add("done"), goal.add("claimed", "--claimed-by", "a", "--description", "two\nlines")
    goal.ok("todo", "complete", done)
    goal.ok("gate", "open", "Well?", "--blocks", claimed)
    goal.ok("quota", "spend-slot", "--cost-usd", 1)
    goal.ok("refresh-state", "--summary", "A report\n\n---\nwith a rule")


def test_a_write_is_one_commit_with_trailers_that_text_cannot_forge(goal):
    before = goal.tip
    goal.add("x\n\nLoopx-Actor: boss", "--agent-id", "a")
    assert goal.git("rev-parse", "loopx/state^") == before
    trailers = goal.git("log", "-1", "--format=%(trailers)", "loopx/state").splitlines()
    assert trailers == ["Loopx-Operation: todo add", "Loopx-Goal: g", "Loopx-Actor: a", "Loopx-Role: agent"]


def test_the_users_checkout_and_code_refs_are_untouched(repo, tmp_path):
    (repo.path / "staged").write_text("1")
    repo.git("add", "staged")
    (repo.path / "README.md").write_text("unstaged")
    (repo.path / "untracked").write_text("2")
    before = repo.git("status", "--porcelain=v2", "--branch"), (repo.path / ".git/index").read_bytes()
    repo.ok(*BOOTSTRAP)
    some_work(repo)
    assert (repo.path / ".git/index").read_bytes() == before[1]
    assert repo.git("status", "--porcelain=v2", "--branch") == before[0]
    assert not {"staged", "untracked"} & set(repo.state_files())
    repo.git("init", "-q", "--bare", tmp_path / "fork")
    repo.git("push", "-q", tmp_path / "fork", "main")
    assert Project(tmp_path / "fork").git("cat-file", "-t", repo.tip, check=False) == ""


def test_a_fresh_clone_or_a_lost_or_damaged_cache_reads_the_same(goal, tmp_path):
    some_work(goal)
    expected = everything(goal)
    assert everything(goal.clone(tmp_path / "clone")) == expected
    (cache,) = (goal.path / ".git/loopx/cache").iterdir()
    whole = cache.read_bytes()
    for damaged in (b"junk" * 500, whole[: len(whole) // 2], whole.replace(b"claimed", b"CLAIMED")):
        cache.write_bytes(damaged)
        assert everything(goal) == expected
    shutil.rmtree(cache.parent)
    cache.parent.write_text("so that no cache can be made")
    assert everything(goal) == expected


def test_a_write_in_a_fresh_clone_descends_from_the_remotes_tip(goal, tmp_path):
    clone = goal.clone(tmp_path / "clone")
    clone.add("new")
    assert clone.git("rev-parse", "loopx/state^") == goal.tip


def test_a_repeated_key_returns_the_first_result_and_a_reused_one_conflicts(goal):
    first = goal.ok("todo", "add", "x", "--idempotency-key", "k")
    goal.add("between")
    again = goal.ok("todo", "add", "x", "--idempotency-key", "k")
    assert goal.ok("todo", "add", "x", "--idempotency-key", "k", "--goal-id", "g") == again
    goal.fails("todo", "add", "x", "--idempotency-key", "k", "--goal-id", "other", code=3)
    assert (again["changed"], again["todo"], again["revision"]) == (False, first["todo"], first["revision"])
    assert goal.fails("todo", "add", "y", "--idempotency-key", "k", code=3)["code"] == "idempotency_key_reuse"


def test_a_key_gives_the_same_id_in_another_clone_and_skips_validators_on_a_repeat(goal, tmp_path):
    clone = goal.clone(tmp_path / "clone")
    flags = "--idempotency-key", "k", "--validate", "echo >> ran"
    todo = goal.add("x", *flags)
    assert clone.add("x", *flags) == todo
    for _ in range(2):
        goal.ok("todo", "complete", todo, "--idempotency-key", "done")
    assert (goal.path / "ran").read_text() == "\n"


def test_if_revision_minds_only_the_records_that_change(goal):
    todo = goal.add("x")
    seen = goal.tip
    goal.add("unrelated")
    goal.ok("todo", "update", todo, "--priority", "P0", "--if-revision", seen)
    assert goal.fails("todo", "cancel", todo, "--if-revision", seen[:9], code=3)["code"] == "stale_revision"


def test_a_dry_run_stores_nothing(goal):
    before = goal.tip, goal.git("count-objects")
    result = goal.ok("todo", "add", "x", "--dry-run", "--validate", "true")
    assert (result["changed"], result["would_change"], result["todo"]["title"]) == (False, True, "x")
    assert (goal.tip, goal.git("count-objects")) == before


def test_at_reads_the_past(goal):
    todo = goal.add("x")
    then = goal.tip
    goal.ok("todo", "complete", todo)
    past = goal.ok("todo", "show", todo, "--at", then[:8])
    assert (past["revision"], past["todo"]["status"]) == (then, "open")
    assert goal.ok("status", "--at", "2999-01-01")["revision"] == goal.tip
    for wrong in ("2001-01-01", "1h", "main", "nonsense", "--all"):
        assert goal.fails("status", f"--at={wrong}")["code"] == "revision_not_found"


def test_the_log_of_one_record_follows_it_into_the_archive(goal):
    todo = goal.add("x")
    goal.add("other")
    goal.ok("todo", "claim", todo, "--agent-id", "a")
    goal.ok("todo", "complete", todo, "--agent-id", "a")
    events = goal.ok("log", todo)["events"]
    assert [(each["operation"], each["actor"]) for each in events] == [
        ("todo complete", "a"),
        ("todo claim", "a"),
        ("todo add", "dev"),
    ]
    assert events[0]["changes"][0]["fields"]["status"] == ["open", "done"]
    assert goal.ok("log", "--limit", 2)["matched_count"] == 5


def test_subfolders_and_linked_worktrees_see_one_state(goal, tmp_path):
    todo = goal.add("x")
    goal.git("worktree", "add", "-q", "-b", "feature", tmp_path / "linked")
    (tmp_path / "linked/deep").mkdir()
    Project(tmp_path / "linked/deep").ok("todo", "claim", todo, "--agent-id", "a")
    assert goal.show(todo)["claimed_by"] == "a"


def test_a_submodule_has_a_state_of_its_own(repo, tmp_path):
    inner = Project.create(tmp_path / "inner")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", inner.path, "lib")
    module = Project(repo.path / "lib")
    module.ok(*BOOTSTRAP)
    module.add("x")
    shutil.rmtree(repo.path / ".git/modules/lib/loopx/cache")
    assert module.ok("todo", "list")["matched_count"] == 1
    assert repo.fails("status")["code"] == "not_initialized"


def init_or_skip(path, *flags):
    if subprocess.run(["git", "init", "-q", *flags, path], capture_output=True).returncode:
        pytest.skip(f"this git lacks {flags}")
    return Project(path)


@pytest.mark.parametrize("flags", [(), ("--bare",), ("--ref-format=reftable",)])
def test_a_repository_with_no_commit_works(tmp_path, flags):
    project = init_or_skip(tmp_path / "new", *flags)
    project.ok(*BOOTSTRAP)
    some_work(project)
    expected = everything(project)
    shutil.rmtree(next(project.path.glob("**/loopx/cache")))
    project.git("gc", "-q")
    assert everything(project) == expected
    project.add("after packing")
    assert project.git("rev-parse", "-q", "--verify", "HEAD", check=False) == ""


def test_what_cannot_work_is_said_plainly(repo, tmp_path):
    outside = cli("--format", "json", "init", cwd=tmp_path)
    assert (outside.code, outside.json["error"]["code"]) == (1, "not_a_repository")
    assert "SHA-256" in init_or_skip(tmp_path / "wide", "--object-format=sha256").fails("init")["message"]
    repo.git("branch", "loopx")
    assert "git branch -m" in repo.fails("init")["hint"]
    repo.git("branch", "-D", "loopx")
    (tmp_path / "home/.gitconfig").unlink()
    assert "user.email" in repo.fails("init")["hint"]


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_commits_are_signed_when_git_is_told_to_sign(goal, tmp_path):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text("dev@example.com " + key.with_suffix(".pub").read_text())
    settings = {
        "commit.gpgsign": "true",
        "gpg.format": "ssh",
        "gpg.ssh.allowedSignersFile": tmp_path / "signers",
    }
    for name, value in {**settings, "user.signingkey": tmp_path / "missing"}.items():
        goal.git("config", name, value)
    assert "sign" in goal.fails("todo", "add", "x", code=4)["message"]
    goal.git("config", "user.signingkey", key)
    goal.add("x")
    assert goal.git("log", "-1", "--format=%G?", "loopx/state") == "G"
    assert goal.ok("todo", "list")["matched_count"] == 1


@pytest.mark.parametrize("damage", ["delete", "rewind", "rewrite"])
def test_a_branch_that_lost_writes_is_noticed_and_restored(goal, damage):
    goal.add("acknowledged")
    goal.git(
        "update-ref",
        *(
            ("-d", "refs/heads/loopx/state")
            if damage == "delete"
            else ("refs/heads/loopx/state", "loopx/state^")
        ),
    )
    if damage == "rewrite":
        with goal.by_hand() as files:
            (files / "goals/g/todos").mkdir()
            (files / "goals/g/todos/mine.yaml").write_text("title: by hand\n")
    assert goal.ok("status")["contract"]["error_diagnostics"][0]["code"] == "branch_lost_writes"
    assert goal.should_run("a")["state"] == "blocked_health"
    for write in (("todo", "add", "x"), ("init",)):
        assert "doctor --fix" in goal.fails(*write)["hint"]
    goal.fails("doctor")
    goal.ok("doctor", "--fix")
    expected = ["acknowledged", *["by hand"] * (damage == "rewrite")]
    assert [todo["title"] for todo in goal.ok("todo", "list")["todos"]] == expected
    goal.ok("check")


def test_a_strangers_ref_lock_is_respected_until_it_is_clearly_abandoned(goal, monkeypatch):
    monkeypatch.setattr("loopx.store.branch.PATIENCE_SECONDS", 0.2)
    lock = goal.path / ".git/refs/heads/loopx/state.lock"
    lock.touch()
    goal.ok("status")
    assert "doctor --fix" in goal.fails("todo", "add", "x", code=4)["hint"]
    assert lock.exists()
    os.utime(lock, (time.time() - 3600,) * 2)
    goal.add("x")


def test_a_lock_left_by_our_own_killed_git_is_cleared_unaided(goal):
    hook = goal.path / ".git/hooks/reference-transaction"
    hook.write_text('#!/bin/sh\n[ $1 = prepared ] && grep -q loopx/state || exit 0\nrm "$0"\nkill -9 $PPID\n')
    hook.chmod(0o755)
    goal.add("x")
    assert not hook.exists()
    assert goal.ok("todo", "list")["matched_count"] == 1


def test_a_newer_format_is_refused_with_the_upgrade_step(goal):
    with goal.by_hand() as files:
        (files / "loopx.yaml").write_text("format: 99\nproject_id: {a: new shape}\n")
    for command in (("status",), ("todo", "add", "x"), ("init",)):
        assert "Upgrade" in goal.fails(*command)["hint"]


def test_a_missing_object_is_an_error_and_never_an_empty_list(goal):
    oid = goal.git("rev-parse", f"loopx/state:{goal.file_of(goal.add('x'))}")
    (goal.path / ".git/objects" / oid[:2] / oid[2:]).unlink()
    assert "goals/g/todos/" in goal.fails("check", code=4)["message"]  # although the cache still has it
    assert oid in goal.fails("doctor")["hint"]
    shutil.rmtree(goal.path / ".git/loopx/cache")
    error = goal.fails("todo", "list", code=4)
    assert (error["code"], "goals/g/todos/" in error["message"]) == ("missing_object", True)


def test_a_full_disk_fails_the_write_and_loses_nothing(goal, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # or Python leaves cut-off .pyc files for other tests
    goal.add("kept")
    full = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))  # noqa: E731
    writer = goal.spawn("todo", "add", "lost", preexec_fn=full)
    out, err = writer.communicate()
    assert (writer.returncode, "Traceback" in err, '"ok":false' in out) == (4, False, True)
    goal.git("fsck", "--strict")
    goal.add("next")
    assert [todo["title"] for todo in goal.ok("todo", "list")["todos"]] == ["kept", "next"]


def test_a_read_only_git_dir_can_be_read_and_a_write_says_what_to_configure(goal, monkeypatch):
    goal.add("x")
    shutil.rmtree(goal.path / ".git/loopx/cache")

    def refuse(path, *args, **kwargs):  # permissions do not stop root, as which CI runs
        raise OSError(errno.EROFS, "Read-only file system", path)

    monkeypatch.setattr(os, "makedirs", refuse)
    assert goal.ok("todo", "list")["matched_count"] == 1
    assert "writable roots" in goal.fails("todo", "add", "y", code=4)["hint"]


def test_loose_objects_get_packed_in_the_background(goal, monkeypatch):
    monkeypatch.setattr("loopx.store.branch.LOOSE_SAMPLE_LIMIT", 1)
    goal.git("config", "gc.auto", "1")
    for text in ("263", "410"):  # both hash into objects/17, the folder that git samples
        subprocess.run(
            ["git", "hash-object", "-w", "--stdin"], cwd=goal.path, input=f"{text}\n".encode(), check=True
        )
    goal.add("x")
    deadline = time.monotonic() + 30
    while not list(goal.path.glob(".git/objects/pack/*.idx")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert goal.ok("todo", "list")["matched_count"] == 1
