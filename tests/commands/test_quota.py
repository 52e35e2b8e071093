import time


def test_slots_run_out_and_a_void_gives_them_back(goal):
    goal.add("x")
    goal.ok("goal", "configure", "--quota-slots", 4, "--quota-compute", 0.5)
    goal.ok("quota", "spend-slot", "--slots", 2, "--agent-id", "a", "--cost-usd", 1)
    answer = goal.should_run("a")
    assert (answer["state"], answer["quota"]["allowed_slots"], answer["quota"]["spent_slots"]) == (
        "throttled",
        2,
        2,
    )
    assert goal.run("quota", "should-run", "--exit-code").code == 1
    tip = goal.tip
    assert goal.fails("quota", "spend-slot")["code"] == "quota_exhausted"
    assert goal.fails("quota", "void-slot", "--agent-id", "b")["code"] == "spend_not_found"
    assert goal.tip == tip
    quota = goal.ok("quota", "void-slot")["quota"]
    assert (quota["spent_slots"], quota["spent_usd"]) == (0, 1)
    assert goal.fails("quota", "void-slot")["code"] == "spend_not_found"


def test_money_is_recorded_even_when_the_slot_is_refused_and_only_once(goal):
    goal.ok("goal", "configure", "--quota-slots", 0)
    for _ in range(2):
        goal.fails("quota", "spend-slot", "--cost-usd", 2.5, "--idempotency-key", "turn-1")
    quota = goal.should_run("a")["quota"]
    assert (quota["spent_slots"], quota["spent_usd"]) == (0, 2.5)


def test_the_money_limit_throttles(goal):
    goal.add("x")
    goal.ok("goal", "configure", "--quota-usd", 0.3)
    for _ in range(3):
        assert goal.should_run("a")["should_run"]
        goal.ok("quota", "spend-slot", "--cost-usd", 0.1)
    assert goal.should_run("a")["state"] == "throttled"


def test_the_window_slides(goal):
    goal.ok("goal", "configure", "--quota-slots", 1, "--quota-window", "0.05s")
    goal.ok("quota", "spend-slot")
    time.sleep(0.06)
    assert goal.should_run("a")["quota"]["spent_slots"] == 0


def test_a_pause_or_zero_compute_stops_work(goal):
    goal.add("x")
    goal.ok("goal", "pause", "--reason", "holiday")
    assert (goal.should_run("a")["state"], goal.ok("todo", "list", "--ready")["todos"]) == ("paused", [])
    goal.ok("goal", "resume")
    assert goal.ok("quota", "plan")["next_automatic_turn"] == "g"
    goal.ok("goal", "configure", "--quota-compute", 0)
    assert goal.ok("quota", "plan")["groups"] == {"paused": ["g"]}


def test_terminal_is_derived(goal):
    assert goal.should_run("a")["effective_action"] == "replan_required"
    one, two = (goal.add(title, "--claimed-by", "a") for title in "12")
    goal.ok("todo", "complete", one, "--agent-id", "a", "--no-follow-up")
    assert goal.should_run("a")["state"] == "eligible"
    goal.ok("todo", "complete", two, "--agent-id", "a")
    answer = goal.should_run("a")
    assert (answer["state"], answer["scheduler_hint"]["action"]) == ("terminal", "stop")
    goal.ok("todo", "complete", goal.add("afterthought"))
    assert goal.should_run("a")["state"] == "eligible"


def test_turns_without_an_outcome_lead_to_focus_wait_until_the_state_changes(goal):
    goal.add("x")
    for _ in range(3):
        assert goal.should_run("a")["should_run"]
        goal.ok("refresh-state", "--agent-id", "a", "--delivery-outcome", "surface_only")
    assert (goal.should_run("a")["state"], goal.should_run("b")["state"]) == ("focus_wait", "eligible")
    goal.add("a new idea")
    assert goal.should_run("a")["should_run"]


def test_the_wait_doubles_while_nothing_changes(goal):
    goal.ok("gate", "open", "Well?")
    now = time.time()
    waits = []
    for minutes in (1, 31, 95, 600):
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now + minutes * 60))
        waits.append(goal.should_run("a", "--at", when)["scheduler_hint"]["interval_seconds"] // 60)
    assert waits == [30, 60, 120, 120]


def stale(goal):
    return goal.ok("status")["attention_queue"]["items"][0]["stale_latest_run_warning"]


def test_the_latest_run_goes_stale_after_a_real_change_and_not_after_a_claim(goal, monkeypatch):
    todo = goal.add("x")
    goal.ok("refresh-state")
    goal.ok("task-lease", "acquire", todo, "--agent-id", "a")
    goal.ok("quota", "spend-slot")
    goal.ok("reward", "--reward", "positive")
    assert stale(goal) is None
    monkeypatch.setenv("GIT_EDITOR", "echo 'A new belief.' >>")
    goal.ok("edit")
    assert stale(goal)["kind"] == "stale_latest_run_projection"
    goal.ok("refresh-state")
    assert stale(goal) is None
    goal.add("y")
    assert stale(goal)


def test_a_reward_overlays_a_run_and_leaves_its_file_alone(goal):
    run = goal.ok("refresh-state", "--summary", "Did it", "--next-action", "Test it")["run"]["run_id"]
    before = goal.read(goal.file_of(run))
    goal.ok("reward", "--reward", "positive", "--reason-summary", "good")
    judged = goal.ok("history")["runs"][1]
    assert (judged["run_id"], judged["human_reward"]["reward"]) == (run, "positive")
    assert goal.read(goal.file_of(run)) == before


def test_a_run_can_hand_the_goal_to_a_person(goal):
    goal.add("x")
    assert goal.ok("status")["attention_queue"]["items"][0]["waiting_on"] == "agent"
    goal.ok("refresh-state", "--classification", "blocked_by_safety", "--agent-id", "a")
    item = goal.ok("status")["attention_queue"]["items"][0]
    assert (item["waiting_on"], item["severity"]) == ("user_or_controller", "high")


def test_a_private_source_is_stored_as_a_hash_and_rank_says_which_wins(goal):
    goal.ok("authority", "add", "README.md")
    goal.ok(
        "authority",
        "add",
        "spec",
        "--rank",
        0,
        "--ref",
        "https://example.com/x",
        "--boundary",
        "local_private",
    )
    assert [each["source_id"] for each in goal.ok("authority", "list")["sources"]] == ["spec", "README.md"]
    assert "example.com" not in goal.read("goals/g/goal.yaml")


def test_removing_an_agent_releases_its_claims(goal):
    todo = goal.add("x", "--claimed-by", "a")
    goal.ok("agent", "remove", "a")
    assert goal.show(todo)["claimed_by"] is None
    assert goal.fails("quota", "should-run", "--agent-id", "a")["code"] == "agent_not_registered"
