import asyncio
import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import jsonschema
import pytest

from loopx import local, session, wire
from loopx.kernel.operation import spelling
from loopx.mcp import command, tools
from tests.support import LOOPX, Project

mcp = pytest.importorskip("mcp")


def over_stdio(project, talk, *flags):
    async def main():
        launch = mcp.StdioServerParameters(
            command=sys.executable, args=[*LOOPX[1:], "mcp", *flags], cwd=project.path, env=dict(os.environ)
        )
        async with mcp.Client(launch) as client:
            return await talk(client)

    return asyncio.run(main())


def caller(project, **defaults):
    door = tools.Door(project=str(project.path), **defaults)
    return lambda tool, **arguments: door.call(tool, arguments)


@pytest.mark.slow
def test_the_real_client_drives_a_goal_from_start_to_terminal(goal):
    async def talk(client):
        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert json.loads(result.content[0].text) == result.structured_content
            assert result.is_error != result.structured_content["ok"]
            return result.structured_content

        assert (await call("quota_should_run"))["effective_action"] == "replan_required"
        await asyncio.gather(*(call("todo_add", title=f"Step {n}") for n in range(3)))
        gate = (await call("gate_open", question="Go ahead?"))["gate"]["gate_id"]
        assert (await call("quota_should_run"))["state"] == "operator_gate"
        assert (await call("gate_approve", gate_id=gate))["error"]["code"] == "unknown_tool"
        goal.ok("gate", "approve", gate)
        while (decision := await call("quota_should_run"))["should_run"]:
            todo = decision["selected_todo"]["todo_id"]
            await call("task_lease_acquire", todo_id=todo)
            refused = await call("todo_claim", todo_id=todo, agent_id="b")
            assert refused["error"]["hint"]
            last = (await call("todo_list"))["matched_count"] == 1
            assert (await call("todo_complete", todo_id=todo, evidence="Ran it", no_follow_up=last))["ok"]
            await call("refresh_state", summary="Done")
            await call("quota_spend_slot", todo_id=todo)
        schema = await client.read_resource("loopx://schema/quota_should_run")
        jsonschema.validate(decision, json.loads(schema.contents[0].text)["outputSchema"])
        return decision, await client.list_tools()

    decision, listed = over_stdio(goal, talk, "--agent-id", "a")
    assert (decision["state"], decision["quota"]["spent_slots"]) == ("terminal", 3)
    assert len(json.dumps(listed.model_dump(by_alias=True, exclude_none=True))) <= 10_000
    assert [tool.name for tool in listed.tools] == list(tools.COMMANDS)


def as_command(tool, arguments):
    operation = tools.operation(tool)
    words = operation.name.split()
    for name, value in arguments.items():
        declared = wire.parameters(operation)[name]
        flag = [] if declared.metadata.get("positional") else [spelling(declared)]
        for each in value if isinstance(value, list) else [value]:
            words += flag if each is True else [*flag, each]
    return words


@pytest.mark.slow
def test_every_tool_gives_what_its_command_gives(goal, tmp_path, monkeypatch):
    class Frozen(datetime):
        now = classmethod(lambda cls, zone, moment=datetime.now(UTC): moment)  # noqa: B008

    one, two, watch = goal.add("One"), goal.add("Two"), goal.add("Watch", "--cadence", "1h")
    twin = Project(shutil.copytree(goal.path, tmp_path / "twin" / goal.path.name))
    monkeypatch.setattr(session, "datetime", Frozen)
    monkeypatch.setattr(local, "clone_id", lambda repo: "same")  # a copy would get an id of its own
    monkeypatch.setattr(local, "known_clone_id", lambda repo: "same")
    call = caller(twin)
    script = [
        ("todo_add", {"title": "Three", "priority": "P0", "depends_on": [one], "labels": ["x", "y"]}),
        ("todo_update", {"todo_id": one, "note": "Seen"}),
        ("todo_claim", {"todo_id": one}),
        ("todo_claim", {"todo_id": one, "agent_id": "b"}),
        ("todo_release", {"todo_id": one}),
        ("todo_block", {"todo_id": two, "reason": "No disk"}),
        ("todo_reopen", {"todo_id": two}),
        ("todo_poll", {"todo_id": watch, "result_hash": "h"}),
        *((f"task_lease_{verb}", {"todo_id": one}) for verb in ("acquire", "renew", "release")),
        ("todo_claim", {"next": True}),
        ("todo_complete", {"todo_id": one, "evidence": "Ran it", "next": "Four"}),
        ("gate_open", {"question": "Which?", "blocks": [two], "options": ["l", "r"]}),
        ("refresh_state", {"summary": "Did one"}),
        ("quota_spend_slot", {"tokens": 5, "cost_usd": 0.5}),
        ("todo_show", {"todo_id": "nothing"}),
        ("todo_show", {"todo_id": one}),
        ("todo_list", {"ready": True, "limit": 1}),
        ("remember", {"text": "Three needs the disk"}),
        ("search", {"text": "disk"}),
        ("brief", {"todo_id": two}),
        ("agent_context", {"phase": "before_plan"}),
        *((tool, {}) for tool in ("status", "agent_onboard", "quota_should_run", "gate_list", "work_list")),
        *((f"global_{inbox}", {}) for inbox in ("summary", "gates", "todos", "risks")),
    ]
    assert {tool for tool, _ in script} == set(tools.COMMANDS)
    for step, (tool, given) in enumerate(script):
        # A key fixes the ids that a write makes.
        key = {"idempotency_key": f"k{step}"} if tools.operation(tool).access == "write" else {}
        arguments = {"agent_id": "a", **given, **key}
        printed = goal.run("--format", "json", *as_command(tool, arguments)).json
        answered = json.loads(json.dumps(call(tool, **arguments)))
        # A commit id depends on the second in which it was made.
        assert {**answered, "revision": None} == {**printed, "revision": None}, tool
        if answered["ok"]:
            jsonschema.validate(answered, tools.schemas(tool)["outputSchema"])
        assert tools.listing(tool)["annotations"]["readOnlyHint"] == (not key)
    assert twin.state_files() == goal.state_files()


