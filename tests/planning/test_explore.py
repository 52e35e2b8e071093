import pytest

from tests.planning.test_bundles import finish
from tests.turns.support import OWN_FILE, Hosts, response, route


@pytest.fixture
def harness(goal):
    assert goal.fails("explore", "plan")["code"] == "explore_disabled"
    goal.ok("goal", "configure", "--explore-harness")
    return goal


def branches(project, *flags):
    before = project.tip
    found = project.ok("explore", "plan", *flags)["branches"]
    assert project.tip == before
    return {each["agent_id"]: [todo["title"] for todo in each["todos"]] for each in found}


def test_branches_share_no_files_and_hold_only_runnable_work(harness):
    harness.add("api", "--write-scope", "api/**")
    harness.add("api tests", "--write-scope", "api/tests/**")
    ui = harness.add("ui", "--write-scope", "ui/**")
    harness.add("both", "--write-scope", "api/x", "--write-scope", "ui/x", "--priority", "P2")
    harness.add("later", "--depends-on", ui)
    assert branches(harness) == {"a": ["ui"], "b": ["api", "api tests"]}
    assert branches(harness, "--workers", "1", "--depth", "2") == {"a": ["ui", "api"]}
    assert "1 runnable todo left" in harness.run("explore", "plan").out
    harness.ok("goal", "configure", "--quota-slots", "1")
    assert branches(harness) == {"a": ["ui"]}
    harness.ok("goal", "pause")
    assert branches(harness) == {}


def test_the_resilient_profile_backs_off_after_failures(harness):
    shaky = harness.add("shaky")
    harness.add("sound")
    harness.ok("refresh-state", "--classification", "validation_failed", "--todo-id", shaky)
    assert branches(harness) == {"a": ["shaky"], "b": ["sound"]}
    assert branches(harness, "--profile", "adaptive-resilient") == {"a": ["sound", "shaky"]}


def test_the_router_sends_work_to_whoever_did_that_kind(harness):
    finish(harness, harness.add("old", "--action-kind", "docs"), "b")
    for title, kind in (("guide", "docs"), ("faq", "docs"), ("fix", "code")):
        harness.add(title, "--action-kind", kind)
    harness.ok("goal", "configure", "--explore-profile", "moe-router")
    assert branches(harness) == {"a": ["fix"], "b": ["guide", "faq"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("profile", "order"), [("generic", "CABD"), ("adaptive-resilient", "CADB"), ("moe-router", "BCAD")]
)
def test_a_run_takes_the_todos_in_the_order_that_the_plan_shows(harness, tmp_path, profile, order):
    finish(harness, harness.add("old", "--action-kind", "docs"), "b")
    harness.ok("goal", "configure", "--explore-profile", profile, "--validate", "true")
    harness.add("A", "--action-kind", "docs")
    harness.ok("refresh-state", "--classification", "validation_failed", "--todo-id", harness.add("B"))
    harness.add("for a person", "--role", "user", "--depends-on", harness.add("C", "--action-kind", "docs"))
    harness.add("D", "--priority", "P2")
    assert branches(harness, "--workers", "1", "--depth", "9") == {"a": list(order)}
    hosts = Hosts(tmp_path / "calls")
    harness.ok("run", "--agent", "a", "--until-idle", "--host-command", hosts(OWN_FILE))
    assert [request["turn_envelope"]["task"]["title"] for request in hosts.requests] == list(order)


def test_an_agent_leaves_a_kind_to_its_expert_only_while_that_one_is_at_work(harness, tmp_path):
    finish(harness, harness.add("old", "--action-kind", "docs"), "b")
    harness.ok("goal", "configure", "--explore-profile", "moe-router", "--validate", "true")
    for title in ("guide", "faq"):
        harness.add(title, "--action-kind", "docs")
    assert route(harness, "a") == "ready_for_host"
    hosts = Hosts(tmp_path / "calls")
    command = hosts(f"{OWN_FILE}; {hosts.hang()}")
    running = harness.spawn("turn", "run-once", "--agent-id", "b", "--host-command", command)
    try:
        hosts.hanging()
        assert (route(harness, "a"), branches(harness)) == ("wait", {"b": ["guide", "faq"]})
    finally:
        hosts.release()
        response(running)
