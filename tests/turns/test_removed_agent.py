"""An agent that is removed from its goal while a run is using it."""

import pytest

from tests.turns.support import landed, response

OWN_NAME = "echo ok > $LOOPX_AGENT_ID.txt"


def remove_b_when_it_hangs(goal, hosts, *flags):
    running = goal.spawn("run", "--until-idle", *flags)
    hosts.hanging()
    goal.ok("agent", "remove", "b")
    hosts.release()
    return response(running)


@pytest.mark.slow
@pytest.mark.parametrize("during", ["turn", "validation"])
def test_the_others_go_on_and_take_its_todo(goal, hosts, during):
    hang = f"[ ! -e b.txt ] || {{ {hosts.hang()}; }}"
    validator, script = "true", f"{OWN_NAME}; {hang}"
    if during == "validation":
        (hosts.folder / "check.sh").write_text(hang)
        validator, script = f"sh {hosts.folder}/check.sh", OWN_NAME
    todo = goal.add("Only", "--validate", validator)
    goal.ok("todo", "claim", todo, "--agent-id", "b")

    assert remove_b_when_it_hangs(goal, hosts, "--host-command", hosts(script))["stopped_by"] == "idle"
    assert goal.show(todo)["status"] == "done"
    assert landed(goal) == ["Only"]


def test_a_run_with_no_agent_left_ends(goal, hosts):
    goal.add("Only", "--validate", "true")
    ended = remove_b_when_it_hangs(goal, hosts, "--agent", "b", "--host-command", hosts(hosts.hang()))
    assert ended["error"]["code"] == "run_failing"
