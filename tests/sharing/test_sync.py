import os
import time

import pytest

from tests.sharing.support import executable, secret, sync, titles, tree
from tests.support import Project

BOOTSTRAP = ("bootstrap", "--goal-id", "g", "--objective", "Ship it", "--no-hooks")


def leak(clone, todo):
    with clone.by_hand() as folder:
        path = folder / clone.file_of(todo)
        path.write_text(f"# Keep me\n{path.read_text()}description: Log in with {secret()}\n")


def holds_secret(project, revision="loopx/state"):
    return secret() in project.git("log", "-p", "-m", revision)


def test_a_second_machine_adds_to_what_the_first_had(team, pair):
    one, two, _ = pair
    for title in "XYZ":
        two.add(title)
    assert two.ok("remote", "show")["ahead_count"] == 3
    assert two.ok("sync", "--dry-run")["pushed_count"] == 3 and team.bare.tip == one.tip
    assert (two.ok("sync")["pushed_count"], one.ok("sync")["pulled_count"]) == (3, 3)
    assert titles(one) == titles(two) == ["Shared", "X", "Y", "Z"]
    assert "nothing to push, last synced just now" in two.run("remote", "show").out
    assert two.ok("sync")["changed"] is False


def test_status_says_how_far_ahead_we_are(pair):
    one, _, _ = pair
    one.add("Pending")
    shared = one.ok("status")["sharing"]
    assert (shared["remote"], shared["ahead_count"]) == ("origin", 1) and shared["last_synced_at"]


def test_a_fresh_clone_reads_at_once_and_must_choose_before_claiming(team, pair):
    _, _, todo = pair
    fresh, before = team.clone("fresh"), team.bare.tip
    assert titles(fresh) == ["Shared"]
    fresh.add("New")
    assert fresh.git("rev-parse", "loopx/state^") == before
    assert fresh.fails("todo", "claim", todo, "--agent-id", "a")["code"] == "sharing_undecided"
    assert fresh.fails("sync")["code"] == "no_remote"
    assert "Everyone who can read origin" in fresh.run("remote", "set", "origin").out
    assert team.bare.tip == before
    fresh.ok("sync")
    assert team.bare.tip == fresh.tip


@pytest.mark.parametrize(
    "flags", ["--depth=1", "--single-branch", "--depth=1 --no-single-branch", "--filter=blob:none"]
)
def test_cut_down_clones_get_the_whole_branch_at_init(team, pair, flags):
    one, _, todo = pair
    team.bare.git("config", "uploadpack.allowFilter", "true")
    one.git("commit", "-q", "--allow-empty", "-m", "More code")
    one.git("push", "-q", "origin", "main")
    small = team.join("small", *flags.split())
    assert titles(small) == ["Shared"]
    assert small.git("rev-list", "loopx/state") == one.git("rev-list", "loopx/state")
    assert small.git("rev-list", "--count", "main") == ("1" if "depth" in flags else "2")
    small.add("Small"), one.ok("todo", "update", todo, "--priority", "P0")
    sync(one, small, one)
    assert tree(one) == tree(small) and len(one.git("rev-list", "--max-parents=0", "loopx/state")) == 40


def test_two_separate_inits_join(repo, tmp_path):
    bare = repo.clone(tmp_path / "remote.git", "--bare")
    one, two = (bare.clone(tmp_path / name) for name in ("one", "two"))
    for clone, agent in ((one, "a"), (two, "b")):
        clone.ok(*BOOTSTRAP, "--agent", agent)
        clone.add(f"For {agent}")
        clone.ok("remote", "set", "origin")
    assert sync(one, two, one)["conflicts"] == []
    assert titles(one) == ["For a", "For b"] and one.ok("goal", "show")["goal"]["agents"] == ["a", "b"]
    assert tree(one) == tree(two)
    one.ok("check")
    assert [len(each["folders"]) for each in one.ok("registry", "list")["projects"]] == [2]
    one.ok("gate", "open", "Go?"), sync(two)
    assert len(one.ok("global-gates")["gates"]) == 1


def test_init_works_offline_and_says_that_it_could_not_ask(repo, tmp_path):
    clone = repo.clone(tmp_path / "clone")
    clone.git("remote", "set-url", "origin", tmp_path / "gone")
    assert "Could not ask origin" in clone.ok("init", "--no-hooks")["warnings"][0]


