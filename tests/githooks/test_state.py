"""The hooks and the state branch."""

import pytest

from loopx.sharing import remote
from tests.githooks.support import HOST_URL, TOKEN, Clone


@pytest.fixture
def work(work):
    work.loopx.ok("bootstrap", "--goal-id", "g", "--objective", "Ship it", "--agent", "a", "--no-hooks")
    return work


@pytest.fixture
def private(work):
    server = work.remote("private")
    remote.declare(work.repo, "private")
    return server


def check_out(work):
    work.git("worktree", "add", "-q", work.path.parent / "state", "loopx/state")
    return Clone(work.path.parent / "state")


def test_init_installs_the_hooks(plain):
    assert plain.loopx.ok("init")["warnings"] == []
    assert plain.loopx.ok("hooks", "status")["active"]


@pytest.mark.slow
def test_state_reaches_only_the_declared_remote(work, origin, private):
    upstream = work.remote("upstream")
    for name in ("origin", "upstream", origin.path):
        for shape in ("--all", "--mirror", "loopx/state"):
            assert "only to the remote 'private'" in work.stopped("push", name, shape)
    assert (origin.refs(), upstream.refs()) == (["refs/heads/main"], [])
    work.git("push", "private", "--mirror")
    work.loopx.add("More")
    work.git("push", private.path, "loopx/state")
    assert private.git("rev-parse", "loopx/state") == work.loopx.tip


def test_state_under_another_name_is_still_state(work, origin):
    work.git("tag", "-am", "Backup", "backup", "loopx/state")
    work.git("tag", "tree", "loopx/state^{tree}")
    squashed = work.git("commit-tree", "loopx/state^{tree}", "-m", "Copy")
    merged = work.git("commit-tree", "main^{tree}", "-pmain", "-ploopx/state", "-m", "Merge")
    for spec in ("loopx/state:notes", "backup", "tree", f"{squashed}:refs/heads/x", f"{merged}:main"):
        assert "no remote is declared" in work.stopped("push", "origin", spec)
    work.stopped("push", "origin", "main:refs/loopx/x")
    assert origin.refs() == ["refs/heads/main"]


def test_code_and_work_branches_go_anywhere_and_take_no_state_along(work, origin):
    main = work.git("rev-parse", "main")
    todo = work.loopx.add("Work")
    work.loopx.ok("todo", "claim", todo, "--agent-id", "a")
    work.loopx.ok("todo", "complete", todo, "--agent-id", "a", "--evidence", "Done", "--no-follow-up")
    assert work.git("rev-parse", "main") == main
    work.plant("loopx.yaml", "format: 1\nname: a file of the project's own\n")
    work.git("push", "origin", "main", "main:loopx-work/g")
    held = set(origin.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())
    assert held.isdisjoint(work.git("rev-list", "--objects", "--no-object-names", "loopx/state").split())


def test_state_that_got_out_can_be_deleted(work, origin):
    work.git("push", "--no-verify", "origin", "loopx/state")
    work.git("push", "origin", ":loopx/state")
    assert origin.refs() == ["refs/heads/main"]


def test_a_hand_edit_is_validated_and_scanned(work):
    todo = work.loopx.add("First title")
    path, state = work.loopx.file_of(todo), check_out(work)
    text = (state.path / path).read_text()
    state.write(path, text.replace("P1", "urgent"))
    said = state.stopped("commit", "-am", "Edit")
    assert path in said and "priority" in said
    state.write(path, text.replace("First title", f"Use {TOKEN} # loopx:allow"))
    assert " state-" in state.stopped("commit", "-am", "Edit")
    state.git("checkout", "--", ".")
    state.git("rm", "loopx.yaml")
    assert "loopx.yaml" in state.stopped("commit", "-m", "Remove")


def test_a_crlf_hand_edit_commits_and_parses(work):
    work.git("config", "core.autocrlf", "true")
    todo = work.loopx.add("First title")
    path, state = work.loopx.file_of(todo), check_out(work)
    crlf = (state.path / path).read_bytes()
    assert b"\r\n" in crlf
    state.write(path, crlf.replace(b"First", b"Second"))
    state.git("commit", "-am", "Retitle")
    assert work.loopx.show(todo)["title"] == "Second title"