def test_a_validator_waits_for_the_shell(goal):
    todo = goal.add("Checked", "--validate", "touch validated")
    call = caller(goal, agent_id="a")
    call("todo_claim", todo_id=todo)
    done = call("todo_complete", todo_id=todo, evidence="Ran it")
    assert (done["awaiting_validation"], done["todo"]["status"]) == (True, "open")
    assert not (goal.path / "validated").exists()
    assert goal.ok("todo", "complete", todo, "--agent-id", "a")["todo"]["status"] == "done"
    assert (goal.path / "validated").exists()


def test_with_no_agent_id_it_is_still_not_the_operator(goal):
    call = caller(goal)
    todo = call("todo_add", title="Mine", validators=["touch ran"])["todo"]["todo_id"]
    assert "Role: agent" in goal.git("log", "-1", "loopx/state")
    for tool in ("todo_complete", "todo_claim"):
        assert "agent_id" in call(tool, todo_id=todo)["error"]["hint"]
    goal.fails("todo", "complete", todo)
    assert not (goal.path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"title": "x", "as_operator": True}, "no argument as_operator"),
        ({"source": "README.md"}, "no argument source"),
        ({"title": "x", "project": ".."}, "no argument project"),
        ({"title": {"a": 1}}, "title: expected text"),
        ({"title": "x", "priority": "urgent"}, "not a priority"),
        ({"title": "x", "agent_id": "../a"}, "not an id"),
        ({"title": "x", "depends_on": [None]}, "depends_on"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(goal, arguments, cause):
    tip = goal.tip
    assert cause in caller(goal)("todo_add", **arguments)["error"]["message"]
    assert goal.tip == tip


def test_a_missing_argument_is_named_and_null_means_not_given(goal):
    call = caller(goal, agent_id="a")
    assert call("todo_show", todo_id=None)["error"]["message"] == "Missing todo_id."
    assert call("quota_should_run", agent_id=None)["agent_identity"] == {"agent_id": "a"}


def test_an_error_does_not_quote_a_secret(goal):
    secret = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ2kL4"
    assert secret not in json.dumps(caller(goal)("todo_add", title="x", priority=secret))


def test_a_repository_may_be_made_after_the_server_starts(tmp_path):
    (tmp_path / "later").mkdir()
    later = Project(tmp_path / "later")
    call = caller(later)
    assert call("status")["error"]["code"] == "not_a_repository"
    later.git("init", "-q")
    later.ok("bootstrap", "--goal-id", "g", "--objective", "Ship it", "--no-hooks")
    assert call("status")["goals"][0]["goal_id"] == "g"


def test_stdout_holds_only_the_protocol(goal):
    done = subprocess.run([*LOOPX, "mcp"], cwd=goal.path, stdin=subprocess.DEVNULL, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


def test_without_the_sdk_the_error_names_the_extra(goal, monkeypatch):
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    assert "pipx inject loopx-git 'mcp" in goal.fails("mcp", code=4)["hint"]


def test_no_tool_names_a_file():
    for operation in map(tools.operation, tools.COMMANDS):
        assert not {"project", "source", "goal_file", "as_operator"} & {*wire.parameters(operation)}
        jsonschema.Draft202012Validator.check_schema(wire.input_schema(operation))


@pytest.mark.slow
def test_calls_received_before_the_end_of_input_are_answered_in_order(goal):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    add = {"method": "tools/call", "params": {"name": "todo_add", "arguments": {"title": "x"}}}
    messages = [
        {"id": 0, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 1, **add},
        {"id": 2, "method": "tools/call", "params": {"name": "todo_list"}},
        {"id": 3, "method": "no/such"},
        {"id": 4, **add},
        {"method": "notifications/cancelled", "params": {"requestId": 4}},
    ]
    sent = "".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages) + "not json\n"
    command = [*LOOPX, "mcp", "--agent-id", "a"]
    done = subprocess.run(command, cwd=goal.path, input=sent, capture_output=True, text=True, timeout=60)
    replies = {each["id"]: each for each in map(json.loads, done.stdout.splitlines())}
    assert replies[1]["result"]["structuredContent"]["changed"]
    assert replies[2]["result"]["structuredContent"]["matched_count"] == 1
    assert (done.returncode, replies[3]["error"]["code"]) == (0, -32601)


def test_the_spend_tool_offers_to_mark_an_estimate(goal):
    assert "estimated" in tools.listing("quota_spend_slot")["inputSchema"]["properties"]
    spent = tools.Door(project=str(goal.path)).call(
        "quota_spend_slot", {"agent_id": "a", "cost_usd": 2, "estimated": True}
    )
    assert spent["spend"]["estimated"] is True
