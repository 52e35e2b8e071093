import json
import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from loopx import catalog
from loopx.errors import ConflictError
from loopx.kernel.call import Call
from loopx.session import Session
from loopx.sharing.link import longest_pause
from tests.sharing.support import AGENTS, add_many, executable, sync, titles, todos, tree
from tests.support import FULL


def finish(process):
    out, err = process.communicate(timeout=600)
    assert out, err
    return process.returncode, json.loads(out)


def holder(team, todo):
    return todos(team.bare)[todo]["claimed_by"]


def test_a_won_claim_publishes_pending_writes_and_a_lost_one_leaves_no_trace(team, pair):
    one, two, todo = pair
    one.add("Pending"), two.add("Also pending")
    assert one.ok("todo", "claim", todo, "--agent-id", "a")["revision"] == team.bare.tip == one.tip
    assert "claimed by a" in two.fails("todo", "claim", todo, "--agent-id", "b", code=3)["message"]
    assert two.show(todo)["claimed_by"] == "a" and titles(two) == ["Also pending", "Pending", "Shared"]
    assert two.git("log", "--format=%s", "loopx/state").count("Claim") == 1


def test_a_claim_that_was_only_assigned_offline_is_published_before_it_is_confirmed(team, pair):
    one, _, _ = pair
    todo = one.add("Mine", "--claimed-by", "a")
    one.ok("todo", "claim", todo, "--agent-id", "a")
    assert holder(team, todo) == "a"


def test_offline_only_one_winner_writes_fail(team, pair, tmp_path):
    one, two, todo = pair
    gate = one.ok("gate", "open", "Go?", "--blocks-agent", "b")
    assert gate["pushed"] and team.bare.tip == one.tip
    one.ok("task-lease", "acquire", todo, "--agent-id", "a")
    team.bare.path.rename(tmp_path / "gone")
    before = one.tip
    for command in ("todo claim", "todo release", "todo complete", "task-lease renew"):
        assert one.fails(*command.split(), todo, "--agent-id", "a", code=4)["code"] == "remote_unreachable"
    one.fails("quota", "spend-slot", code=4), one.fails("gate", "approve", gate["gate"]["gate_id"], code=4)
    assert one.tip == before
    one.add("Offline")
    paused = one.ok("goal", "pause")
    assert paused["pushed"] is False and "other machines go on" in paused["warnings"][0]
    (tmp_path / "gone").rename(team.bare.path)
    one.ok("sync")
    assert two.fails("todo", "claim", two.add("Next"), "--agent-id", "a")["code"] == "paused"


def test_one_gate_decision_and_one_last_slot(pair):
    one, two, _ = pair
    gate = one.ok("gate", "open", "Go?")["gate"]["gate_id"]
    one.ok("goal", "configure", "--quota-slots", "1")
    sync(two)
    one.ok("gate", "approve", gate), one.ok("quota", "spend-slot")
    assert two.fails("gate", "reject", gate, code=3)["code"] == "gate_decided"
    two.fails("quota", "spend-slot")


def test_completing_sees_a_handover_made_elsewhere(pair):
    one, two, todo = pair
    one.ok("task-lease", "acquire", todo, "--agent-id", "a")
    one.ok("task-lease", "transfer", todo, "--to", "b", "--agent-id", "a")
    assert two.ok("todo", "complete", todo, "--agent-id", "b")["todo"]["status"] == "done"


def test_a_fast_clock_does_not_take_a_live_lease(pair):
    one, two, todo = pair
    one.ok("task-lease", "acquire", todo, "--ttl", "1m", "--agent-id", "a")
    acquire = catalog.find("task-lease acquire")

    def take(minutes_ahead):
        session = Session(
            Call(project=str(two.path), agent_id="b"),
            clock=lambda: datetime.now(UTC) + timedelta(minutes=minutes_ahead),
        )
        return session.run(acquire, acquire.request_type(todo_id=todo))

    with pytest.raises(ConflictError):
        take(2)
    assert take(4)["lease"]["owner"] == "b"
    one.fails("task-lease", "renew", todo, "--agent-id", "a", code=3)


@pytest.mark.slow
def test_a_local_write_goes_on_during_a_slow_push_and_is_kept(team, server, pair):
    one, _, todo = pair
    written = []
    server.plan(
        lambda _, request: (
            request.endswith("/git-receive-pack")
            and written.append(finish(one.spawn("todo", "add", "Meanwhile"))[0])
        )
    )
    one.ok("todo", "claim", todo, "--agent-id", "a")
    assert written == [0] and titles(one) == ["Meanwhile", "Shared"] and one.show(todo)["claimed_by"] == "a"


@pytest.mark.slow
def test_racing_claims_in_eight_clones_have_one_winner(team):
    add_many(team.first, [f"Prize {n}" for n in range(20 if FULL else 1)])
    sync(team.first)
    clones = [team.join(agent) for agent in AGENTS]
    for todo in todos(team.first):
        racers = [
            c.spawn("todo", "claim", todo, "--agent-id", a) for c, a in zip(clones, AGENTS, strict=True)
        ]
        ends = list(map(finish, racers))
        assert sorted(code for code, _ in ends) == [0, *[3] * 7], ends
        winner = holder(team, todo)
        assert ends[AGENTS.index(winner)][0] == 0
        assert all(winner in answer["error"]["message"] for code, answer in ends if code)


