"""`loopx plan`: from a sentence to a draft, and from a draft to todos."""

import json
import random
import shlex
import shutil

import pytest

from loopx import catalog, wire
from loopx.errors import LoopxError
from loopx.session import Session
from tests.planning.planner import TODOS, ask, finish, needs, spent, titles, untrusted
from tests.turns.support import commit, two_clones


def test_nothing_in_a_draft_is_in_force_until_it_is_approved(drafted, agent):
    shown = drafted.ok("plan", "show")
    assert titles(shown) == ["Write x", "Write y"]
    assert shown["todos"][1]["depends_on"] == [shown["todos"][0]["todo_id"]]
    assert shown["plan"]["commands"] == ["make test", "test -f x.txt"]
    assert (drafted.ok("todo", "list")["todos"], drafted.ok("goal", "show")["goal"]["validators"]) == ([], [])
    assert (needs(drafted), spent(drafted), shown["plan"]["cost_usd"]) == (["plan"], 0.25, 0.25)
    assert "0 decisions" not in drafted.run("global-summary").out
    assert drafted.should_run("agent-1")["state"] == "operator_gate"

    drafted.ok("plan", "approve", "--if-revision", shown["revision"])
    assert [todo["todo_id"] for todo in drafted.ok("todo", "list")["todos"]] == [
        todo["todo_id"] for todo in shown["todos"]
    ]
    goal = drafted.ok("goal", "show")["goal"]
    assert (goal["validators"], goal["approve_plans"], len(goal["agents"])) == (["make test"], True, 3)
    assert (needs(drafted), untrusted(drafted), drafted.ok("plan", "show")["plan"]) == ([], [], None)
    assert drafted.ok("check")["ok"]


def test_the_plan_is_shown_as_a_tree(drafted):
    revision = drafted.ok("plan", "show")["revision"][:10]
    assert drafted.run("plan", "show").out == (
        f"""\
Plan for ship-it: Ship it

└─ 1. Write x  P1
   │  done when: x says ok
   │  changes: x.txt
   │  check: test -f x.txt
   └─ 2. Write y  P1; after 1
         decision scopes: publish

2 todos, for 3 agents on sh "$AGENT_SCRIPT". Drafting it cost $0.25.
Every todo must pass: make test

Approval lets these commands run here, with your rights:
  $ make test
  $ test -f x.txt

Approve:          loopx plan approve --if-revision {revision}
Edit:             loopx plan edit
Ask for changes:  loopx plan revise "what to change"
Reject:           loopx plan reject
"""
    )


def test_proposed_commands_do_not_run_before_approval_and_the_agent_may_correct_them(repo, agent, tmp_path):
    commit(repo, "Makefile", f"test:\n\ttouch {tmp_path}/ran\n")
    agent.says(todos=[{"title": "Fix", "repairs_base": True}], validators=["make check"], setup="make deps")
    result = ask(repo, agent, "Ship it")
    assert "make test" in agent.requests[0]["planning"]["text"]
    assert (result["plan"]["commands"], result["todos"][0]["repairs_base"]) == (
        ["make check", "make deps"],
        True,
    )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("validator", "is_red"), [("false", True), ("true", False)])
def test_a_typed_validator_is_tried_on_the_base_and_cannot_be_replaced(repo, agent, validator, is_red):
    agent.says(todos=[{"title": "Fix", "repairs_base": True}], validators=["exit 0"])
    result = ask(repo, agent, "Ship it", "--validate", validator)
    assert bool(agent.requests[0]["red_base"]) is is_red
    assert (result["plan"]["validators"], result["todos"][0]["repairs_base"]) == ([validator], is_red)


