import shutil

import pytest

from loopx import assets
from loopx.boundary.push import scan_unpushed
from loopx.boundary.terms import add_term
from tests.githooks.support import HOST_URL, TOKEN, token


@pytest.fixture
def old_leak(work, origin):
    """The remote has a leak from before the hooks."""
    work.plant("old.txt", token(9))
    work.git("push", "-q", "--no-verify")


def test_a_leak_that_a_later_commit_removed_is_still_stopped(work, origin):
    leak = work.plant("a.txt", TOKEN)
    work.plant("a.txt", "clean\n")
    assert f"a.txt:1 in {leak[:10]}" in work.stopped("push")
    work.stopped("push", "--dry-run")
    assert [f.commit for f in scan_unpushed(work.repo, "HEAD", ["origin/main"], ())] == [leak]


def test_a_message_and_a_ref_name_are_scanned(work, origin):
    add_term(work.repo, "bluefinch")
    assert "(ref name)" in work.stopped("push", "origin", "main:bluefinch-launch")
    work.plant("a.txt", "clean\n", f"Use {TOKEN}")
    assert "(commit message)" in work.stopped("push")


def test_a_new_branch_does_not_answer_for_what_the_remote_has(work, old_leak):
    work.git("switch", "-qc", "topic")
    work.plant("old.txt", f"{token(9)}\nmore\n")
    done = work.attempt("push", "-q", "origin", "topic")
    assert (done.returncode, done.stderr) == (0, "")


def test_what_only_another_remote_has_is_not_excused(work, old_leak):
    work.remote("public")
    work.stopped("push", "public", "main")


def test_a_remote_pointed_at_a_new_repository_is_scanned_in_full(work, old_leak):
    work.git("push", "origin", "main:other")
    work.git("remote", "set-url", "origin", work.remote("public").path)
    work.stopped("push", "origin", "main")


def test_a_second_push_url_is_judged_by_what_it_has(work, origin, old_leak):
    second = work.remote("second")
    for server in (origin, second):
        work.git("remote", "set-url", "--add", "--push", "origin", server.path)
    work.stopped("push", "origin", "main:topic")
    assert "refs/heads/topic" in origin.refs() and second.refs() == []


def test_a_push_to_a_url_trusts_only_the_ids_it_is_given(work, origin, old_leak):
    work.plant("a.txt", "clean\n")
    work.git("push", origin.path, "main")
    work.stopped("push", work.remote("public").path, "main")


def test_a_deletion_and_an_up_to_date_push_pass(work, old_leak):
    work.git("push", "origin", "main:topic")
    work.git("push", "origin", ":topic")
    work.git("push")


def test_every_ref_of_a_push_is_scanned_however_it_was_typed(work, origin):
    work.git("switch", "-qc", "topic")
    work.plant("a.txt", TOKEN)
    work.git("switch", "-q", "main")
    work.plant("b.txt", "clean\n")
    work.stopped("push", "--all")
    work.stopped("push", "origin", "topic^{/Add a file}:refs/heads/x")
    work.git("push", "origin", "topic~1:refs/heads/x")


def test_a_force_push_is_scanned(work, origin):
    work.plant("a.txt", "clean\n")
    work.git("push")
    work.git("commit", "--amend", "-m", "Reworded")
    work.git("push", "--force")
    work.git("reset", "-q", "--hard", "HEAD~1")
    work.plant("a.txt", TOKEN)
    work.stopped("push", "--force")


def test_a_remote_tip_that_we_lack_is_no_error(work, origin):
    for content, push in (("clean\n", work.git), (TOKEN, work.stopped)):
        origin.git("update-ref", "refs/heads/main", origin.git("commit-tree", "main^{tree}", "-pmain", "-mx"))
        work.plant("a.txt", content)
        push("push", "--force")


def test_tags_are_scanned_to_the_end_of_their_chain(work, origin):
    blob = work.git("hash-object", "-w", "--stdin", input=TOKEN)
    tree = work.git("mktree", input=f"100644 blob {blob}\ta.txt\n")
    work.git("tag", "-am", f"Release {TOKEN}", "message")
    work.git("tag", "-am", "Outer", "nested", "message")
    work.git("tag", "blob", blob)
    work.git("tag", "-am", "A tree", "tree", tree)
    work.git("tag", "commit", work.git("commit-tree", tree, "-m", "Detached"))
    for name in ("message", "nested", "blob", "tree", "commit"):
        work.stopped("push", "origin", f"refs/tags/{name}")
    work.git("tag", "-am", "Release", "v1")
    work.git("tag", "readme", "HEAD:README.md")
    work.git("tag", "root", "HEAD^{tree}")
    work.git("push", "origin", "v1", "readme", "root")


def test_notes_are_scanned(work, origin):
    work.git("notes", "add", "-m", TOKEN)
    work.stopped("push", "origin", "refs/notes/commits")


def test_a_replace_ref_hides_nothing(work, origin):
    work.plant("a.txt", TOKEN)
    work.plant("a.txt", "clean\n")
    work.git("replace", "--graft", "HEAD", "origin/main")
    work.stopped("push")


def test_content_first_added_in_a_merge_is_stopped(work, origin):
    work.git("switch", "-qc", "side")
    work.plant("side.txt", "side\n")
    work.git("switch", "-q", "main")
    work.git("merge", "--no-ff", "--no-commit", "side")
    merge = work.plant("evil.txt", TOKEN, "Merge")
    assert f"evil.txt:1 in {merge[:10]}" in work.stopped("push")


def test_a_branch_brings_its_own_exceptions(work, origin):
    work.git("switch", "-qc", "topic")
    work.plant("a.md", HOST_URL)
    work.plant(".loopx-boundary", "relax private_host\n")
    work.git("switch", "-q", "main")
    work.git("push", "origin", "topic")


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_server_refuses_a_leak_from_a_client_without_hooks(work, origin, old_leak, by_hand):
    if by_hand:
        shutil.copy(assets.path("hooks/pre-receive"), origin.path / "hooks")
    else:
        assert [hook["name"] for hook in origin.guard()["hooks"]] == ["pre-receive"]
    accepted = work.plant("a.txt", "clean\n")
    work.git("push", "--no-verify", "origin", "main", "main:topic")
    work.plant("b.txt", TOKEN)
    assert "b.txt:1" in work.stopped("push", "--no-verify")
    assert origin.git("rev-parse", "main") == accepted
    work.git("push", "--no-verify", "origin", ":topic")


def test_a_push_cannot_loosen_the_servers_policy_for_itself(work, origin):
    origin.guard()
    work.plant(".loopx-boundary", "relax private_host\n")
    work.plant("a.md", HOST_URL)
    work.stopped("push", "--no-verify")
    work.git("push", "origin", "HEAD~1:main")
    work.git("push")


def test_the_server_refuses_a_policy_that_would_block_every_later_push(work, origin):
    origin.guard()
    work.plant(".loopx-boundary", "relax everything\n")
    assert "line 1" in work.stopped("push", "--no-verify")