def test_declaring_checks_the_name_the_actor_and_the_addresses(team, tmp_path):
    one = team.first
    assert "origin" in one.fails("remote", "set", "orign")["hint"]
    assert one.fails("remote", "set", "origin", "--agent-id", "a")["code"] == "operator_only"
    one.git("remote", "add", "both", team.url)
    for url in (team.url, tmp_path / "other"):
        one.git("remote", "set-url", "--add", "--push", "both", url)
    assert one.fails("remote", "set", "both")["code"] == "remote_ambiguous"
    assert one.ok("remote", "show")["remote"] == "origin"
    assert one.ok("remote", "unset")["changed"] and not one.ok("remote", "unset")["changed"]
    before = team.bare.tip
    one.ok("todo", "claim", one.add("Alone"), "--agent-id", "a")
    assert team.bare.tip == before


def test_a_password_in_the_url_is_never_shown(team, server):
    team.use(server.url.replace("//", "//me:" + "hunter2@"))
    server.plan(lambda *_: "login")
    for ran in (team.first.run("remote", "set", "origin"), team.first.run("sync")):
        assert "127.0.0.1" in ran.out + ran.err and "hunter2" not in ran.out + ran.err


def test_state_reaches_only_the_declared_remote(repo, tmp_path):
    bares = {name: repo.clone(tmp_path / f"{name}.git", "--bare") for name in ("origin", "upstream", "vault")}
    for name, bare in bares.items():
        repo.git("remote", "add", name, bare.path)
    repo.ok(*BOOTSTRAP[:-1])
    repo.git("tag", "-a", "-m", "A tag", "v1", "loopx/state")
    repo.git("config", "push.followTags", "true")
    repo.git("config", "remote.vault.mirror", "true")
    repo.ok("remote", "set", "vault")
    repo.ok("sync")
    for flag in ("--all", "--mirror"):
        repo.git("push", flag, "origin", check=False)
    refs = {
        name: bare.git("for-each-ref", "--format=%(refname:short)").split() for name, bare in bares.items()
    }
    assert refs == {"origin": ["main"], "upstream": ["main"], "vault": ["loopx/state", "main"]}


def test_sync_leaves_the_checkout_alone_and_keeps_one_of_the_state_in_step(pair, tmp_path):
    one, two, _ = pair
    (two.path / "staged").write_text("x")
    two.git("add", "staged")
    two.git("worktree", "add", "-q", tmp_path / "look", "loopx/state")
    added = one.add("New")
    sync(one, two)
    assert two.git("status", "--porcelain") == "A  staged" and not (two.path / ".git/FETCH_HEAD").exists()
    assert (tmp_path / "look" / two.file_of(added)).exists()
    assert Project(tmp_path / "look").git("status", "--porcelain") == ""


@pytest.mark.parametrize("how", ["insteadOf", "ssh"])
def test_sync_works_whenever_git_fetch_does(team, tmp_path, monkeypatch, how):
    one = team.first
    one.git("remote", "set-url", "origin", f"stub.invalid:{team.bare.path}")
    if how == "ssh":
        executable(tmp_path / "bin/ssh", 'for last; do :; done; exec sh -c "$last"')
        monkeypatch.setenv("GIT_SSH_COMMAND", str(tmp_path / "bin/ssh"))
        monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "ssh")
    else:
        one.git("config", "url.file://.insteadOf", "stub.invalid:")
    one.ok("remote", "set", "origin")
    one.add("Through")
    one.ok("sync")
    assert team.bare.tip == one.tip


def test_a_remote_that_never_answers_or_wants_a_password_ends_soon(team, server, monkeypatch):
    monkeypatch.setenv("LOOPX_REMOTE_TIMEOUT", "0.5s")
    server.plan(lambda *_: "hang")
    started = time.monotonic()
    assert "no answer" in team.first.fails("sync", code=4)["message"]
    assert time.monotonic() - started < 20
    monkeypatch.delenv("LOOPX_REMOTE_TIMEOUT")
    server.plan(lambda *_: "login")
    assert "prompts disabled" in team.first.fails("sync", code=4)["message"]


