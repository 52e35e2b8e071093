import pytest

from loopx.forge.safe_text import JOINER
from tests.turns.support import GOOD, OWN_FILE, WORK, commit, landed, response, route, start, turn, two_clones


def overtaken(goal, hosts, slow, fast):
    """Agent a's turn, during which agent b lands first."""
    goal.add("Slow"), goal.add("Fast")
    driver = start(goal, hosts(f"{slow}; {hosts.hang()}"))
    hosts.hanging()
    turn(goal, hosts(fast), agent="b")
    hosts.release()
    return response(driver)


@pytest.mark.slow
def test_work_is_validated_again_on_what_landed_first(goal, hosts):
    goal.ok("goal", "configure", "--validate", "! (test -f a && test -f b)")
    assert overtaken(goal, hosts, "touch a", "touch b")["result_kind"] == "validation_failed"
    assert landed(goal) == ["Fast"]


@pytest.mark.slow
def test_a_conflict_keeps_the_work_for_a_repair_turn(goal, hosts):
    goal.ok("goal", "configure", "--validate", "true")
    result = overtaken(goal, hosts, "echo slow > README.md; touch extra", "echo fast > README.md")
    assert result["result_kind"] == route(goal) == "repair_required"
    assert "Conflict markers remain in README.md" in turn(goal, hosts(), code=1)["reason"]
    assert hosts.requests[-1]["resume"]["conflicts"] == ["README.md"]
    turn(goal, hosts("grep -v '^[<=>]' README.md > new; mv new README.md"))
    assert (landed(goal), goal.git("show", f"{WORK}:README.md")) == (["Fast", "Slow"], "fast\nslow")
    assert "extra" in goal.git("ls-tree", WORK)


def test_the_branch_is_never_moved_under_a_checkout(goal, todo, hosts):
    goal.git("branch", WORK)
    result = turn(goal, hosts(f"{GOOD}; git -C {goal.path} switch -q {WORK}"), code=1)
    assert (result["result_kind"], landed(goal)) == ("writeback_failed", [])
    goal.add("Next")
    assert route(goal, "b") == "blocked"
    goal.git("switch", "-q", "main")
    assert turn(goal, hosts())["result_kind"] == "validated_completion"
    assert (landed(goal), len(hosts.requests)) == (["Write x"], 1)


@pytest.fixture
def rewritten(goal, hosts):
    """Land a todo that rewrites the README's one line."""
    goal.ok("goal", "configure", "--validate", "true")

    def land(word):
        todo = goal.add(word)
        turn(goal, hosts(f"echo {word} > README.md"))
        return todo

    return land


def squash(goal):
    goal.git("merge", "-q", "--squash", WORK)
    goal.git("commit", "-qm", "Squashed")


def titles(goal):
    return [each["title"] for each in goal.ok("work", "show")["commits"]]


@pytest.mark.slow
def test_show_and_update_follow_a_squash_merge(goal, rewritten):
    assert goal.ok("work", "show")["tip"] is None
    rewritten("One"), rewritten("Two")
    assert titles(goal) == ["Two", "One"]
    squash(goal)
    commit(goal, "mine.txt", "mine\n")
    rewritten("Three")
    assert titles(goal) == ["Three"]
    assert not goal.ok("work", "update")["changed"]  # the turn took main in first
    assert goal.git("rev-parse", f"{WORK}^^2") == goal.git("rev-parse", "main")
    assert (titles(goal), goal.git("diff", "--name-only", f"main...{WORK}")) == (["Three"], "README.md")
    rewritten("Four")
    squash(goal)
    assert titles(goal) == []


def test_update_fast_forwards_and_reports_a_conflict_without_moving(goal, rewritten):
    rewritten("One")
    goal.git("merge", "-q", WORK)
    commit(goal, "mine.txt", "mine\n")
    assert goal.ok("work", "update")["tip"] == goal.git("rev-parse", "main")
    rewritten("Two")
    commit(goal, "README.md", "mine\n")
    assert goal.fails("work", "update", code=3)["code"] == "merge_conflict"
    assert landed(goal) == ["Two"]