def test_approval_trusts_only_what_is_shown_and_only_an_operator_gives_it(drafted):
    hidden = (
        "todo",
        "add",
        "Elsewhere",
        "--validate",
        "echo hidden",
        "--agent-id",
        "agent-1",
        "--propose",
        "p",
    )
    drafted.ok(*hidden)
    drafted.ok("proposal", "accept", "p")
    assert drafted.fails("plan", "approve", "--agent-id", "agent-1")["code"] == "operator_only"
    read = drafted.ok("plan", "show")["revision"]
    drafted.ok("todo", "add", "Late", "--validate", "echo late", "--propose", "plan-ship-it")
    assert drafted.fails("plan", "approve", "--if-revision", read, code=3)["code"] == "stale_revision"
    assert "echo late" in drafted.ok("plan", "approve", "--dry-run")["plan"]["commands"]
    assert titles(drafted.ok("todo", "list")) == ["Elsewhere"]
    drafted.ok("plan", "approve", "--idempotency-key", "k")
    assert drafted.ok("plan", "approve", "--idempotency-key", "k")["changed"] is False
    assert untrusted(drafted) == ["echo hidden"]


def test_a_rejected_plan_is_paid_for_and_no_run_plans_again(drafted, agent):
    drafted.ok("plan", "reject", "--reason", "Too big")
    assert (spent(drafted), needs(drafted), drafted.ok("todo", "list")["todos"]) == (0.25, ["needs_plan"], [])
    assert drafted.ok("turn", "run-once", "--agent-id", "agent-1")["result_kind"] is None
    assert drafted.fails("plan", "approve")["code"] == "plan_not_found"

    again = drafted.ok("plan", "Ship less")
    assert (again["plan"]["objective"], again["plan"]["cost_usd"], spent(drafted)) == ("Ship less", 0.25, 0.5)
    assert "Too big" in json.dumps(agent.requests[-1])


@pytest.mark.slow
def test_asking_for_changes_gives_the_agent_the_edited_draft_and_keeps_the_words(drafted, agent):
    drafted.ok("plan", "edit", "--document", "validators: [make all]\ntodos: [Mine]")
    agent.says(todos=["Smaller"])
    revised = drafted.ok("plan", "revise", "Use no pandas")
    told = agent.requests[-1]["planning"]["text"]
    assert "Use no pandas" in told and "title: Mine" in told
    assert (titles(revised), revised["plan"]["commands"], revised["plan"]["cost_usd"]) == (
        ["Smaller"],
        ["make all"],
        0.5,
    )
    drafted.ok("plan", "approve")
    assert "Use no pandas" in drafted.ok("goal", "show")["state_markdown"]


def test_the_proposal_commands_work_on_a_draft_and_trust_nothing(drafted, agent):
    drafted.ok("proposal", "reject", "plan-ship-it")
    assert "`loopx plan reject`" in drafted.run("plan", "show").out
    drafted.ok("plan", "reject")
    agent.says(todos=["Again"], validators=["no-such-tool test"])
    assert "needs no-such-tool" in drafted.ok("plan", "Ship it")["warnings"][0]
    drafted.ok("proposal", "accept", "plan-ship-it")
    assert (needs(drafted), untrusted(drafted)) == (["untrusted_commands"], ["no-such-tool test"])


def test_a_question_is_answered_with_another_sentence(repo, agent):
    agent.says(kind="user_action_required", question="CSV or TSV?", options=["CSV", "TSV"])
    assert ask(repo, agent, "Add an export")["question"] == "CSV or TSV?"
    agent.says(todos=["CSV"])
    assert repo.ok("plan", "CSV, please")["plan"]["objective"] == "Add an export"
    assert (
        agent.requests[-1]["planning"]["asked"] == "Add an export\n\nIn answer to: CSV or TSV?\n\nCSV, please"
    )
    assert needs(repo) == ["plan"]