def test_a_protected_branch_fails_at_once_and_points_to_review(team, pair, tmp_path):
    one, _, todo = pair
    team.hook("update", '[ "$1" != refs/heads/main ]')
    one.add("Goes through")
    one.ok("sync")
    team.hook("update", f"echo tried >> '{tmp_path}/tries'; echo 'GH006: Protected branch' >&2; exit 1")
    one.add("Stays here")
    error = one.fails("sync")
    assert error["code"] == "push_refused" and "GH006" in error["message"] and "--propose" in error["hint"]
    assert (tmp_path / "tries").read_text() == "tried\n" and "Stays here" in titles(one)
    one.fails("todo", "claim", todo, "--agent-id", "a")
    assert one.show(todo)["claimed_by"] is None


def test_state_in_a_newer_format_is_not_merged(pair):
    one, two, _ = pair
    with one.by_hand() as folder:
        (folder / "loopx.yaml").write_text("format: 99\nproject_id: p\n")
    one.git("push", "-q", "origin", "loopx/state")
    before = two.tip
    assert two.fails("sync")["code"] == "format_too_new" and two.tip == before


@pytest.mark.parametrize("how", ["deleted", "rewound", "rewritten"])
def test_a_damaged_remote_branch_is_reported_and_loses_nothing(team, pair, how):
    one, two, todo = pair
    if how == "deleted":
        team.bare.git("update-ref", "-d", "refs/heads/loopx/state")
    else:
        amended = team.bare.git("commit-tree", "loopx/state^^{tree}", "-p", "loopx/state^", "-m", "Other")
        team.bare.git("update-ref", "refs/heads/loopx/state", "loopx/state^" if how == "rewound" else amended)
    refs = team.bare.git("for-each-ref")
    two.git("fetch", "-q", "--prune")
    for command in (("sync",), ("todo", "claim", todo, "--agent-id", "a")):
        assert how in two.fails(*command)["message"]
    assert titles(two) == ["Shared"] and team.bare.git("for-each-ref") == refs
    two.ok("sync", "--restore")
    sync(one)
    assert titles(one) == titles(team.clone("fresh")) == ["Shared"]


def test_an_unpushed_leak_stops_every_push_until_it_is_redacted(team, pair):
    one, two, todo = pair
    two.add("Before")
    leak(two, todo)
    with two.by_hand(f"Add {secret()}") as folder:
        (folder / "notes.txt").write_text(f"token {secret()}\n")
    one.add("Meanwhile"), sync(one)
    old = two.tip
    for command in (("sync",), ("remote", "set", "origin"), ("todo", "claim", todo, "--agent-id", "a")):
        ran = two.run(*command)
        assert ran.code == 1 and "sync --redact" in ran.err and secret() not in ran.out + ran.err
    backup = two.ok("sync", "--redact")["backup"]
    assert two.git("rev-parse", backup) == old and two.git("rev-parse", "loopx/state^@") == one.tip
    assert team.bare.tip == two.tip and not holds_secret(team.bare, "--all")
    assert titles(two) == ["Before", "Meanwhile", "Shared"]
    assert "# Keep me" in two.read(two.file_of(todo)) and "Log in with" in two.show(todo)["description"]
    two.ok("check")
    assert two.ok("sync", "--redact")["backup"] is None


def test_a_private_term_in_history_that_was_never_shared_is_redacted(goal, tmp_path):
    bare = goal.clone(tmp_path / "remote.git", "--bare", "--single-branch")
    goal.git("remote", "add", "origin", bare.path)
    goal.add("Bluebird: launch it")
    goal.ok("boundary", "add-term", "Bluebird")
    assert goal.fails("remote", "set", "origin")["code"] == "boundary_violation"
    goal.ok("sync", "--redact")
    assert "luebird" not in bare.git("log", "-p", "--all") and len(titles(goal)) == 1
    goal.ok("check")