@pytest.mark.slow
@pytest.mark.parametrize("over", ["file", "http"])
def test_four_clones_of_two_agents_drain_the_todos_within_the_allowance(team, request, over):
    if over == "http":
        request.getfixturevalue("server")
    size, one = 200 if FULL else 4, team.first
    add_many(one, [f"Task {n}" for n in range(size)])
    one.ok("goal", "configure", "--quota-slots", size + 1)
    clones = [team.join(f"clone{n}") for n in range(4)]

    def work(number):
        def run(*args):
            return finish(clones[number // 2].spawn(*args, "--agent-id", AGENTS[number]))

        done = []
        while todo := run("todo", "claim", "--next")[1]["todo"]:
            code, answer = run("todo", "complete", todo["todo_id"])
            assert code == 0 and answer["changed"] and run("quota", "spend-slot")[0] == 0, answer
            done.append(todo["todo_id"])
        return done

    with ThreadPoolExecutor(8) as pool:
        done = Counter(todo for each in pool.map(work, range(8)) for todo in each)
    assert done == dict.fromkeys(todos(one), 1)
    last = [clone.spawn("quota", "spend-slot") for clone in clones]
    assert sorted(finish(each)[0] for each in last) == [0, 1, 1, 1]
    sync(one, *clones)
    assert len({tree(each) for each in (one, team.bare, *clones)}) == 1
    assert {todo["status"] for todo in todos(one).values()} == {"done"}
    assert one.should_run("a")["quota"]["spent_slots"] == size + 1
    team.bare.git("fsck", "--strict")


@pytest.mark.slow
def test_a_push_whose_answer_is_lost_is_settled_by_looking(team, server, pair, monkeypatch):
    one, _, _ = pair
    monkeypatch.setenv("LOOPX_REMOTE_TIMEOUT", "3s")
    for spent, fault in enumerate(("after", "hang"), 1):
        server.plan(lambda _, request, fault=fault: request.endswith("/git-receive-pack") and fault)
        assert one.ok("quota", "spend-slot")["revision"] == team.bare.tip
        assert sum(each.endswith("/git-receive-pack") for each in server.requests) == 1
        assert one.should_run("a")["quota"]["spent_slots"] == spent


def interrupted(team, one, two, interrupt, command):
    """Run a claim or a sync through `interrupt`, with writes waiting on both sides, and check the ruins."""
    todo = two.add("Prize")
    sync(two)
    mine = one.add("Pending")
    claiming = command == "claim"
    code = interrupt(("todo", "claim", todo, "--agent-id", "a") if claiming else ("sync",))
    believed = todos(one).get(todo, {}).get("claimed_by")
    rival = two.run("todo", "claim", todo, "--agent-id", "b").code
    sync(one, two)
    winner = holder(team, todo)
    assert winner == ("b" if rival == 0 else "a") and believed in (None, winner)
    assert not (claiming and code == 0 and rival == 0)
    assert mine in todos(two) and tree(one) == tree(two)
    return code


@pytest.mark.slow
@pytest.mark.parametrize("command", ["claim", "sync"] if FULL else ["claim"])
@pytest.mark.parametrize("lasting", [False, True])
def test_cutting_the_connection_at_each_step_loses_nothing(team, server, pair, command, lasting):
    one, two, _ = pair
    two.git("remote", "set-url", "origin", team.bare.path)
    two.ok("remote", "set", "origin")
    step, reached = 0, True
    while reached:
        for when in ("before", "after") if FULL else ("after",):

            def cut(args, step=step, when=when):
                nonlocal reached
                server.plan(lambda n, _: when if n == step else lasting and n > step and "before")
                code, reached = one.run(*args).code, len(server.requests) > step
                server.plan(None)
                return code

            assert interrupted(team, one, two, cut, command) in ((0, 4) if reached else (0,))
        step += 1
    assert step > 4


@pytest.mark.slow
@pytest.mark.parametrize("command", ["claim", "sync"] if FULL else ["claim"])
def test_killing_the_client_after_each_git_command_loses_nothing(team, pair, tmp_path, command):
    one, two, _ = pair
    calls = tmp_path / "calls"
    counted = "*" if FULL else "*' fetch '*|*' push '*|*' fast-import '*|*' update-ref '*"
    executable(
        tmp_path / "bin/git",
        f"""PATH='{os.environ["PATH"]}'; '{shutil.which("git")}' "$@"; code=$?
case " $* " in {counted}) echo >> '{calls}'; [ $(wc -l < '{calls}') -eq $STEP ] && kill -9 $PPID;; esac
exit $code""",
    )
    for step in range(1, 100):

        def kill(args, step=step):
            calls.write_text("")
            env = {**os.environ, "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "STEP": str(step)}
            process = one.spawn(*args, env=env)
            process.communicate(timeout=60)
            return process.returncode

        if interrupted(team, one, two, kill, command) == 0:
            break
    assert 4 < step < 99
    one.git("fsck", "--strict")


def test_a_lock_left_by_a_killed_fetch_is_cleared(pair):
    one, two, todo = pair
    one.add("News"), sync(one)
    lock = two.path / ".git/refs/remotes/origin/loopx/state.lock"
    lock.parent.mkdir(parents=True, exist_ok=True)
    lock.touch()
    os.utime(lock, (0, 0))
    two.ok("todo", "claim", todo, "--agent-id", "b")


def test_pausing_what_looks_paused_here_stops_a_goal_resumed_elsewhere(pair):
    one, two, todo = pair
    one.ok("goal", "pause")
    sync(two)
    two.ok("goal", "resume"), sync(two)
    assert one.ok("goal", "pause")["changed"]
    assert two.fails("todo", "claim", todo, "--agent-id", "a")["code"] == "paused"


def test_a_loser_backs_off_at_first_and_presses_once_it_has_waited_long():
    assert [longest_pause(losses, 0.2, 10) for losses in (1, 2, 20)] == [0.1, 0.25, 8]
    assert longest_pause(20, 0.2, 31) == 0.2