def test_the_cost_is_capped_and_booked_when_the_turn_fails(repo, agent):
    agent.says(todos=[], cost_usd=0.4)
    error = repo.fails("plan", "Ship it", "--host-command", agent.command, "--max-usd", "0.5", "--no-hooks")
    assert (error["code"], agent.requests[0]["turn_envelope"]["cap_usd"], spent(repo)) == (
        "plan_failed",
        0.5,
        0.4,
    )
    assert repo.fails("plan", "Ship it", "--max-usd", "0.1")["code"] == "plan_not_started"
    assert len(agent.requests) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_specification_reaches_the_planner_and_the_agents_whole(repo, agent, tmp_path, encoding):
    spec = "# Café export\n\n" + "Each row is a line.\n" * 500 + "The end."
    (tmp_path / "spec.md").write_bytes(spec.replace("\n", "\r\n").encode(encoding))
    assert ask(repo, agent, "--from", tmp_path / "spec.md")["plan"]["objective"] == "Café export"
    assert agent.requests[0]["planning"]["asked"] == spec
    repo.ok("plan", "approve")
    assert spec in repo.ok("goal", "show")["state_markdown"]
    repo.run("turn", "run-once", "--agent-id", "agent-1")
    assert "The end." in agent.requests[1]["brief"] + (agent.requests[1]["brief_appendix"] or "")


@pytest.mark.parametrize(
    "words", [(), ("aprove",), ("list",), (" ",), ("x", "--from", "y"), ("x" * 100_001,)]
)
def test_a_mistake_costs_nothing_and_leaves_nothing(repo, agent, words):
    repo.fails("plan", *words, "--host-command", agent.command, code=2)
    assert (agent.requests, repo.git("branch", "--list", "loopx/*")) == ([], "")


def test_the_first_installed_host_that_is_logged_in_is_stored(repo, tmp_path, monkeypatch):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("git", "sh"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))
    assert repo.fails("plan", "Ship it")["code"] == "host_missing"
    logged_out = shlex.quote(json.dumps({"loggedIn": False, "apiProvider": "firstParty"}))
    for name, script in {"claude": f"echo {logged_out}", "pi": "exit 1"}.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    assert repo.fails("plan", "Ship it", "--no-hooks")["code"] == "plan_failed"
    goal = repo.ok("goal", "show")["goal"]
    assert [(each["agent_id"], each["host"]) for each in goal["agent_settings"]][-1] == ("pi-3", "pi")


def test_a_bad_edit_loses_nothing(drafted, monkeypatch):
    before = drafted.ok("plan", "show")
    monkeypatch.setenv("GIT_EDITOR", "true")
    assert drafted.ok("plan", "edit")["changed"] is False
    monkeypatch.setenv("GIT_EDITOR", "sed -i -e 's/Write y/Write z/' -e 's/write_scopes/write_scops/'")
    error = drafted.fails("plan", "edit")
    assert "write write_scope" in error["message"]
    assert drafted.ok("plan", "show") == before
    monkeypatch.setenv("GIT_EDITOR", "sed -i s/write_scops/write_scopes/")
    after = drafted.ok("plan", "edit")
    assert after["todos"] == [before["todos"][0], {**before["todos"][1], "title": "Write z"}]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("todos: []", "at least one"),
        ("todos:\n- title: Fix bug #12", "in quotes"),
        ("todos: [{id: 1, title: A, depends_on: [2]}]", "no longer in the plan"),
        ("todos: [{id: a, title: A, depends_on: [b]}, {id: b, title: B, depends_on: [a]}]", "each other"),
        ("todos: [{id: a, title: A}, {id: a, title: B}]", "two todos"),
        ("todos: [{title: A, depends_on: [nothing]}]", "no todo nothing"),
        ("todos: [{title: A, priority: soon}]", "not a priority"),
        ("todos: [{title: A, claimed_by: agent-1}]", "claim"),
        ("objective: ''\ntodos: [A]", "objective"),
        ("{", "invalid JSON"),
    ],
)
def test_a_document_that_makes_no_plan_is_refused_with_its_cause(drafted, document, cause):
    before = drafted.ok("plan", "show")
    assert cause in drafted.fails("plan", "edit", "--document", document)["message"]
    assert drafted.ok("plan", "show") == before