@pytest.mark.slow
@pytest.mark.parametrize("merged", [True, False])
def test_with_the_branch_deleted_a_dependent_builds_on_the_code(goal, hosts, rewritten, merged):
    first = rewritten("One")
    rewritten("Two")
    goal.add("Dependent", "--depends-on", first)
    if merged:
        squash(goal)
        commit(goal, "README.md", "edited since\n")
    goal.git("branch", "-D", WORK)
    assert turn(goal, hosts(OWN_FILE))["result_kind"] == "validated_completion"
    assert landed(goal) == (["Dependent"] if merged else ["One", "Two", "Dependent"])


@pytest.mark.slow
def test_pr_pushes_the_work_branch_alone_and_keeps_text_inert(goal, hosts, github):
    github.attach(goal)
    assert goal.fails("work", "pr")["code"] == "nothing_to_merge"
    goal.add("``` Closes #1 @everyone", "--validate", "true")
    turn(goal, hosts(OWN_FILE))
    assert goal.fails("work", "pr", "--agent-id", "a")["code"] == "operator_only"
    preview, shown = goal.ok("work", "pr", "--dry-run"), goal.run("work", "pr", "--dry-run").out
    assert not github.pulls() and WORK not in goal.git("ls-remote", "origin")
    assert [each["commit"] for each in preview["commits"]] == [goal.git("rev-parse", WORK)]
    assert preview["commits"][0]["files"][0] in shown and "### Goal" in shown
    assert [goal.ok("work", "pr")["created"] for _ in range(2)] == [True, False]
    [pull] = github.pulls()
    assert (pull.title, pull.body) == (preview["title"], preview["body"])
    assert (pull.title, pull.base, pull.head) == ("Ship it", "main", WORK)
    assert f"``` C{JOINER}loses #1 @{JOINER}everyone\n````" in pull.body
    assert github.git("branch", "--format=%(refname:short)").split() == [WORK, "main"]
    goal.ok("work", "pr", "--title", "Better")
    assert [pull.title for pull in github.pulls()] == ["Better"]


def test_a_fresh_clone_finds_squashed_work_by_what_the_squash_quotes(goal, rewritten):
    first = rewritten("One")
    goal.add("Dependent", "--depends-on", first)
    goal.git("merge", "-q", "--squash", WORK)
    goal.git("commit", "-qm", f"Ship it (#1)\n\n* {goal.git('log', '-1', '--format=%B', WORK)}")
    assert two_clones(goal).should_run("a")["should_run"]


@pytest.mark.slow
def test_once_it_is_all_merged_the_next_turn_sees_the_users_later_commits(goal, rewritten):
    rewritten("One")
    goal.git("merge", "-q", WORK)
    commit(goal, "mine.txt", "mine\n")
    rewritten("Two")
    assert goal.git("rev-parse", f"{WORK}^") == goal.git("rev-parse", "main")


@pytest.mark.slow
def test_what_a_host_commits_to_the_work_branch_itself_lands_only_once_it_is_validated(goal, todo, hosts):
    goal.add("Write y", "--validate", "test -f y.txt")
    turn(goal, hosts("echo ok > x.txt"))
    turn(
        goal, hosts(f"git switch -q {WORK}; touch z.txt; git add z.txt; git commit -qm Mine; exit 1"), code=1
    )
    assert landed(goal) == ["Write x"]
    turn(goal, hosts("test -f z.txt && touch y.txt"))
    assert landed(goal) == ["Write x", "Write y"]


def test_a_branch_that_a_host_checked_out_is_free_again_after_the_turn(goal, todo, hosts):
    goal.git("branch", "feature")
    turn(goal, hosts("git switch -q feature", "wait"))
    goal.git("switch", "-q", "feature")
    assert goal.git("rev-parse", "feature") == goal.git("rev-parse", "main")
