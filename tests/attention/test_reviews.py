from tests.attention.support import gate, plant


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