@pytest.mark.slow
def test_a_purged_leak_does_not_come_back_from_other_clones(team, pair):
    one, two, todo = pair
    leak(one, todo)
    one.git("push", "-q", "origin", "loopx/state")
    sync(one, two)
    late = team.clone("late")
    late.add("From a clone that never synced"), two.add("Unpushed")
    two.ok("todo", "update", todo, "--priority", "P0")

    # The steps of "Purging a pushed leak" in docs/reference/recovery.md.
    with one.by_hand() as folder:
        path = folder / one.file_of(todo)
        path.write_text(path.read_text().replace(secret(), "the vault's token"))
    sync(one)
    clean = one.git("commit-tree", "loopx/state^{tree}", "-m", "Start the history afresh")
    one.git(
        "push", "-q", f"--force-with-lease=loopx/state:{one.tip}", "origin", f"{clean}:refs/heads/loopx/state"
    )

    late.run("remote", "set", "origin")
    assert two.fails("sync", "--restore")["code"] == "boundary_violation"
    for clone in (one, two, late):
        assert clone.fails("sync")["code"] == "remote_rewritten"
        clone.run("sync", "--redact")
    sync(one, two, late)
    assert not any(map(holds_secret, (team.bare, one, two, late)))
    assert titles(one) == ["From a clone that never synced", "Shared", "Unpushed"]
    assert (one.show(todo)["priority"], one.show(todo)["description"]) == (
        "P0",
        "Log in with the vault's token",
    )


def test_sync_all_goes_on_past_a_project_that_fails(team, pair, goal, tmp_path):
    one, two, _ = pair
    one.git("remote", "set-url", "origin", tmp_path / "gone")
    two.add("Pending")
    ran = Project(tmp_path).run("--format", "json", "sync", "--all")
    rows = [(row["project"], row["ok"], row.get("pushed_count")) for row in ran.json["projects"]]
    assert ran.code == 4 and rows == [("first", False, None), ("first", True, 1), ("project", True, None)]
    assert [row["clone"] for row in ran.json["projects"]] == ["first", "second", None]
    ran = goal.run("sync", "--all")
    assert team.bare.tip == two.tip and "no declared remote" in ran.out
    assert "first (second)" in ran.out and "first (first): " in ran.err


def test_a_broken_project_file_stays_out_and_its_repair_gets_through(pair):
    one, two, _ = pair
    good = one.read("loopx.yaml")
    with one.by_hand() as folder:
        (folder / "loopx.yaml").write_text("format: [\n")
    one.git("push", "-q", "origin", "loopx/state")
    assert "On origin" in two.fails("sync")["message"] and titles(two) == ["Shared"]
    with one.by_hand() as folder:
        (folder / "loopx.yaml").write_text(good)
    sync(one, two)
    assert tree(one) == tree(two)


def test_declaring_a_remote_in_a_fresh_clone_guards_the_state_from_other_remotes(pair, team, tmp_path):
    clone = team.bare.clone(tmp_path / "fresh")
    assert "pre-push" in clone.ok("remote", "set", "origin")["installed_hooks"]
    clone.git("init", "--bare", other := tmp_path / "other.git")
    clone.git("push", other, "loopx/state", check=False)
    assert Project(other).git("for-each-ref") == ""


def test_a_first_write_in_a_clone_installs_the_hooks_and_says_so_once(pair, team, tmp_path):
    clone = team.bare.clone(tmp_path / "fresh")
    assert "hooks now guard" in clone.ok("todo", "add", "x")["warnings"][0]
    assert not clone.ok("todo", "add", "y").get("warnings")


def test_a_relative_url_works_from_any_worktree_and_a_final_slash_changes_nothing(pair, team, tmp_path):
    one = pair[0]
    one.git("remote", "set-url", "origin", url := os.path.relpath(team.bare.path, one.path))
    one.ok("remote", "set", "origin")
    one.git("remote", "set-url", "origin", f"{url}/")
    one.git("worktree", "add", "--detach", deep := tmp_path / "far/away/tree", "loopx/state")
    Project(deep).add("From afar")
    assert Project(deep).ok("sync")["pushed_count"] == 1


def test_a_clones_first_sync_checks_what_came_since_it_was_cloned(team, pair):
    one, _, todo = pair
    late = team.clone("late")
    late.ok("init", "--no-hooks")
    with one.by_hand() as folder:
        (folder / one.file_of(todo)).unlink()
    one.git("push", "-q", "origin", "loopx/state")
    late.ok("remote", "set", "origin")
    (held,) = sync(late)["conflicts"]
    assert held["todo_id"] == todo and titles(late) == ["Shared"]
