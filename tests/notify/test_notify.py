import io
import json
import re
import stat
import threading
from urllib.parse import urlsplit

import pytest

from tests.notify.support import SECRET, ask
from tests.turns.support import GOOD, wait_for


@pytest.fixture
def told(goal, hook):
    goal.ok("notify", "add", hook.url)
    return goal


def test_a_gate_is_sent_once_with_its_options_and_a_link(told, hook):
    gate = ask(told, "Which format?", "--option", "CSV", "--option", "TSV")
    for _ in range(2):
        told.ok("notify", "send")
    [body] = hook.received
    assert body["title"] == "LoopX: project/g"
    *lines, link = body["message"].splitlines()
    command = f"At a terminal: loopx gate approve {gate} --answer TEXT"
    assert lines == ["Which format?", "1. CSV", "2. TSV", "", command]
    assert link.startswith("http://127.0.0.1:8765/")
    assert "token" not in link


def test_a_reopened_gate_is_new_and_a_deferred_one_is_not(told, hook):
    gate = ask(told, "Ship?")
    told.ok("notify", "send")
    told.ok("gate", "defer", gate)
    told.ok("notify", "send")
    assert len(hook.received) == 1
    told.ok("gate", "approve", gate)
    told.ok("gate", "reopen", gate)
    told.ok("notify", "send")
    assert len(hook.received) == 2


def test_what_waits_already_is_sent_unless_asked_otherwise(goal, hook):
    ask(goal, "Old?")
    goal.ok("notify", "add", hook.url, "--new-only")
    goal.ok("notify", "add", hook.url + "&x=1")
    ask(goal, "New?")
    goal.ok("notify", "send")
    assert sorted(text.split()[0] for text in hook.texts) == ["New?", "New?", "Old?"]


def test_a_destination_for_one_goal_hears_of_no_other(goal, hook):
    goal.ok("bootstrap", "--goal-id", "h", "--objective", "More", "--agent", "a", "--no-hooks")
    goal.ok("notify", "add", hook.url, "--goal-id", "h")
    ask(goal, "For g?", "--goal-id", "g")
    ask(goal, "For h?", "--goal-id", "h")
    goal.ok("notify", "send")
    assert [text.splitlines()[0] for text in hook.texts] == ["For h?"]


def test_a_flood_comes_as_lists_that_name_each_need_once(told, hook, tmp_path):
    tasks = tmp_path / "tasks.jsonl"
    tasks.write_text("".join(json.dumps({"title": f"Chore {n}", "role": "user"}) + "\n" for n in range(30)))
    told.ok("todo", "add", "--from", tasks)
    ask(told, "Ship?", "--blocks-agent", "a")
    told.ok("notify", "send")
    told.ok("notify", "send")
    assert len(hook.received) == 3
    assert sorted(map(int, re.findall(r"Chore (\d+)", "".join(hook.texts)))) == list(range(30))


def test_what_is_sent_is_public_and_pings_nobody(told, hook):
    ask(told, "Tell Bluebird? @everyone <!channel> <@U1> [docs](http://example.com) dev@example.com")
    told.ok("boundary", "add-term", "Bluebird")
    told.ok("notify", "send")
    sent = json.dumps(hook.received, ensure_ascii=False)
    for active in ("Bluebird", "@everyone", "<!channel>", "<@U1>", "](http"):
        assert active not in sent
    assert "@everyone <!channel> <@U1> [docs](http://example.com) dev@example.com" in sent.replace(
        "\u200b", ""
    )


def test_the_url_is_private_and_never_shown(goal, hook, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"\ufeff{hook.url}\r\n"))
    hook.failures_left = 99
    ask(goal, "Ship?")
    tip = goal.tip
    commands = [("add", "-"), ("add", hook.url), ("test",), ("send",), ("list",), ("add", f"nope://{SECRET}")]
    for command in commands:
        for form in ("text", "json")[: 1 + (command[-1] != "-")]:
            ran = goal.run("notify", *command, "--format", form)
            assert SECRET not in ran.out + ran.err
    assert goal.tip == tip
    holders = [
        path for path in goal.path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ]
    assert [stat.S_IMODE(path.stat().st_mode) for path in holders] == [0o600]
    assert stat.S_IMODE(holders[0].parent.stat().st_mode) == 0o700
    [row] = goal.ok("notify", "list")["destinations"]
    assert "503" in row["error"]
    goal.ok("notify", "remove", row["destination_id"])
    assert not holders[0].exists()
    assert goal.fails("notify", "test")["code"] == "destination_not_found"


@pytest.mark.parametrize("url", ["hello", "nope://x", "json://", "json://127.0.0.1/a json://127.0.0.1/b"])
def test_a_url_that_nothing_takes_is_refused(goal, url):
    assert goal.fails("notify", "add", url, code=2)["code"] == "invalid_value"
    assert goal.ok("notify", "list")["destinations"] == []


def test_it_is_an_operators_act(told, hook):
    for command in (("add", hook.url), ("list",), ("remove",), ("test",), ("send",)):
        assert told.fails("notify", *command, "--agent-id", "a")["code"] == "operator_only"
    told.ok("notify", "test")
    assert hook.texts[0].startswith("This is a test.")


def test_a_run_sends_the_question_that_it_ends_on(told, hook, hosts):
    told.add("Choose")
    host = hosts(kind="user_action_required", question="Which database?")
    for _ in range(2):
        told.ok("run", "--host-command", host, "--until-idle")
    assert ["Which database?" in text for text in hook.texts] == [True]


def test_a_run_tries_a_failed_delivery_again(told, hook, hosts):
    hook.failures_left = 2
    ask(told, "Ship?", "--blocks-agent", "b")
    told.add("Write x", "--validate", "grep -q ok x.txt")
    threading.Thread(target=lambda: (wait_for(lambda: hook.received), hosts.release()), daemon=True).start()
    ran = told.run("run", "--host-command", hosts(f"{hosts.hang()}; {GOOD}"), "--until-idle")
    assert (ran.code, ran.out.count("Could not notify JSON"), len(hook.received)) == (0, 1, 1)
    assert told.ok("notify", "list")["destinations"][0]["error"] is None


@pytest.mark.slow
def test_work_lands_while_a_service_does_not_answer(told, hook, hosts):
    hook.may_answer.clear()
    ask(told, "Ship?", "--blocks-agent", "b")
    todo = told.add("Write x", "--validate", "grep -q ok x.txt")
    with told.spawn("run", "--host-command", hosts(GOOD), "--until-idle") as run:
        wait_for(lambda: hook.asked.is_set() and told.show(todo)["status"] == "done")
        assert hook.received == []
        hook.may_answer.set()
        assert json.loads(run.communicate(timeout=60)[0])["completed_count"] == 1


@pytest.mark.slow
def test_a_server_sends_too_and_a_run_beside_it_makes_no_double(told, hook, hosts):
    ask(told, "First?", "--blocks-agent", "a")
    with told.spawn("serve", "--port", "0") as server:
        try:
            link = urlsplit(server.stdout.readline())
            wait_for(lambda: hook.received)
            ask(told, "Second?", "--blocks-agent", "b")
            told.ok("run", "--host-command", hosts(), "--until-idle")
        finally:
            server.terminate()
            server.communicate(timeout=60)
    assert [text.split()[0] for text in hook.texts] == ["First?", "Second?"]
    assert all(f"http://{link.netloc}/" in text and "token" not in text for text in hook.texts)
