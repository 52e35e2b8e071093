import shutil

from tests.attention.support import HOME_PATH, TOKEN, gate, ids, plant
from tests.support import cli


def test_the_packet_asks_what_is_most_pressing(goal):
    def packet():
        return goal.ok("review-packet")["packet"]

    todo = goal.add("Work")
    assert packet()["kind"] == "agent"
    goal.ok("refresh-state", "--classification", "needs_human_reward")
    assert packet()["kind"] == "reward"
    goal.ok(*packet()["command"].split()[1:])
    goal.ok("refresh-state")
    asked = gate(goal, "Ship on Friday?", "--blocks", todo)
    assert (packet()["kind"], packet()["question"]) == ("controller", "Ship on Friday?")
    assert f"loopx gate approve {asked}" in goal.run("review-packet").out
    plant(goal, {"goals/g/todos/bad.yaml": "["})
    assert packet()["kind"] == "health"


def test_the_handoff_is_short_whatever_the_goal_holds_and_approves_nothing(repo):
    name, long = "n" * 100, "word\n" * 700
    repo.ok("bootstrap", "--goal-id", name, "--objective", long, "--agent", name, "--validate", "make check")
    limits = (
        f"guards: [{'guard ' * 200}]\nwrite_scopes: [{'dir/' * 90}**]\nauthority: [source_id: {'s' * 300}]\n"
    )
    plant(repo, {(path := f"goals/{name}/goal.yaml"): repo.read(path) + limits})
    todo = repo.add(long)
    repo.ok("gate", "approve", gate(repo, "Go?", "--blocks", todo), "--answer", long)
    found = repo.ok("review-packet", "--handoff-only")
    text = repo.run("review-packet", "--handoff-only").out
    assert text == found["handoff"] + "\n" and len(text) <= 1800 and text.count("\n") <= 16
    assert todo in text and all(f"\n{part}: " in text for part in ("Sources", "Validate", "Guards", "Stop"))
    assert found["packet"] is None
    waiting = gate(repo, "And then?", "--blocks", todo)
    tip = repo.tip
    assert waiting in repo.ok("review-packet")["packet"]["command"]
    assert repo.tip == tip and not repo.should_run(name)["should_run"]


def test_the_walk_goes_past_one_page_and_says_what_it_left_out(github, goal):
    goal.git("remote", "add", "origin", github.url)
    for number in range(135):
        github.add(f"Change {number}", state="OPEN" if number < 130 else "MERGED")
    github.add("Abandoned", state="CLOSED")
    found = goal.ok("pr-review", "--limit", "33")
    assert (found["matched_count"], found["truncated"], found["counts_complete"]) == (135, True, True)
    assert (
        ids(found["pull_requests"], "number") == found["review_groups"]["unmerged"] == [*range(130, 97, -1)]
    )
    merged = goal.ok("pr-review", "--state", "merged")
    assert (sorted(merged["review_groups"]["merged"]), merged["truncated"]) == ([*range(131, 136)], False)
    assert not [call for call in github.calls if "Create" in call]


def test_a_count_that_stops_short_says_so(github, repo):
    for number in range(1002):
        github.add(f"Change {number}", state="MERGED")
    found = repo.ok("pr-review", "--repo", github.name, "--since", "7d", "--limit", "1")
    assert (found["counts_complete"], found["truncated"], len(found["warnings"])) == (False, True, 1)


def test_files_and_checks_past_the_first_hundred_count(github, repo):
    files = [*(f"src/{number}.py" for number in range(230)), ".github/workflows/ci.yml"]
    checks = {f"test {number}": "SUCCESS" for number in range(110)} | {"lint": "FAILURE"}
    github.add("Wide", files=files, checks=checks, body="<!-- template -->\n## Why\nIt was slow.")
    github.add("Unchecked")
    github.add("Running", checks={"test": None})
    running, unchecked, wide = repo.ok("pr-review", "--repo", github.url)["pull_requests"]
    assert (wide["areas"], wide["files_truncated"]) == ({"src": 230, ".github": 1}, False)
    assert wide["checks"] == {"status": "failing", "count": 111, "failing": ["lint"]}
    assert (wide["motivation"], wide["head_commit"]) == ("It was slow.", github.pulls[1]["headRefOid"])
    assert "CI or release" in wide["risk_hints"][-1] and len(wide["review_template"]) == 5
    assert (running["checks"]["status"], unchecked["checks"]["status"]) == ("pending", "none")


def test_since_bounds_the_merged_ones_and_works_outside_a_repository(github):
    github.add("Old", state="MERGED", mergedAt="2020-01-01T00:00:00Z")
    github.add("New", state="MERGED")
    github.add("Open", updatedAt="2020-01-01T00:00:00Z")
    for since in ("7d", "2021-01-01"):
        found = cli("pr-review", "--repo", github.name, "--since", since, "--format", "json").json
        assert found["review_groups"] == {"unmerged": [3], "merged": [2]}
    assert cli("pr-review", "--repo", github.name, "--since", "lately").code == 2


def test_a_pull_request_lists_the_todos_that_name_it_and_no_secret(github, goal):
    goal.git("remote", "add", "origin", github.url)
    github.add(f"Use {TOKEN} \x1b[2J", body=f"{'x ' * 140}{TOKEN} in {HOME_PATH}")
    waiting = goal.add("Release", "--resume-when", "pr_merged:#1")
    named = goal.add("Review acme/widgets#1")
    goal.ok(
        "todo", "complete", done := goal.add("Write"), "--evidence", "https://github.com/acme/widgets/pull/1"
    )
    goal.add("Not #12, nor other/repo#1")
    (pull,) = goal.ok("pr-review")["pull_requests"]
    assert sorted(ids(pull["todos"])) == sorted([waiting, named, done])
    text = goal.run("pr-review").out
    assert named in text and "\x1b" not in text and TOKEN[:10] not in text + str(pull)


def test_gh_logged_out_or_missing_is_never_an_empty_list(github, repo, monkeypatch, tmp_path):
    def code():
        return repo.fails("pr-review", "--repo", github.name, code=4)["code"]

    assert repo.fails("pr-review")["code"] == "no_forge"
    github.status = 401
    assert code() == "gh_logged_out"
    github.status = 200
    monkeypatch.delenv("GH_TOKEN")
    monkeypatch.delenv("GH_HOST")
    assert code() == "gh_logged_out"
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert code() == "gh_missing"
