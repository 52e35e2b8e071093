"""`pr-review`, on the stand-ins, where many pull requests are cheap."""

import pytest

from loopx.forge.connecting import connect
from loopx.git import Repo
from tests.forge.hosting.stand_in import Reply
from tests.forge.test_contract import SECRET, push
from tests.support import cli


@pytest.fixture(params=["github", "gitlab"])
def forge(request):
    forge = request.getfixturevalue(request.param)
    forge.log_in()
    return forge


def test_the_walk_goes_past_one_page_and_says_what_it_left_out(forge, repo):
    repo.git("remote", "add", "origin", forge.url)
    for number in range(135):
        forge.add_pull(f"Change {number}", state="open" if number < 130 else "merged")
    forge.add_pull("Abandoned", state="closed")
    found = repo.ok("pr-review", "--limit", "3")
    assert (found["matched_count"], found["truncated"], found["counts_complete"]) == (135, True, True)
    assert found["review_groups"]["unmerged"] == [130, 129, 128]
    merged = repo.ok("pr-review", "--state", "merged")
    assert (sorted(merged["review_groups"]["merged"]), merged["truncated"]) == ([*range(131, 136)], False)
    assert all(call.method == "GET" or call.path.endswith("/graphql") for call in forge.calls)


def test_a_count_that_stops_short_says_so(github, repo):
    github.log_in()
    for number in range(1002):
        github.add_pull(f"Change {number}", state="merged")
    found = repo.ok("pr-review", "--repo", github.url, "--since", "7d", "--limit", "1")
    assert (found["counts_complete"], found["truncated"], len(found["warnings"])) == (False, True, 1)


def test_files_and_checks_past_the_first_hundred_count(forge, repo):
    files = [*(f"src/{number}.py" for number in range(230)), ".github/workflows/ci.yml"]
    checks = {"lint": "failing"} | {f"test {number}": "passing" for number in range(110)}
    first = forge.add_pull("Wide", files=files, checks=checks, body="<!-- template -->\n## Why\nIt was slow.")
    forge.add_pull("Unchecked")
    forge.add_pull("Running", checks={"test": "pending"})
    running, unchecked, wide = repo.ok("pr-review", "--repo", forge.url)["pull_requests"]
    assert (wide["areas"], wide["files_truncated"]) == ({"src": 230, ".github": 1}, False)
    assert wide["size"] == {"additions": 693, "deletions": 231, "changed_files": 231}
    assert wide["checks"] == {"status": "failing", "count": 111, "failing": ["lint"]}
    assert (wide["motivation"], wide["head_commit"]) == ("It was slow.", first.commit)
    assert "CI or release" in wide["risk_hints"][-1] and len(wide["review_template"]) == 5
    assert (running["checks"]["status"], unchecked["checks"]["status"]) == ("pending", "none")


def test_since_bounds_the_merged_ones_and_works_outside_a_repository(forge):
    forge.add_pull("Old", state="merged", merged_at="2020-01-01T00:00:00Z")
    forge.add_pull("New", state="merged")
    forge.add_pull("Open", updated_at="2020-01-01T00:00:00Z")
    for since in ("7d", "2021-01-01"):
        found = cli("pr-review", "--repo", forge.url, "--since", since, "--format", "json").json
        assert found["review_groups"] == {"unmerged": [3], "merged": [2]}
    assert cli("pr-review", "--repo", forge.url, "--since", "lately").code == 2


def test_a_pull_request_lists_the_todos_that_name_it_and_no_secret(forge, goal):
    goal.git("remote", "add", "origin", forge.url)
    forge.add_pull(f"Use {SECRET} \x1b[2J", body=f"{'x ' * 140}{SECRET}")
    sign, page = {"github": ("#", "pull"), "gitlab": ("!", "-/merge_requests")}[forge.kind]
    waiting = goal.add("Release", "--resume-when", "pr_merged:#1")
    named = goal.add(f"Review {forge.path}{sign}1")
    done = goal.add("Write")
    goal.ok("todo", "complete", done, "--evidence", f"https://forge.example.com/{forge.path}/{page}/1")
    goal.add(f"Not {sign}12, nor other/repo{sign}1")
    (pull,) = goal.ok("pr-review")["pull_requests"]
    assert sorted(todo["todo_id"] for todo in pull["todos"]) == sorted([waiting, named, done])
    text = goal.run("pr-review").out
    assert named in text and "\x1b" not in text and SECRET[:10] not in text + str(pull)


def test_one_that_cannot_be_read_in_full_is_still_shown(github, repo):
    github.log_in()
    github.add_pull("One", checks={"test": "passing"})
    github.get_pull = lambda *_: Reply(502)
    found = repo.ok("pr-review", "--repo", github.url)
    assert found["pull_requests"][0]["checks"]["status"] == "unknown" and "502" in found["warnings"][0]


def test_no_login_is_never_an_empty_list(forge, repo):
    assert repo.fails("pr-review")["code"] == "no_forge"
    forge.status = 401
    assert repo.fails("pr-review", "--repo", forge.url, code=4)["code"] == "forge_logged_out"
    forge.status = 200
    repo.git("config", "--global", "--unset", "credential.helper")
    assert repo.fails("pr-review", "--repo", forge.url, code=4)["code"] == "forge_logged_out"


def test_it_reads_a_real_gitea(gitea, repo):
    gitea.attach(repo)
    head = push(repo, "fix/one")
    with connect(Repo.require(str(repo.path))) as forge:
        forge.open_pull_request(base="main", head="fix/one", title="Mend it", body="Why")
    gitea.set_status(head, "test", "failing")
    (pull,) = repo.ok("pr-review", "--repo", gitea.path)["pull_requests"]
    assert (pull["title"], pull["key_files"], pull["checks"]["failing"]) == ("Mend it", ["app.py"], ["test"])
