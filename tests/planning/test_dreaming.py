from loopx.kernel.call import Call
from loopx.model.run import Run
from loopx.planning.suggestions import derive
from loopx.session import Session


def queue(project, *flags):
    return [(each["status"], each["title"]) for each in project.ok("dreaming", "list", *flags)["suggestions"]]


def test_a_suggestion_is_advice_until_an_operator_promotes_it(goal):
    before = goal.tip
    added = goal.ok("dreaming", "add", "Try a cache", "--agent-id", "a")
    [card] = added["suggestions"]
    assert goal.ok("todo", "list")["todos"] == []
    assert goal.fails("todo", "claim", card["todo_id"], "--agent-id", "a")["code"] == "todo_not_found"
    assert (goal.tip, goal.should_run("a")["selected_todo"]) == (before, None)
    assert queue(goal) == [("open", "Try a cache")]
    assert goal.ok("dreaming", "add", "try a cache")["changed"] is False
    name = card["suggestion_id"]
    assert goal.fails("dreaming", "promote", name, "--agent-id", "a")["code"] == "operator_only"
    assert goal.fails("dreaming", "reject", name, "--agent-id", "b")["code"] == "operator_only"
    assert goal.ok("dreaming", "promote", name, "--dry-run")["would_change"] and goal.tip == before

    assert f"promoted to {card['todo_id']}" in goal.run("dreaming", "promote", name[:10]).out
    decision = goal.should_run("a")
    assert (decision["selected_todo"]["title"], decision["quota"]["spent_slots"]) == ("Try a cache", 0)
    assert (queue(goal), queue(goal, "--all")) == ([], [("promoted", "Try a cache")])
    assert goal.ok("dreaming", "promote", name)["changed"] is False


def test_a_pass_ranks_what_history_suggests_and_never_repeats_itself(goal):
    shaky, idle = goal.add("Port the parser"), goal.add("Polish")
    for _ in range(3):
        goal.ok("refresh-state", "--classification", "validation_failed", "--todo-id", shaky)
        goal.ok("refresh-state", "--delivery-outcome", "surface_only", "--todo-id", idle)
    goal.ok("refresh-state", "--next-action", "Polish.", "--agent-id", "a")
    goal.ok("refresh-state", "--next-action", "Measure the start-up time", "--agent-id", "b")
    goal.ok("reward", "--lesson-summary", "Keep commits small")
    before = goal.tip
    assert len(goal.ok("dreaming", "run", "--dry-run")["suggestions"]) == 4 and queue(goal) == []
    found = goal.ok("dreaming", "run", "--agent-id", "a")["suggestions"]
    assert [(each["kind"], each["title"], len(each["evidence"])) for each in found] == [
        ("dreaming_exploration_proposal", "Find out why this keeps failing: Port the parser", 3),
        ("dreaming_memory_consolidation", "Add this lesson to STATE.md: Keep commits small", 1),
        ("dreaming_exploration_proposal", "Measure the start-up time", 1),
        ("dreaming_archive_suggestion", "Narrow or cancel work that does not move: Polish", 3),
    ]
    assert (goal.ok("dreaming", "list")["suggestions"], goal.tip) == (found, before)
    goal.ok("dreaming", "promote", found[0]["suggestion_id"])
    goal.ok("dreaming", "reject", found[1]["suggestion_id"])
    assert goal.ok("dreaming", "run")["suggestions"] == []
    assert [status for status, _ in queue(goal, "--all")] == ["open", "open", "promoted", "rejected"]


def test_a_file_that_turns_keep_editing_earns_a_refactor_warning(goal):
    turn = {"turn_id": "t", "host": "h", "cost_usd": 0, "flagged": ("Makefile",)}
    runs = [
        Run(goal_id="g", run_id=f"r{n}", created_at="", classification="wait", turn=turn) for n in range(3)
    ]
    state = Session(Call(project=str(goal.path))).context().state
    assert [(each.kind, each.about) for each in derive(state, "g", runs)] == [
        ("refactor_warning", "Makefile")
    ]
    assert derive(state, "g", runs[:2]) == []


def test_promotion_takes_only_the_todo_that_was_shown(goal):
    name = goal.ok("dreaming", "add", "Tidy up")["suggestions"][0]["suggestion_id"]
    goal.ok("goal", "configure", "--quota-slots", "9999", "--propose", name, "--agent-id", "a")
    before = goal.tip
    assert (goal.fails("dreaming", "promote", name)["code"], goal.tip) == ("not_a_suggestion", before)
    assert name in goal.ok("dreaming", "list")["warnings"][0]


def test_an_agent_can_propose_a_capability(goal):
    goal.ok("capability", "enable", "pr_watch", "--agent-id", "a", "--propose", "watch")
    assert not goal.ok("capability", "show", "pr_watch")["capability"]["enabled"]
    goal.ok("proposal", "accept", "watch")
    assert goal.ok("capability", "show", "pr_watch")["capability"]["enabled"]
