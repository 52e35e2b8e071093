"""A clone that has not synced gets round nothing that would stop it in one clone."""

import pytest

from tests.sharing.support import offline, sync, tree


def supersede(clone, todo, *flags):
    return clone.ok("todo", "supersede", todo, "--next", "Take 2", *flags)["successor"]["todo_id"]


def offered(clone, agent):
    todo = clone.ok("todo", "claim", "--next", "--agent-id", agent)["todo"]
    return todo and todo["todo_id"]


def ask(clone, todo):
    return clone.ok("gate", "open", "May we deploy?", "--blocks", todo)["gate"]["gate_id"]


@pytest.mark.parametrize("replacement_first", [True, False])
def test_guards_added_elsewhere_reach_the_last_replacement(pair, replacement_first):
    one, two, todo = pair
    needed = one.add("Needed", "--role", "user")
    guards = ("--validate", "false", "--decision-scope", "deploy", "--excluded-agent", "b")
    with offline(one, two):
        one.ok("todo", "update", todo, *guards, "--depends-on", needed, "--write-scope", "src/**")
        new = supersede(two, supersede(two, todo, "--agent-id", "b"), "--agent-id", "b")
    order = (two, one, two) if replacement_first else (one, two, one)
    assert sync(*order)["conflicts"] == [] and tree(one) == tree(two)
    fields = ("validators", "decision_scopes", "excluded_agents", "depends_on", "write_scopes")
    assert [one.show(new)[name] for name in fields] == [["false"], ["deploy"], ["b"], [needed], ["src/**"]]
    assert offered(two, "b") is None


def test_a_private_term_is_not_redacted_into_the_replacement(pair):
    one, two, todo = pair
    two.ok("boundary", "add-term", "Bluebird")
    one.ok("todo", "update", todo, "--validate", "test -f bluebird")
    new = supersede(two, todo)
    sync(one)
    two.fails("todo", "claim", "nothing", "--agent-id", "b")
    assert "test -f bluebird" in two.read(two.file_of(new))


@pytest.mark.parametrize("seen", [True, False])
def test_a_rejection_blocks_the_replacement(pair, seen):
    one, two, todo = pair
    gate = ask(one, todo)
    if seen:
        sync(two)
    one.ok("gate", "reject", gate, "--reason", "Never")
    new = supersede(two, todo, "--agent-id", "b")
    assert offered(two, "b") is None and "Never" in two.show(new)["reason"]
    assert two.fails("todo", "reopen", new, "--agent-id", "b")["code"] == "operator_only"


@pytest.mark.parametrize("how", [("todo", "claim"), ("task-lease", "acquire")])
def test_a_claim_goes_to_the_replacement(pair, how):
    one, two, todo = pair
    one.ok(*how, todo, "--agent-id", "a")
    new = supersede(two, todo)
    assert (offered(two, "b"), offered(one, "a")) == (None, new)
    assert sync(two, one)["conflicts"] == []


@pytest.mark.parametrize("verb", ["cancel", "block", "defer", "supersede"])
def test_an_agent_cannot_stop_work_under_a_lease_that_it_has_not_seen(pair, verb):
    one, two, todo = pair
    one.ok("task-lease", "acquire", todo, "--agent-id", "a")
    two.ok("todo", verb, todo, "--reason", "Stale", "--agent-id", "b")
    assert offered(two, "b") is None
    clashes = {each["todo_id"]: each for each in sync(two, one)["conflicts"]}
    assert [each["holds_work"] for key, each in clashes.items() if key != todo] == [True] * (
        verb == "supersede"
    )
    one.ok("task-lease", "renew", todo, "--agent-id", "a")
    assert offered(one, "a") == todo
    two.ok("conflict", "resolve", clashes[todo]["conflict_id"], "--take", "ours")
    assert (two.show(todo)["status"], two.show(todo)["reason"]) == (clashes[todo]["ours"], "Stale")
    sync(two, one)
    assert one.show(todo)["status"] == clashes[todo]["ours"]