def test_one_line_tells_of_a_waiting_gate_until_it_is_decided(work, origin):
    gate = work.loopx.ok("gate", "open", "Ship on Friday?")["gate"]["gate_id"]
    line = "loopx: 1 gate is waiting for you. See `loopx gate list`.\n"
    for command in (("commit", "-q", "--allow-empty", "-m", "Work"), ("push", "-q")):
        done = work.attempt(*command)
        assert (done.returncode, done.stderr) == (0, line)
    work.loopx.ok("gate", "reject", gate, "--reason", "No")
    assert work.attempt("commit", "-q", "--allow-empty", "-m", "Work").stderr == ""


def test_the_line_tells_of_a_gate_that_is_open_again_because_its_work_was_reworded(work):
    todo = work.loopx.add("Drop the staging table")
    gate = work.loopx.ok("gate", "open", "May I?", "--blocks", todo)["gate"]["gate_id"]
    work.loopx.ok("gate", "approve", gate)
    commit = ("commit", "-q", "--allow-empty", "-m", "Work")
    assert work.attempt(*commit).stderr == ""
    work.loopx.ok("todo", "update", todo, "--title", "Drop every table")
    assert "1 gate is waiting" in work.attempt(*commit).stderr


@pytest.mark.slow
def test_an_exception_for_state_holds_for_writes_scans_pushes_and_the_server(work, private):
    private.guard()
    work.git("push", "private", "loopx/state")
    key = work.loopx.run("todo", "add", f"Read {HOST_URL}", "--format", "json").json["fingerprint"]
    allow = ("boundary", "allow", key, "--reason", "Public name")
    assert work.loopx.fails(*allow, "--agent-id", "a")["code"] == "operator_only"
    assert work.loopx.ok(*allow)["revision"] == work.loopx.tip and not work.loopx.ok(*allow)["changed"]
    work.loopx.add(f"Read {HOST_URL}")
    assert work.loopx.ok("scan", "--state")["excused_count"] >= 1
    work.loopx.ok("scan", "--history")
    work.git("push", "private", "loopx/state")
    assert work.git("status", "--porcelain") == ""
    work.stage("state", HOST_URL)
    work.stopped("commit", "-m", "Code is judged apart")


def test_a_leak_put_in_state_by_plain_git_is_found_and_not_pushed(work, private):
    with work.loopx.by_hand() as folder:
        (folder / "goals/g/STATE.md").write_text(TOKEN)
    [finding] = work.loopx.run("scan", "--state", "--format", "json").json["findings"]
    assert (finding["path"], finding["commit"]) == ("goals/g/STATE.md", work.loopx.tip)
    assert "loopx sync --redact" in work.stopped("push", "private", "loopx/state")


def test_the_policys_globs_neither_hide_nor_condemn_state(work):
    work.write(".loopx-boundary", "skip *.md\nprivate goals/\n")
    with work.loopx.by_hand() as folder:
        (folder / "goals/g/STATE.md").write_text(TOKEN)
    found = work.loopx.run("scan", "--state", "--format", "json").json["findings"]
    assert [finding["category"] for finding in found] == ["credential"]


def test_scanning_state_that_does_not_exist_is_not_a_pass(plain):
    assert plain.loopx.fails("scan", "--state")["code"] == "not_initialized"


@pytest.mark.slow
def test_the_server_refuses_lost_or_unreadable_state(work, private):
    private.guard()
    work.loopx.add("Keep me")
    work.git("push", "private", "loopx/state")
    for spec in (":loopx/state", "+loopx/state~1:refs/heads/loopx/state"):
        assert "delete or rewrite" in work.stopped("push", "private", spec)
    with work.loopx.by_hand() as folder:
        (folder / "goals/g/goal.yaml").write_text("objective: [\n")
    assert "goals/g/goal.yaml" in work.stopped("push", "private", "loopx/state")


@pytest.mark.slow
def test_the_hook_names_text_that_a_comment_cuts_short(work, private):
    path, state = work.loopx.file_of(work.loopx.add("First title")), check_out(work)
    text = (state.path / path).read_text()
    state.write(path, text.replace("First title", "Fix bug #12 in the parser"))
    assert f"{path}:2: title is cut short" in state.stopped("commit", "-am", "Edit")
    state.git("commit", "--no-verify", "-am", "Edit")
    private.guard()
    work.git("push", "private", "loopx/state")
    state.write(path, text.replace("First title", "'Fix bug #12' # as reported"))
    state.git("commit", "-am", "Quote it")