def test_any_plan_is_shown_whole_and_survives_the_round_trip(drafted, monkeypatch):
    monkeypatch.setenv("GIT_EDITOR", "true")
    chance = random.Random(18)
    texts = ["a: b", "#1", "- x", "yes", "007", "two\nlines", "'q\"", "日本語", "null"]
    for _ in range(3):
        todos = []
        for number in range(12):
            earlier = [f"t{each}" for each in chance.sample(range(number), min(number, chance.randrange(3)))]
            todo = {"id": f"t{number}", "title": f"Todo {number}!", "depends_on": earlier}
            if number < 11 and chance.random() < 0.3:
                todo["parent"] = f"t{chance.randrange(number + 1, 12)}"
            todos.append({**todo, "description": chance.choice(texts), "validators": [chance.choice(texts)]})
        chance.shuffle(todos)
        drafted.ok("plan", "edit", "--document", json.dumps({"todos": todos}))
        tree = drafted.run("plan", "show").out
        assert all(tree.count(todo["title"]) == 1 for todo in todos)
        assert drafted.ok("plan", "edit")["changed"] is False


def over_http(project, name, **arguments):
    operation = catalog.find(name)
    call, request = wire.parse(operation, arguments, project=str(project.path))
    return Session(call, confined=True).run(operation, request)


@pytest.mark.slow
def test_a_page_may_edit_and_approve_but_names_no_command(drafted, agent):
    shown = over_http(drafted, "plan show")
    first, second = shown["todos"]
    attempts = [
        ("plan edit", {"document": json.dumps({"todos": [{**first, "validators": ["id"]}]})}),
        ("plan edit", {"document": json.dumps({"setup": "id", "todos": [first]})}),
        ("todo add", {"title": "t", "validators": ["id"], "propose": "plan-ship-it"}),
        ("goal configure", {"setup": "id", "propose": "plan-ship-it"}),
    ]
    for name, arguments in attempts:
        with pytest.raises(LoopxError, match="No command can be added"):
            over_http(drafted, name, **arguments)
    document = json.dumps({"todos": [{**second, "title": "Now first"}, first]})
    edited = over_http(drafted, "plan edit", document=document, if_revision=shown["revision"])
    assert edited["todos"] == [{**second, "id": "1", "title": "Now first"}, {**first, "id": "2"}]

    assert over_http(drafted, "plan revise", text="Split it")["plan"]["asked"] == "Split it"
    assert len(agent.requests) == 1
    drafted.ok("turn", "run-once", "--agent-id", "agent-2")
    assert agent.requests[-1]["planning"]["asked"] == "Split it"
    over_http(drafted, "plan approve", if_revision=over_http(drafted, "plan show")["revision"])
    assert (titles(drafted.ok("todo", "list")), untrusted(drafted)) == (["Write x", "Write y"], [])


def test_a_documents_path_stands_for_what_it_says(repo, agent):
    assert "cannot be read" in repo.fails("plan", "spec.md", "--host-command", agent.command)["message"]
    commit(repo, "my spec.md", "# Export rows\n\nAs CSV.\n")
    assert ask(repo, agent, "my spec.md")["goal_id"] == "export-rows"
    ask(repo, agent, "Also update my spec.md")
    assert ["As CSV." in agent.requests[0]["brief"], "Also update" in agent.requests[1]["brief"]] == [
        True,
        True,
    ]


def test_a_plan_adds_to_a_goal_that_has_open_work(goal, agent):
    existing = goal.add("Existing")
    agent.says(todos=[{"title": "More", "depends_on": [existing]}])
    result = ask(goal, agent, "Also do more")
    assert (result["goal_id"], result["plan"]["objective"], result["plan"]["agents"]) == (
        "g",
        "Ship it",
        ["a", "b"],
    )
    assert goal.should_run("a")["selected_todo"]["todo_id"] == existing
    goal.ok("plan", "approve")
    assert goal.show(result["todos"][0]["todo_id"])["depends_on"] == [existing]
    assert goal.ok("goal", "show")["goal"]["approve_plans"] is None