@pytest.mark.parametrize("verb", ["cancel", "block", "defer", "supersede"])
def test_an_agent_cannot_stop_work_under_a_claim_that_it_has_not_seen(pair, verb):
    one, two, todo = pair
    one.ok("todo", "claim", todo, "--agent-id", "a")
    stopped = two.ok("todo", verb, todo, "--reason", "Stale", "--agent-id", "b")
    assert "conflict" in stopped["warnings"][0] and offered(two, "b") is None
    (clash,) = [each for each in sync(two, one)["conflicts"] if each["todo_id"] == todo]
    assert "claimed by a" in clash["cause"] and not clash["holds_work"]
    assert one.ok("todo", "complete", todo, "--agent-id", "a")["todo"]["status"] == "done"


@pytest.mark.parametrize("who", [(), ("--agent-id", "a")])
def test_a_person_or_the_claimer_may_cancel_work_claimed_elsewhere(pair, who):
    one, two, todo = pair
    one.ok("todo", "claim", todo, "--agent-id", "a")
    two.ok("todo", "cancel", todo, *who)
    assert sync(one)["conflicts"] == [] and one.show(todo)["status"] == "cancelled"


@pytest.mark.parametrize("verb", ["complete", "cancel", "supersede"])
def test_a_replacement_for_work_closed_elsewhere_is_held(pair, verb):
    one, two, todo = pair
    one.ok("todo", verb, todo)
    new = supersede(two, todo, "--agent-id", "b")
    (clash,) = [each for each in sync(one, two)["conflicts"] if each["todo_id"] == new]
    assert two.fails("todo", "claim", new, "--agent-id", "b", code=3)["code"] == "conflict"
    two.ok("conflict", "resolve", clash["conflict_id"], "--take", "theirs")
    assert two.show(new)["status"] == "cancelled"


def test_a_proposed_replacement_gets_the_claim_and_later_guards(goal):
    todo = goal.add("Work", "--claimed-by", "a")
    new = supersede(goal, todo, "--propose", "p")
    goal.ok("todo", "update", todo, "--validate", "false")
    goal.ok("proposal", "accept", "p")
    assert (goal.show(new)["claimed_by"], goal.show(new)["validators"]) == ("a", ["false"])


def test_an_update_that_takes_a_claim_has_one_winner(team, pair, tmp_path):
    one, two, todo = pair
    one.ok("todo", "claim", todo, "--agent-id", "a")
    take = ("todo", "update", todo, "--claimed-by", "b")
    assert two.fails(*take, "--agent-id", "b", code=3)["code"] == "claimed"
    assert two.should_run("b")["selected_todo"] is None
    team.bare.path.rename(tmp_path / "gone")
    two.fails(*take, code=4)
    mine = two.add("New", "--claimed-by", "b")
    supersede(two, mine, "--agent-id", "b")


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_gate_opened_elsewhere_holds_the_replacement(pair, decision):
    one, two, todo = pair
    gate = ask(one, todo)
    new = supersede(two, todo, "--agent-id", "b")
    assert offered(two, "b") is None
    one.ok("gate", decision, gate)
    assert offered(two, "b") == (new if decision == "approve" else None)


@pytest.mark.parametrize("how", ["accept", "squash"])
def test_a_gate_opened_during_review_holds_the_replacement(goal, how):
    todo = goal.add("Work")
    new = supersede(goal, todo, "--propose", "p")
    ask(goal, todo)
    if how == "accept":
        goal.ok("proposal", "accept", "p")
    else:
        with goal.by_hand() as files:
            goal.git("-C", files, "merge", "--squash", "loopx/proposals/p")
    assert goal.fails("todo", "claim", new, "--agent-id", "a")["code"] == "gate"


def test_a_reopened_gate_holds_the_replacement(goal):
    todo = goal.add("Work")
    gate = ask(goal, todo)
    goal.ok("gate", "approve", gate)
    new = goal.ok("todo", "supersede", todo)["successor"]["todo_id"]
    goal.ok("gate", "reopen", gate)
    assert goal.fails("todo", "claim", new, "--agent-id", "a")["code"] == "gate"
