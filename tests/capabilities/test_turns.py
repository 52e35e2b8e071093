"""The agent context and the capabilities, as turns carry them."""

import json
import random
import shlex
import sys

import pytest

from loopx.capabilities.agent_context import size

HOST = """\
import json, os, sys
request = json.load(sys.stdin)
with open(sys.argv[1], "a") as log:
    print(json.dumps(request), file=log)
with open(f"work-{os.getpid()}.txt", "w") as work:
    work.write("done")
children = [child["child_id"] for child in request["children"]]
answered = children[1:] + ["uninvited"] * bool(children)
receipts = [{"child_id": each, "status": "completed", "summary": "Looked"} for each in answered]
print(json.dumps({"result_kind": "validated_completion", "summary": "Done", "child_receipts": receipts}))
"""


class Host:
    """Leaves out the first child's receipt, and adds one for a child that it was not given."""

    def __init__(self, folder):
        self.log = folder / "requests.jsonl"
        (folder / "host.py").write_text(HOST)
        self.flags = "--host-command", shlex.join([sys.executable, str(folder / "host.py"), str(self.log)])

    @property
    def requests(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


@pytest.fixture
def host(goal, tmp_path):
    goal.ok("goal", "configure", "--validate", "true")
    return Host(tmp_path)


def plans(project):
    """The next turn with the context on, and with it off."""
    found = []
    for flag in ("--spawn-allowed", "--no-spawn-allowed"):
        project.ok("goal", "configure", flag)
        found.append(project.ok("turn", "plan", "--agent-id", "a"))
    return found


def test_a_crowded_envelope_fits_and_keeps_its_route(team, tmp_path):
    globs = [f"packages/service-{n:02}/src/components/**" for n in range(16)]
    whole = team.add("Whole", *(part for glob in globs for part in ("--write-scope", glob)))
    team.ok("gate", "open", "May we publish?", "--blocks", team.add("Publish"))
    for glob in globs[:4]:
        team.add(f"Part {glob}", "--parent", whole, "--write-scope", glob)
    team.ok("goal", "configure", "--max-children", "4")
    assert len(team.ok("agent-context", "--phase", "before_delegate", "--agent-id", "a")["children"]) == 4
    on, off = plans(team)
    envelope = on["turn_envelope"]
    assert on["route"] == off["route"] == "ready_for_host" and size(envelope) <= 8192
    assert (envelope["agent_context"]["phase"], off["turn_envelope"]["agent_context"]) == (
        "before_plan",
        None,
    )
    assert envelope["boundary"]["write_scopes"] == globs

    file = tmp_path / "envelope.json"
    file.write_text(json.dumps(envelope))
    team.ok("turn", "verify", file)
    file.write_text(json.dumps(envelope).replace("guidance_only", "full"))
    assert team.fails("turn", "verify", file)["code"] == "envelope_altered"


@pytest.mark.slow
def test_around_the_limit_the_context_changes_neither_fit_nor_route(team):
    todo, dice, whole = team.add("Only", "--description", "x"), random.Random(11), set()
    room = 8192 - size(plans(team)[0]["turn_envelope"])
    for extra in (0, 1, 2, *(dice.randint(-300, 1200) for _ in range(12))):
        letter = dice.choice("xé漢") if extra > 2 else "x"
        team.ok("todo", "update", todo, "--description", letter * ((room + extra) // len(letter.encode())))
        on, off = plans(team)
        assert on["route"] == off["route"] == "ready_for_host"
        assert on["turn_envelope"]["action"] == off["turn_envelope"]["action"]
        assert max(size(on["turn_envelope"]), size(off["turn_envelope"])) <= 8192
        whole.add("contributions" in on["turn_envelope"]["agent_context"])
    assert whole == {True, False}  # the cases fell on both sides of the limit


def test_a_turn_with_children_shows_all_three_phases_and_replays_them(team, host):
    whole = team.add("Whole")
    parts = [team.add(f"Part {n}", "--parent", whole) for n in range(4)]
    turn = ("turn", "run-once", "--agent-id", "a", "--idempotency-key", "once", *host.flags)
    first = team.ok(*turn)
    [request] = host.requests
    contexts = request["turn_envelope"]["agent_context"], request["agent_context"], first["agent_context"]
    assert [each["phase"] for each in contexts] == ["before_plan", "before_delegate", "after_delegate_result"]
    assert [child["child_id"] for child in request["children"]] == parts[:3]
    facts = first["agent_context"]["contributions"][0]["facts"]
    assert (facts["completed_count"], facts["missing_count"], facts["surplus_count"]) == (2, 1, 1)
    noted = team.show(parts[1])
    assert (noted["status"], noted["notes"][0]["text"]) == ("open", "Child agent completed: Looked")

    team.ok("goal", "configure", "--no-spawn-allowed")
    before, again = team.tip, team.ok(*turn)
    assert again["replayed"] and again["agent_context"] == first["agent_context"]
    assert again["child_receipts"] == first["child_receipts"]
    assert (len(host.requests), team.should_run("a")["quota"]["spent_slots"], team.tip) == (1, 1, before)


def test_a_single_todo_gets_the_planning_context_and_no_children(team, host):
    team.add("Only")
    result = team.ok("turn", "run-once", "--agent-id", "a", *host.flags)
    [request] = host.requests
    assert request["turn_envelope"]["agent_context"]["phase"] == "before_plan"
    assert (request["children"], request["agent_context"], result["agent_context"]) == ([], None, None)


def test_the_run_loop_polls_and_takes_a_due_reply_first(goal, host):
    goal.add("Ordinary", "--priority", "P0")
    goal.ok("capability", "enable", "operator_inbox")
    inbox = goal.path / ".git" / "loopx" / "inbox" / "g"
    inbox.mkdir(parents=True)
    (inbox / "1.txt").write_text("How far along are you?")
    handling = f"rm -f {inbox}/1.txt; {host.flags[1]}"
    goal.ok("run", "--agent", "a", "--until-idle", "--host-command", handling)
    titles = [each["turn_envelope"]["task"]["title"] for each in host.requests]
    assert titles == ["Reply to the waiting messages", "Ordinary"]