def test_an_agent_in_a_session_drafts_through_the_same_path(goal, tmp_path):
    (tmp_path / "plan.yaml").write_text("validators: [make test]\ntodos:\n- title: Mine\n")
    goal.ok("plan", "edit", "--from", tmp_path / "plan.yaml", "--agent-id", "a")
    assert (goal.should_run("a")["should_run"], needs(goal)) == (False, ["plan"])
    goal.ok("plan", "approve")
    assert (goal.should_run("a")["selected_todo"]["title"], untrusted(goal)) == ("Mine", [])
    finish(goal)
    (command, _) = goal.should_run("a")["interaction_contract"]["cli_channel"]["next_cli_actions"]
    assert shlex.split(command)[1:3] == ["plan", "edit"]
    assert goal.fails("todo", "add", "Unread", "--agent-id", "a")["code"] == "plan_needs_approval"


@pytest.mark.slow
def test_a_draft_is_shared_and_holds_the_planning_of_every_clone(goal, agent):
    other = two_clones(goal)
    ask(goal, agent, "Ship it")
    other.ok("sync")
    assert other.should_run("b")["state"] == "operator_gate"
    other.ok("plan", "edit", "--document", "todos: [Edited there]")
    goal.ok("sync")
    assert titles(goal.ok("plan", "approve")) == ["Edited there"]
    other.ok("sync")
    assert (titles(other.ok("todo", "list")), other.ok("plan", "show")["plan"]) == (["Edited there"], None)
    assert "plan" not in needs(other)


@pytest.mark.slow
def test_a_killed_plan_is_booked_and_can_be_asked_for_again(repo, agent):
    agent.says(agent.hosts.hang(), todos=TODOS)
    planning = repo.spawn("plan", "Ship it", "--host-command", agent.command, "--max-usd", "1", "--no-hooks")
    agent.hosts.hanging()
    planning.kill()
    planning.communicate()
    agent.says(todos=TODOS)
    assert titles(repo.ok("plan", "Ship it")) == ["Write x", "Write y"]
    assert spent(repo) == 1.25


@pytest.mark.parametrize(("max_usd", "caps"), [(5, [5 / 3] * 3), (3, [1.5, 1.5]), (2, [2]), (20, [5] * 3)])
def test_the_agents_share_a_small_budget_and_work_side_by_side(repo, agent, max_usd, caps):
    agent.says(todos=["One", "Two", "Three"])
    ask(repo, agent, "Ship it")
    repo.ok("plan", "approve")
    all_started = f"until [ $(wc -l < {agent.hosts.folder}/requests) -gt {len(caps)} ]; do sleep 0.05; done"
    agent.says(all_started, kind="wait")
    repo.ok("run", "--max-usd", max_usd, "--max-turns", len(caps), "--timeout", "60s")
    given = [request["turn_envelope"]["cap_usd"] for request in agent.requests[1:]]
    assert given == pytest.approx(caps, abs=0.001)


@pytest.mark.parametrize(
    "command",
    [("Do more",), ("revise", "Less"), ("edit", "--document", "todos: [A]"), ("approve",), ("reject",)],
)
def test_each_write_honours_a_dry_run_a_revision_and_a_key(drafted, agent, command):
    def everything():
        return drafted.git("for-each-ref"), len(agent.requests)

    older = drafted.ok("plan", "show")["revision"]
    read = drafted.ok("plan", "edit", "--document", "todos: [B]")["revision"]
    before = everything()
    assert drafted.ok("plan", *command, "--dry-run", "--idempotency-key", "k")["dry_run"]
    assert drafted.fails("plan", *command, "--if-revision", older, code=3)["code"] == "stale_revision"
    assert everything() == before
    assert drafted.ok("plan", *command, "--idempotency-key", "k", "--if-revision", read)["changed"]
    after = everything()
    assert not drafted.ok("plan", *command, "--idempotency-key", "k")["changed"]
    assert everything() == after
